"""A decision's life: it is recorded, perhaps rewarded, and closed.

Rewarding and closing each lock the decision's row, so a reward is either learned or late.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, Literal, NamedTuple

import sqlalchemy as sa

from banditlab.errors import UnknownDecision
from banditlab.store import tables, tallies
from banditlab.store.database import Database
from banditlab.store.tables import decisions

Outcome = Literal["accepted", "repeated", "late"]

_CLOSED_AT_A_TIME = 256  # decisions wait while these are written
_HAS_ID = decisions.c.id == sa.bindparam("key")
_FIND = decisions.select().where(_HAS_ID)
_REWARD = decisions.update().where(
    _HAS_ID,
    tables.is_open,
    decisions.c.rewarded_at.is_(None),
    decisions.c.closes_at > sa.bindparam("now"),
)
_DUE = (
    sa.select(*(column for column in decisions.c if column.name != "context"))
    .where(tables.is_open, decisions.c.closes_at <= sa.bindparam("now"))
    .order_by(decisions.c.closes_at, decisions.c.number)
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
        if connection.execute(_recording(database.insert), made._asdict() | details).rowcount:
            return made
    return find(database, made.id) or made


def find(database: Database, id: str) -> Decision | None:
    with database.reading() as connection:
        row = connection.execute(_FIND, {"key": id}).first()
    return None if row is None else Decision(row.id, row.arm, row.propensity)


def reward(database: Database, id: str, value: float, now: float) -> Outcome:
    with database.writing() as connection:
        values = {"key": id, "now": now, "reward": value, "rewarded_at": now}
        if connection.execute(_REWARD, values).rowcount:
            return "accepted"
        if (row := connection.execute(_FIND, {"key": id}).first()) is None:
            raise UnknownDecision(f"no decision has the id {id!r}")
        reason: Outcome = "late" if row.rewarded_at is None else "repeated"
        unused = {"id": id, "reward": value, "received_at": now, "reason": reason}
        connection.execute(tables.unused_rewards.insert(), unused)
        tallies.count_unused(database, connection, row, reason)
        return reason


def close_some(database: Database, now: float) -> bool:
    """Give positions to some of those whose windows have closed. Return whether more may be due."""
    with database.reading() as connection:
        if connection.execute(_DUE.limit(1), {"now": now}).first() is None:
            return False
    with database.writing() as connection:
        database.exclude_others(connection)
        known = connection.execute(tables.settings.select()).one()
        due = _DUE.limit(_CLOSED_AT_A_TIME).with_for_update()
        if not (rows := connection.execute(due, {"now": now}).all()):
            return True  # another server closed them meanwhile
        rewards = [known.default_reward if row.reward is None else row.reward for row in rows]
        changes = [
            {"key": row.number, "position": position, "reward": paid}
            for position, (row, paid) in enumerate(
                zip(rows, rewards, strict=True), known.closed + 1
            )
        ]
        chosen = decisions.update().where(decisions.c.number == sa.bindparam("key"))
        connection.execute(chosen, changes)
        totals = {"closed": known.closed + len(rows)}
        totals["total_reward"] = known.total_reward + sum(rewards)
        connection.execute(tables.settings.update(), totals)
        tallies.count_closed(database, connection, rows, rewards, known)
    return len(rows) == _CLOSED_AT_A_TIME


def closed_after(database: Database, position: int, most: int) -> Sequence[sa.Row]:
    later = decisions.select().where(decisions.c.position > position)
    with database.reading() as connection:
        return connection.execute(later.order_by(decisions.c.position).limit(most)).all()


def finished(database: Database, now: float) -> Iterator[sa.Row]:
    """Every decision whose window has closed, oldest first, even if no learner has seen it."""
    chosen = decisions.select().where(tables.is_closed | (decisions.c.closes_at <= now))
    with database.reading() as connection:
        connection.execution_options(yield_per=10_000)
        yield from connection.execute(chosen.order_by(decisions.c.number))


@cache
def _recording(insert: Any) -> Any:
    statement = insert(decisions).on_conflict_do_nothing(index_elements=["id"])
    return statement.execution_options(preserve_rowcount=True)
