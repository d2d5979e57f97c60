"""Reading the decisions that count. Each read is short, so that it holds up no erasure."""

from collections.abc import Iterator, Sequence
from typing import Any

import sqlalchemy as sa

from banditlab.store.database import Database
from banditlab.store.tables import counts, decisions, is_closed

_AT_A_TIME = 2000
_POSITION = decisions.c.position
_PRIMES = 1, 2, 3, 5, 7, 11, 17, 29, 47, 79, 127, 211, 353, 587, 977, 1627, 2711, 4517, 7529


def between(database: Database, after: int, last: int, most: int) -> Sequence[sa.Row]:
    """By position."""
    chosen = sa.select(*decisions.c["position", "id", "made_at", "context", "arm", "reward"])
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
    # A prime step is unlikely to keep time with a cycle in the requests.
    step = next((x for x in _PRIMES if x * most >= last - after), _PRIMES[-1])
    chosen = sa.select(*decisions.c[tuple(names)]).where(counts, _POSITION % step == 0)
    for first in range(after, last, _AT_A_TIME * step):
        part = chosen.where(first < _POSITION, min(first + _AT_A_TIME * step, last) >= _POSITION)
        with database.reading() as connection:
            rows = connection.execute(part.order_by(_POSITION)).all()
        yield from rows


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
