"""A decision is recorded, and later its window closes and it takes a position to be learned in."""

from functools import lru_cache
from typing import Any, NamedTuple

import sqlalchemy as sa

from banditlab.store import tables, tallies
from banditlab.store.database import Database
from banditlab.store.tables import decisions

_CLOSED_AT_A_TIME = 256  # decisions wait while these are written
_CLOCKS_DIFFER = 60.0  # seconds, at the most, unless one has jumped
_NOW = sa.bindparam("now", type_=sa.Double)
_FIND = sa.select(decisions.c.id, decisions.c.arm, decisions.c.propensity).where(
    decisions.c.id == sa.bindparam("key")
)
_DUE = (
    sa.select(*(column for column in decisions.c if column.name != "context"))
    .where(tables.is_open, decisions.c.closes_at <= _NOW)
    .order_by(decisions.c.closes_at, decisions.c.number)
)
_FROM_THE_FUTURE = (
    tables.is_open
    & (decisions.c.closes_at > _NOW + _CLOCKS_DIFFER + sa.bindparam("window", type_=sa.Double))
    & (decisions.c.made_at > _NOW + _CLOCKS_DIFFER)
)


class Decision(NamedTuple):
    """What `Service.decide` returns."""

    id: str
    """Send the reward with this."""
    arm: str
    propensity: float
    """The chance that this arm had."""


def record(database: Database, made: Decision, **details: Any) -> Decision:
    """Store it and return it; or, if its id is taken, return the decision that has that id."""
    with database.writing() as connection:
        values = made._asdict() | details
        text, order = _recording(database.insert, connection.dialect, tuple(values))
        given = tuple(values[name] for name in order) if order else values
        if connection.exec_driver_sql(text, given).rowcount:
            return made
    return find(database, made.id) or record(database, made, **details)  # it was just erased


def find(database: Database, id: str) -> Decision | None:
    with database.reading() as connection:
        row = connection.execute(_FIND, {"key": id}).first()
    return None if row is None else Decision(*row)


def close_some(database: Database, now: float) -> bool:
    """Give positions to some of those whose windows have closed. Return whether more may be due."""
    with database.reading() as connection:
        if connection.execute(_DUE.limit(1), {"now": now}).first() is None:
            return False
    with database.writing_alone() as connection:
        known = connection.execute(tables.settings.select()).one()
        due = database.locked(connection, _DUE.limit(_CLOSED_AT_A_TIME))
        if not (rows := connection.execute(due, {"now": now}).all()):
            return True  # another server closed them meanwhile
        changes, sums = [], tallies.Sums()
        for position, row in enumerate(rows, known.closed + 1):
            paid = known.default_reward if row.reward is None else row.reward
            changes.append({"key": row.number, "position": position, "reward": paid})
            if not row.is_void:
                sums.add(row, closed=1, missing=row.rewarded_at is None, reward=paid)
        chosen = decisions.update().where(decisions.c.number == sa.bindparam("key"))
        connection.execute(chosen, changes)
        connection.execute(tables.settings.update(), {"closed": known.closed + len(rows)})
        sums.write(database, connection)
    return len(rows) == _CLOSED_AT_A_TIME


def restart_windows(database: Database, now: float, window: float) -> None:
    """Of decisions that were made while a clock was ahead. They would else stay open till then."""
    times = {"now": now, "window": window}
    with database.reading() as connection:
        if not connection.scalar(sa.select(sa.exists().where(_FROM_THE_FUTURE)), times):
            return
    with database.writing_alone() as connection:
        chosen = decisions.update().where(_FROM_THE_FUTURE)
        connection.execute(chosen.values(closes_at=now + window), times)


@lru_cache(maxsize=16)
def _recording(insert: Any, dialect: sa.Dialect, names: tuple[str, ...]) -> tuple[str, Any]:
    """As the driver's own text, which saves a tenth of a request; and any order for its values."""
    statement = insert(decisions).inline().on_conflict_do_nothing(index_elements=["id"])
    compiled = statement.compile(dialect=dialect, column_keys=names)
    return str(compiled), compiled.positiontup
