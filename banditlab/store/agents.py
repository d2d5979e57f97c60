"""The agents that a store keeps: the start, the latest checkpoint and the latest snapshot."""

import sqlalchemy as sa

from banditlab.store.database import Database
from banditlab.store.tables import agents


def read(database: Database, kind: str, after: int = -1) -> tuple[int, bytes] | None:
    """Its stamp and its data, if there is one whose stamp is above `after`."""
    chosen = sa.select(agents.c.stamp, agents.c.data).where(agents.c.kind == kind)
    with database.reading() as connection:
        row = connection.execute(chosen.where(agents.c.stamp > after)).first()
    return None if row is None or row.data is None else (row.stamp, row.data)


def write(database: Database, kind: str, data: bytes) -> None:
    values = {"data": data, "stamp": agents.c.stamp + 1, "is_wanted": False}
    with database.writing() as connection:
        connection.execute(agents.update().where(agents.c.kind == kind).values(values))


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
