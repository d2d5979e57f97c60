"""Reading the decisions that count. Each read is short, so that it holds up no erasure."""

from collections.abc import Iterator, Sequence
from typing import Any

import sqlalchemy as sa

from banditlab.store.database import Database
from banditlab.store.tables import counts, decisions, is_closed, is_open

_AT_A_TIME = 2000
_POSITION = decisions.c.position
_COLUMNS = dict(decisions.c) | {
    # Rows that are not independent: a unit's, or failing that a ranking's.
    "cluster": sa.func.coalesce(
        decisions.c.unit, decisions.c.parent, sa.case((decisions.c.places > 1, decisions.c.id))
    ).label("cluster")
}
_LEARNED = "position", "id", "made_at", "closes_at", "context", "item", "arm", "reward", "outcomes"


def between(database: Database, after: int, last: int, most: int) -> Sequence[sa.Row]:
    """By position."""
    chosen = sa.select(*decisions.c[_LEARNED], decisions.c.parent)
    chosen = chosen.where(after < _POSITION, last >= _POSITION, counts)
    with database.reading() as connection:
        return connection.execute(chosen.order_by(_POSITION).limit(most)).all()


def before_latest(database: Database, count: int, last: int) -> int:
    """The position after which there are so many decisions up to `last`; 0 if there are no more."""
    earlier = sa.select(_POSITION).where(last >= _POSITION, counts).order_by(_POSITION.desc())
    with database.reading() as connection:
        return connection.scalar(earlier.offset(count).limit(1)) or 0


def sample(
    database: Database, names: Sequence[str], after: int, last: int, most: int
) -> Iterator[sa.Row]:
    """These columns of all the decisions between two positions, or of about `most` of them."""
    step = max(-(-(last - after) // max(most, 1)), 1)
    is_taken = _POSITION * 7919 % 104_729 % step == 0  # scattered, since requests may have a cycle
    chosen = sa.select(*(_COLUMNS[name] for name in names)).where(counts, is_taken)
    for first in range(after, last, _AT_A_TIME * step):
        part = chosen.where(first < _POSITION, min(first + _AT_A_TIME * step, last) >= _POSITION)
        with database.reading() as connection:
            rows = connection.execute(part.order_by(_POSITION)).all()
        yield from rows


def count_open(database: Database) -> int:
    with database.reading() as connection:
        return connection.execute(sa.select(sa.func.count()).where(is_open)).scalar_one()


def reward_range(database: Database) -> tuple[float | None, float | None]:
    ends = sa.select(sa.func.min(decisions.c.reward), sa.func.max(decisions.c.reward))
    with database.patiently(), database.reading() as connection:
        lowest, highest = connection.execute(ends.where(counts)).one()
    return lowest, highest


def finished(database: Database, now: float) -> Iterator[Any]:
    """Every decision whose window has closed, oldest first, even if no learner has seen it.

    They have whatever columns the store's version has, since reading does not upgrade it.
    """
    chosen = sa.select(sa.text("*")).select_from(decisions).order_by(decisions.c.number)
    chosen, number = chosen.where(is_closed | (decisions.c.closes_at <= now)).limit(_AT_A_TIME), -1
    while True:
        with database.reading() as connection:
            rows = connection.execute(chosen.where(decisions.c.number > number)).mappings().all()
        if not rows:
            return
        number = rows[-1]["number"]
        yield from (row for row in rows if not row.get("is_void"))
