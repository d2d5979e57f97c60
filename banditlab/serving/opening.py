"""From a service's arguments to its store, whether that is new or exists."""

import time
from pathlib import Path
from typing import Any

from pydantic import Field

from banditlab.errors import UsageError
from banditlab.limits import LARGEST
from banditlab.offline.fitting import is_agent_file
from banditlab.options import Options
from banditlab.serving import contexts
from banditlab.serving.start import Start, first_agent, label_of
from banditlab.store import agents, decisions, settings
from banditlab.store.database import Database, connect


class Rules(Options):
    reward_window: float = Field(600.0, gt=0, le=1e9)
    default_reward: float = Field(0.0, ge=-LARGEST, le=LARGEST)
    floor: float = Field(0.01, ge=1e-6, le=1)


def open_store(store: object, arms: Any, agent: Any, text: Any, rules: Rules) -> Database:
    """Bad arguments change nothing, and leave no file behind."""
    arms = None if arms is None else contexts.names("arms", arms)
    if arms and len(set(arms)) < len(arms):
        raise UsageError(f"arms lists {max(arms, key=arms.count)!r} more than once")
    if text is not None:
        text = sorted(set(contexts.names("text", [text] if isinstance(text, str) else text)))
    database = connect(store)
    try:
        if not settings.exists(database) and (arms or agent is not None):
            agent = "auto" if agent is None else agent
            saved, arms = first_agent(agent, arms or [])
            require_in_range(
                "default_reward", rules.default_reward, Start.of(saved, ()).reward_range
            )
            chosen = dict(rules) | {"agent": label_of(agent), "text": text or []}
            settings.create(database, saved, contexts.names("arms", arms), **chosen)
        settings.require_readable(database)
        _bring_up_to_date(database, arms or [], agent, text, rules)
    except BaseException:
        database.close()
        raise
    return database


def require_in_range(name: str, reward: float, limits: tuple[float, float] | None) -> None:
    """One that the agent would refuse must not be stored, or learning could never pass it."""
    if limits and not limits[0] <= reward <= limits[1]:
        raise UsageError(
            f"{name} must be from {limits[0]:g} to {limits[1]:g} for this agent, not {reward:g}"
        )


def _bring_up_to_date(
    database: Database, arms: list[str], agent: Any, text: list[str] | None, rules: Rules
) -> None:
    known = settings.read(database)
    if is_agent_file(agent) and not Path(agent).exists():  # the store has its own copy
        agent = None
    fixed = {"agent": (known.agent, agent and label_of(agent)), "text": (list(known.text), text)}
    for name, (stored, given) in fixed.items():
        if given is not None and given != stored:
            raise UsageError(
                f"{database.name} was made with {name}={stored!r}, which cannot change to "
                f"{given!r}. Leave {name} out, or fit an agent on this store and start a new store "
                "from that agent"
            )
    changed = {x: y for x, y in rules if x in rules.model_fields_set and y != getattr(known, x)}
    if "default_reward" in changed and (saved := agents.read(database, "start")):
        require_in_range(
            "default_reward", rules.default_reward, Start.of(saved[1], ()).reward_range
        )
    if changed:
        while decisions.close_some(database, time.time()):  # under the settings that they had
            pass
        settings.change(database, **changed)
    for name in arms:
        if name not in known.arms:  # a retired one stays retired
            settings.add_arm(database, name)
