"""From a service's arguments to its store, whether that is new or exists."""

import math
import time
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from banditlab.agents import access
from banditlab.agents.base import Agent
from banditlab.errors import UsageError, unknown
from banditlab.limits import LARGEST
from banditlab.options import Options
from banditlab.outcomes import Limits
from banditlab.serving import contexts
from banditlab.serving.given import is_spec, label_of_spec, read_given
from banditlab.serving.start import Start
from banditlab.store import decisions, settings, version_1
from banditlab.store.connecting import connect
from banditlab.store.database import Database

_TO_REPLACE = "Leave agent out, or change it with replace_agent (banditlab replace-agent)"


def _for_good(seconds: Any) -> Any:
    return 1e12 if seconds is True or seconds == math.inf else seconds


class Rules(Options):
    reward_window: float = Field(600.0, gt=0, le=1e9)
    default_reward: float = Field(0.0, ge=-LARGEST, le=LARGEST)
    floor: float = Field(0.01, ge=1e-6, le=1)
    retention: float = Field(math.inf, gt=0, allow_inf_nan=True)
    budget: Limits = None
    holdout: float = Field(0.0, ge=0, lt=1)
    control: str | None = None
    sticky: Annotated[float, BeforeValidator(_for_good)] = Field(0.0, ge=0)

    def require_consistent(self, agent: Agent, arms: Collection[str]) -> None:
        """`arms` are those in use; none, with candidates."""
        if self.budget:
            require_budget_taken(agent)
        if self.control is not None and arms and self.control not in arms:
            raise UsageError(f"control is the {unknown('arm', self.control, arms)}")
        if self.sticky and not arms:
            raise UsageError("sticky keeps one of a service's own arms, so it needs fixed arms")
        require_in_range("default_reward", self.default_reward, agent)
        if self.retention < self.reward_window:
            raise UsageError(
                f"retention is {self.retention:g} s, so decisions would be erased before their "
                f"reward_window of {self.reward_window:g} s has closed"
            )


def open_store(
    store: object, arms: Any, agent: Any, text: Any, candidates: bool | None, rules: Rules
) -> Database:
    """Bad arguments change nothing, and leave no file behind."""
    arms = [] if arms is None else contexts.names("arms", arms)
    if len(set(arms)) < len(arms):
        raise UsageError(f"arms lists {max(arms, key=arms.count)!r} more than once")
    if text is not None:
        text = sorted(set(contexts.names("text", [text] if isinstance(text, str) else text)))
    if not isinstance(candidates, bool | None):
        raise UsageError("candidates must be True or False here; send them with each request")
    database = connect(store)
    try:
        if not settings.exists(database) and (arms or candidates or agent is not None):
            _create(database, arms, agent, text or [], bool(candidates), rules)
        _make_current(database)
        has_candidates = settings.read(database).has_candidates
        if candidates not in (None, has_candidates) or (arms and has_candidates):
            kind = "candidates in each request" if has_candidates else "fixed arms"
            raise UsageError(f"{database.name} was made for {kind}, which cannot change")
        _bring_up_to_date(database, arms, agent, text, rules)
    except BaseException:
        database.close()
        raise
    return database


@contextmanager
def existing_store(store: object) -> Iterator[Database]:
    """For a change that its servers will take up."""
    with closing(connect(store)) as database:
        _make_current(database)
        yield database


def require_in_range(name: str, reward: float, agent: Agent) -> None:
    """One that the agent would refuse must not be stored."""
    low, high = access.required_range(agent) or (-LARGEST, LARGEST)
    if not low <= reward <= high:
        raise UsageError(f"{name} must be from {low:g} to {high:g} for this agent, not {reward:g}")


def require_budget_taken(agent: Agent) -> None:
    if "budget" not in agent.options_type.model_fields:
        raise UsageError("an agent as published takes no budget; use one such as auto")


def _create(
    database: Database, arms: list[str], agent: Any, text: list[str], candidates: bool, rules: Rules
) -> None:
    if arms and candidates:
        raise UsageError("give either arms or candidates=True, with which each request has its own")
    given = read_given("auto" if agent is None else agent, arms, candidates)
    names = [] if candidates else list(dict.fromkeys([*(given.agent.arm_names or []), *arms]))
    rules.require_consistent(given.agent, names := contexts.names("arms", names))
    _require_a_holdout(rules)
    chosen = dict(rules) | {"text": text, "has_candidates": candidates}
    chosen["budget"] = rules.budget or access.budget_of(given.agent)
    settings.create(database, given.label, given.saved, names, **chosen)


def _require_a_holdout(rules: Rules) -> None:
    if rules.control is not None and not rules.holdout:
        raise UsageError("control is the arm of a holdout; give its share too, as in holdout=0.1")


def _make_current(database: Database) -> None:
    version = settings.version_of(database)
    database.hold()
    if version == 1:
        version_1.upgrade(database)


def _bring_up_to_date(
    database: Database, arms: list[str], agent: Any, text: list[str] | None, rules: Rules
) -> None:
    known, start = settings.read(database), Start.read(database)
    if agent is not None and not _is_same_agent(agent, known, start):
        raise UsageError(
            f"{database.name} has another agent, which is {known.agent!r}. {_TO_REPLACE}"
        )
    if text is not None and text != list(known.text):
        raise UsageError(
            f"{database.name} was made with text={list(known.text)!r}, which cannot change to "
            f"{text!r}. Leave text out"
        )
    if arms and known.arms.keys().isdisjoint(arms):
        raise UsageError(
            f"{database.name} has none of these arms, so it seems to be another service's store: "
            f"its own are {', '.join(list(known.arms)[:10])}. Use another store, or call add_arm"
        )
    stored = {name: getattr(known, name) for name in Rules.model_fields}
    stored["budget"] = known.budget or None
    changed = {x: y for x, y in rules if x in rules.model_fields_set and y != stored[x]}
    if changed:
        merged, in_use = Rules.parse(stored | changed), dict.fromkeys(arms, True) | known.arms
        merged.require_consistent(start.agent, [name for name in in_use if in_use[name]])
        if "control" in changed:
            _require_a_holdout(merged)
        while decisions.close_some(database, time.time()):  # under the settings that they had
            pass
        settings.change(database, **changed)
    for name in arms:
        if name not in known.arms:  # a retired one stays retired
            settings.add_arm(database, name)


def _is_same_agent(agent: Any, known: settings.Settings, start: Start) -> bool:
    if is_spec(agent):
        return label_of_spec(agent) == known.agent
    try:
        return read_given(agent, list(known.arms), known.has_candidates, known.store_id).is_same_as(
            start.saved
        )
    except UsageError as error:
        raise UsageError(
            f"{error}. The store has its own copy of its agent. {_TO_REPLACE}"
        ) from None
