"""Setting a store up, and what it remembers of its service: the settings and the arms."""

import json
import math
import uuid
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from banditlab.errors import UsageError, unknown
from banditlab.limits import MOST_ARMS
from banditlab.store import tables
from banditlab.store.database import Database

_STARTS = tables.starts.c
_READ = (
    sa.select(tables.settings, _STARTS.revision.label("start"), _STARTS.label.label("agent"))
    .join_from(tables.settings, tables.starts, sa.true())
    .order_by(_STARTS.revision.desc())
    .limit(1)
)


@dataclass(frozen=True)
class Settings:
    """`tables.settings` explains most of these."""

    store_id: str
    text: tuple[str, ...]
    reward_window: float
    default_reward: float
    floor: float
    retention: float
    budget: dict[str, float]
    budget_after: int
    holdout: float
    control: str | None
    sticky: float
    has_candidates: bool
    closed: int
    revision: int
    required: int
    is_scrubbed: bool
    learner: str | None
    beat: int
    arms: dict[str, bool]
    """Whether each is in use, in the order in which they came. None is ever removed."""
    start: int
    """The revision that brought in the starting agent."""
    agent: str
    """Its label."""


def exists(database: Database) -> bool:
    return database.has(tables.settings)


def create(database: Database, label: str, start: bytes, arms: list[str], **rules: Any) -> None:
    """All at once, or not at all. If another server got there first, its store stands."""
    database.prepare()
    with database.writing_alone() as connection:
        if not sa.inspect(connection).has_table(tables.settings.name):
            set_up(connection, label, start, rules | {"text": json.dumps(rules["text"])})
            rows = [{"action": x, "name": name, "is_retired": False} for x, name in enumerate(arms)]
            if rows:
                connection.execute(tables.arms.insert(), rows)


def set_up(connection: sa.Connection, label: str, start: bytes, rules: dict[str, Any]) -> None:
    tables.SCHEMA.create_all(connection)
    first: dict[str, Any] = dict.fromkeys(
        ["closed", "revision", "required", "beat", "budget_after"], 0
    )
    first |= {"format_version": tables.FORMAT_VERSION, "store_id": uuid.uuid4().hex}
    first |= {"is_scrubbed": True, "budget": {}, "holdout": 0, "sticky": 0, "has_candidates": False}
    connection.execute(tables.settings.insert(), _stored(first | rules))
    connection.execute(tables.starts.insert(), {"revision": 0, "label": label, "data": start})
    rows = [{"kind": x, "stamp": 0, "is_wanted": False} for x in ("checkpoint", "snapshot")]
    connection.execute(tables.agents.insert(), rows)


def version_of(database: Database) -> int:
    """It refuses what this release cannot read."""
    if not exists(database):
        raise UsageError(
            f"there is no service's store in {database.name}; a new one needs its arms"
        )
    with database.reading() as connection:
        version = connection.execute(sa.select(tables.settings.c.format_version)).scalar_one()
    if version > tables.FORMAT_VERSION:
        raise UsageError(
            f"{database.name} has format {version}, and this banditlab reads up to "
            f"{tables.FORMAT_VERSION}; upgrade it"
        )
    return version


def require_working(database: Database) -> None:
    """A full disk still reads, so after a write has failed this tries a harmless one."""
    read(database)
    if database.has_failed_to_write:
        with database.writing() as connection:
            snapshot = tables.agents.update().where(tables.agents.c.kind == "snapshot")
            connection.execute(snapshot.values(stamp=tables.agents.c.stamp + 1))


def read(database: Database) -> Settings:
    with database.reading() as connection:
        row = dict(connection.execute(_READ).mappings().one())
        arms = arms_in(connection)  # second, so that they include those of every closed decision
    del row["format_version"]
    row |= {"text": tuple(json.loads(row["text"])), "retention": row["retention"] or math.inf}
    return Settings(**row | {"budget": json.loads(row["budget"])}, arms=arms)


def change(database: Database, **rules: Any) -> None:
    with database.writing_alone() as connection:
        if "budget" in rules:
            set_budget(connection, _stored(rules)["budget"])
            revise(connection)
        connection.execute(tables.settings.update().values(_stored(rules)))


def set_budget(connection: sa.Connection, budget: str) -> str:
    """It is JSON, as is the earlier one that is returned. What was spent before is no debt."""
    earlier, closed = connection.execute(sa.select(*tables.settings.c["budget", "closed"])).one()
    if json.loads(budget) != json.loads(earlier):
        made = closed + connection.scalar(sa.select(sa.func.count()).where(tables.is_open))
        connection.execute(tables.settings.update(), {"budget": budget, "budget_after": made})
    return earlier


def revise(connection: sa.Connection, is_urgent: bool = True) -> int:
    """Note that the agent must be learned again, and return the new revision."""
    revision = connection.execute(sa.select(tables.settings.c.revision)).scalar_one() + 1
    changed = {"revision": revision} | ({"required": revision} if is_urgent else {})
    connection.execute(tables.settings.update(), changed)
    return revision


def hurry(database: Database) -> None:
    """Make every revision so far urgent."""
    with database.writing() as connection:
        connection.execute(tables.settings.update().values(required=tables.settings.c.revision))


def add_arm(database: Database, name: str) -> None:
    """Or bring a retired one back."""
    with database.writing_alone() as connection:
        if name in (arms := arms_in(connection)):
            _set_retired(connection, name, False)
        elif len(arms) < MOST_ARMS:
            row = {"action": len(arms), "name": name, "is_retired": False}
            connection.execute(tables.arms.insert(), row)
        else:
            raise UsageError(f"a store takes {MOST_ARMS:,} arms, retired ones included")


def retire_arm(database: Database, name: str) -> None:
    with database.writing_alone() as connection:
        if name not in (arms := arms_in(connection)):
            raise UsageError(unknown("arm", name, arms))
        if name == connection.scalar(sa.select(tables.settings.c.control)):
            raise UsageError(f"{name!r} is the holdout's control, so it cannot be retired")
        if not any((arms | {name: False}).values()):
            raise UsageError(f"{name!r} is the last arm in use; add another before you retire it")
        _set_retired(connection, name, True)


def arms_in(connection: sa.Connection) -> dict[str, bool]:
    rows = connection.execute(tables.arms.select().order_by(tables.arms.c.action))
    return {row.name: not row.is_retired for row in rows}


def _stored(rules: dict[str, Any]) -> dict[str, Any]:
    rules = rules | ({"budget": json.dumps(rules["budget"] or {})} if "budget" in rules else {})
    return {name: None if value == math.inf else value for name, value in rules.items()}


def _set_retired(connection: sa.Connection, name: str, is_retired: bool) -> None:
    chosen = tables.arms.update().where(tables.arms.c.name == name)
    connection.execute(chosen.values(is_retired=is_retired))
