"""Setting a store up, and what it remembers of its service: the settings and the arms."""

import json
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from banditlab.errors import UsageError, unknown
from banditlab.limits import MOST_ARMS
from banditlab.store import tables
from banditlab.store.database import Database


@dataclass(frozen=True)
class Settings:
    agent: str
    text: tuple[str, ...]
    reward_window: float
    default_reward: float
    floor: float
    arms: dict[str, bool]
    """Whether each is in use, in the order of their actions. None is ever removed."""
    closed: int
    """How many decisions' windows have closed."""


def exists(database: Database) -> bool:
    return database.has(tables.settings)


def create(database: Database, start: bytes, arms: list[str], **settings: Any) -> None:
    """All at once, or not at all. If another server got there first, its store stands."""
    database.prepare()
    with database.writing() as connection:
        database.exclude_others(connection)
        if sa.inspect(connection).has_table(tables.settings.name):
            return
        tables.SCHEMA.create_all(connection)
        settings |= {"text": json.dumps(settings["text"]), "closed": 0, "total_reward": 0.0}
        settings["format_version"] = tables.FORMAT_VERSION
        connection.execute(tables.settings.insert(), settings)
        rows = [{"action": x, "name": name, "is_retired": False} for x, name in enumerate(arms)]
        connection.execute(tables.arms.insert(), rows)
        saved = {"start": start, "checkpoint": None, "snapshot": None}
        rows = [{"kind": x, "stamp": 0, "is_wanted": False, "data": y} for x, y in saved.items()]
        connection.execute(tables.agents.insert(), rows)


def require_readable(database: Database) -> None:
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


def require_working(database: Database) -> None:
    """A full disk still reads, so after a write has failed this tries a harmless one."""
    read(database)
    if database.has_failed_to_write:
        with database.writing() as connection:
            start = tables.agents.update().where(tables.agents.c.kind == "start")
            connection.execute(start.values(stamp=tables.agents.c.stamp + 1))


def read(database: Database) -> Settings:
    with database.reading() as connection:
        row, arms = connection.execute(tables.settings.select()).one(), _arms(connection)
    rules = row.reward_window, row.default_reward, row.floor
    return Settings(row.agent, tuple(json.loads(row.text)), *rules, arms, row.closed)


def change(database: Database, **settings: float) -> None:
    with database.writing() as connection:
        connection.execute(tables.settings.update().values(settings))


def add_arm(database: Database, name: str) -> None:
    """Or bring a retired one back."""
    with database.writing() as connection:
        database.exclude_others(connection)
        if name in (arms := _arms(connection)):
            _set_retired(connection, name, False)
        elif len(arms) < MOST_ARMS:
            row = {"action": len(arms), "name": name, "is_retired": False}
            connection.execute(tables.arms.insert(), row)
        else:
            raise UsageError(f"a store takes {MOST_ARMS:,} arms, retired ones included")


def retire_arm(database: Database, name: str) -> None:
    with database.writing() as connection:
        database.exclude_others(connection)
        if name not in (arms := _arms(connection)):
            raise UsageError(unknown("arm", name, arms))
        if not any((arms | {name: False}).values()):
            raise UsageError(f"{name!r} is the last arm in use; add another before you retire it")
        _set_retired(connection, name, True)


def _arms(connection: sa.Connection) -> dict[str, bool]:
    rows = connection.execute(tables.arms.select().order_by(tables.arms.c.action))
    return {row.name: not row.is_retired for row in rows}


def _set_retired(connection: sa.Connection, name: str, is_retired: bool) -> None:
    chosen = tables.arms.update().where(tables.arms.c.name == name)
    connection.execute(chosen.values(is_retired=is_retired))
