"""Rewards are events, and a decision earns their sum.

Rewarding and closing each lock the decision's row. So a reward is either in the total that is first
learned, or it makes a revision.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Literal

import sqlalchemy as sa

from banditlab.errors import UnknownDecision
from banditlab.store import settings, tallies
from banditlab.store.database import Database
from banditlab.store.tables import decisions, rewards

Outcome = Literal["accepted", "repeated", "late"]

_HAS_ID = decisions.c.id == sa.bindparam("key")
_FIND = sa.select(*(x for x in decisions.c if x.name != "context")).where(_HAS_ID)
_SET = decisions.update().where(_HAS_ID)
_EARLIER = sa.select(rewards.c.id).where(rewards.c.id == sa.bindparam("key")).limit(1)
_SAME_EVENT = _EARLIER.where(rewards.c.event == sa.bindparam("same"))
_SAME_VALUE = _EARLIER.where(
    rewards.c.reward == sa.bindparam("same"), rewards.c.kind != "correction"
)


def add(
    database: Database,
    id: str,
    value: float,
    event: str | None,
    now: float,
    require_usable: Callable[[float], None],
) -> Outcome:
    """`require_usable` may refuse the new total."""
    with _changing(database, id) as (connection, row):
        sums = tallies.Sums()
        query, same = (_SAME_EVENT, event) if event else (_SAME_VALUE, value)
        if connection.execute(query, {"key": id, "same": same}).first():
            sums.add(row, repeated=1).write(database, connection)
            return "repeated"
        require_usable(total := value + (0.0 if row.rewarded_at is None else row.reward))
        outcome: Outcome = "accepted" if row.position is None and now < row.closes_at else "late"
        kept = {"id": id, "event": event, "reward": value, "received_at": now, "kind": outcome}
        connection.execute(rewards.insert(), kept)
        connection.execute(_SET, {"key": id, "reward": total, "rewarded_at": now})
        if _is_learned(row) and total != row.reward:
            settings.revise(connection, is_urgent=False)
            sums.add(row, reward=total - row.reward)
        if outcome == "late":
            sums.add(row, late=1).write(database, connection)
        return outcome


def correct(database: Database, id: str, total: float, now: float) -> None:
    with _changing(database, id) as (connection, row):
        kept = {"id": id, "reward": total, "received_at": now, "kind": "correction"}
        connection.execute(rewards.insert(), kept)
        connection.execute(_SET, {"key": id, "reward": total, "rewarded_at": now})
        if _is_learned(row) and total != row.reward:
            settings.revise(connection)
            tallies.recount(connection, [row])


@contextmanager
def _changing(database: Database, id: str) -> Iterator[tuple[sa.Connection, sa.Row]]:
    """A closed decision is changed in turn with whatever else makes revisions."""
    for transaction in (database.writing, database.writing_alone):
        with transaction() as connection:
            row = connection.execute(database.locked(connection, _FIND), {"key": id}).first()
            if row is None:
                raise UnknownDecision(f"no decision has the id {id!r}")
            if row.position is None or transaction == database.writing_alone:
                yield connection, row
                return


def _is_learned(row: sa.Row) -> bool:
    return row.position is not None and not row.is_void
