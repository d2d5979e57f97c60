"""A decision is recorded, and later its window closes and it takes a position to be learned in."""

from functools import lru_cache
from operator import itemgetter
from typing import Any, NamedTuple

import sqlalchemy as sa

from banditlab.store import tables, tallies
from banditlab.store.database import Database
from banditlab.store.tables import decisions

_CLOSED_AT_A_TIME = 256  # decisions wait while these are written
_FOUND_AT_A_TIME = 500
_CLOCKS_DIFFER = 60.0  # seconds, at the most, unless one has jumped
_NOW = sa.bindparam("now", type_=sa.Double)
_KEYS: sa.BindParameter[Any] = sa.bindparam("keys", expanding=True)
_FIND = (
    sa.select(*decisions.c["id", "parent", "arm", "propensity"])
    .where(decisions.c.id.in_(_KEYS) | decisions.c.parent.in_(_KEYS))
    .order_by(decisions.c.number)
)
_LATEST = (
    sa.select(*decisions.c["arm", "drawn_at", "chances", "is_held"])
    .where(decisions.c.unit == sa.bindparam("key"), decisions.c.drawn_at.is_not(None))
    .order_by(decisions.c.number.desc())
    .limit(1)
)
_DUE = (
    sa.select(*tables.BRIEF)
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

    @property
    def arms(self) -> list[str]:
        return [self.arm]

    @property
    def propensities(self) -> list[float]:
        return [self.propensity]


class Ranking(NamedTuple):
    """What `Service.decide` returns, given `top`."""

    id: str
    arms: list[str]
    """Best first."""
    propensities: list[float]
    """For each place, the chance that its arm had of taking it."""

    @property
    def arm(self) -> str:
        return self.arms[0]

    @property
    def propensity(self) -> float:
        return self.propensities[0]


def place_id(id: str, place: int) -> str:
    """The id of a row, from 1. No id of a caller's ends in a space."""
    return id if place == 1 else f"{id} {place} "


def insert(database: Database, connection: sa.Connection, rows: list[dict[str, Any]]) -> int:
    """Rows that all have the same columns. Return how many had ids that were not taken."""
    text, order = _recording(database.insert, connection.dialect, tuple(rows[0]))
    given: list[Any] = list(map(itemgetter(*order), rows)) if order else rows
    return connection.exec_driver_sql(text, given).rowcount


def find(connection: sa.Connection, ids: list[str]) -> dict[str, Ranking]:
    found: dict[str, Ranking] = {}
    for at in range(0, len(ids), _FOUND_AT_A_TIME):
        for row in connection.execute(_FIND, {"keys": ids[at : at + _FOUND_AT_A_TIME]}):
            made = found.setdefault(id := row.parent or row.id, Ranking(id, [], []))
            if row.id == place_id(id, len(made.arms) + 1):  # an id may be asked for twice
                made.arms.append(row.arm)
                made.propensities.append(row.propensity)
    return found


def latest_draw(connection: sa.Connection, unit: str) -> dict[str, Any] | None:
    """From a unit's last decision that it was to keep."""
    row = connection.execute(_LATEST, {"key": unit}).mappings().first()
    return None if row is None else dict(row)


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
