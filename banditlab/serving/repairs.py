"""Checked changes to a store, which its learner takes up by learning it again."""

from collections.abc import Iterable
from typing import Any

from banditlab.agents import access
from banditlab.errors import UsageError
from banditlab.serving import contexts
from banditlab.serving.given import read_given
from banditlab.serving.opening import require_budget_taken, require_in_range
from banditlab.store import agents, history, removal, settings
from banditlab.store.database import Database


def void(database: Database, start: Any, end: Any) -> int:
    first, last = contexts.moment("start", start), contexts.moment("end", end)
    if last < first:
        raise UsageError("end must not be before start")
    return removal.void(database, first, last)


def erase(database: Database, unit: Any, ids: Iterable[str] | None) -> int:
    if (unit is None) == (ids is None):
        raise UsageError("give either unit or ids, to say what to erase")
    if ids is not None:
        return removal.erase(database, "id", contexts.names("ids", ids))
    units = unit if isinstance(unit, list | tuple | set) else [unit]
    return removal.erase(database, "unit", [contexts.name("unit", x) for x in units])


def replace_agent(database: Database, agent: Any) -> None:
    known = settings.read(database)
    given = read_given(agent, list(known.arms), known.has_candidates, known.store_id)
    if budget := access.budget_of(given.agent) or known.budget:
        require_budget_taken(given.agent)
    if known.arms and given.agent.arm_names and known.arms.keys().isdisjoint(given.agent.arm_names):
        raise UsageError(
            f"that agent has none of the service's arms; its own are "
            f"{', '.join(given.agent.arm_names[:10])}"
        )
    require_in_range("default_reward", known.default_reward, given.agent)
    for reward in history.reward_range(database):
        require_in_range(
            "every stored reward", known.default_reward if reward is None else reward, given.agent
        )
    agents.replace_start(database, given.label, given.saved, budget)
