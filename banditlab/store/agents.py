"""The agents that a store keeps: those to start from, a checkpoint and a snapshot."""

import json

import sqlalchemy as sa

from banditlab.errors import UsageError
from banditlab.store.database import Database
from banditlab.store.settings import revise, set_budget
from banditlab.store.tables import agents, settings, starts


def read(database: Database, kind: str, after: int = -1) -> tuple[int, bytes] | None:
    """Its stamp and its data, if there is one whose stamp is above `after`."""
    chosen = sa.select(agents.c.stamp, agents.c.data).where(agents.c.kind == kind)
    with database.reading() as connection:
        row = connection.execute(chosen.where(agents.c.stamp > after)).first()
    return None if row is None or row.data is None else (row.stamp, row.data)


def write(database: Database, kind: str, data: bytes, revision: int) -> None:
    """Unless it is out of date, when it may hold what has since been erased."""
    values = {"data": data, "stamp": agents.c.stamp + 1, "is_wanted": False}
    with database.writing_alone() as connection:
        if revision >= connection.execute(sa.select(settings.c.required)).scalar_one():
            connection.execute(agents.update().where(agents.c.kind == kind).values(values))


def read_start(database: Database) -> tuple[int, bytes]:
    latest = sa.select(starts.c.revision, starts.c.data).order_by(starts.c.revision.desc())
    with database.reading() as connection:
        revision, data = connection.execute(latest.limit(1)).one()
    return revision, data


def replace_start(database: Database, label: str, data: bytes, budget: dict[str, float]) -> None:
    with database.writing_alone() as connection:
        earlier = set_budget(connection, json.dumps(budget))
        row = {"revision": revise(connection), "label": label, "data": data}
        connection.execute(starts.insert(), row | {"earlier_budget": earlier})


def roll_back(database: Database) -> None:
    with database.writing_alone() as connection:
        if not (latest := connection.scalar(sa.select(sa.func.max(starts.c.revision)))):
            raise UsageError("the service has its first agent, so there is nothing to roll back")
        earlier = sa.select(starts.c.earlier_budget).where(starts.c.revision == latest)
        set_budget(connection, connection.execute(earlier).scalar_one())
        connection.execute(starts.delete().where(starts.c.revision == latest))
        revise(connection)


def is_snapshot_wanted(database: Database) -> bool:
    with database.reading() as connection:
        wanted = sa.select(agents.c.is_wanted).where(agents.c.kind == "snapshot")
        return bool(connection.scalar(wanted))


def ask_for_snapshot(database: Database) -> None:
    """The learner writes one only when another server wants it."""
    if not is_snapshot_wanted(database):
        with database.writing() as connection:
            chosen = agents.update().where(agents.c.kind == "snapshot")
            connection.execute(chosen.values(is_wanted=True))
