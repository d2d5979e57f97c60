"""Sums for each minute and arm. They change in the same transaction as what they count."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from typing import Any, Self

import pandas as pd
import sqlalchemy as sa

from banditlab.store.database import Database
from banditlab.store.tables import (
    SUMS,
    counts,
    decisions,
    is_closed,
    is_open,
    settings,
    tallied_as,
    tallies,
)

_ROUND_MINUTES = 1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720, 1440, 7 * 1440, 28 * 1440


class Sums:
    """Additions that are yet to be written."""

    def __init__(self) -> None:
        self._found: dict[tuple[int, str], dict] = defaultdict(lambda: dict.fromkeys(SUMS, 0.0))

    def add(self, decision: sa.Row, **amounts: float) -> Self:
        own = self._found[_key(decision)]
        for name, amount in amounts.items():
            own[name] += amount
        return self

    def write(self, database: Database, connection: sa.Connection) -> None:
        rows = [{"minute": x, "arm": arm} | own for (x, arm), own in sorted(self._found.items())]
        if rows:
            connection.execute(_adding(database.insert), rows)


def recount(connection: sa.Connection, changed: Iterable[sa.Row]) -> None:
    """Those of these decisions' minutes. To subtract a huge reward would ruin the sum."""
    start = sa.bindparam("at", type_=sa.BigInteger) * 60
    own = decisions.c.made_at >= start, decisions.c.made_at < start + 60, is_closed, counts
    played = tallied_as == tallies.c.arm
    sums = {
        "closed": sa.func.count(),
        "reward": sa.func.coalesce(sa.func.sum(decisions.c.reward), 0),
    }
    values = {x: sa.select(y).where(*own, played).scalar_subquery() for x, y in sums.items()}
    chosen = tallies.c.minute == sa.bindparam("at"), tallies.c.arm == sa.bindparam("played")
    keys = [{"at": minute, "played": arm} for minute, arm in sorted(set(map(_key, changed)))]
    connection.execute(tallies.update().where(*chosen).values(values), keys)


def over_time(database: Database, periods: int) -> tuple[pd.DataFrame, int]:
    """The tallies, and how many decisions are `open`, for each arm in about so many periods.

    Each `period` is `minutes` long, and they are counted from 1970. One may have two rows.
    With them comes the highest position at that same moment.
    """
    sums = [sa.func.sum(tallies.c[name]).label(name) for name in SUMS]
    with database.reading() as connection:
        database.freeze(connection)  # or a decision that closes meanwhile would be missed
        last = connection.execute(sa.select(settings.c.closed)).scalar_one()
        span = sa.func.max(tallies.c.minute) - sa.func.min(tallies.c.minute)
        least = (connection.scalar(sa.select(span)) or 0) / periods
        minutes = next((x for x in _ROUND_MINUTES if x > least), _ROUND_MINUTES[-1])
        closed = sa.select((tallies.c.minute // minutes).label("period"), tallies.c.arm, *sums)
        period = sa.func.floor(decisions.c.made_at / (60 * minutes)).label("period")
        waiting = sa.select(period, tallied_as, sa.func.count().label("open"))
        waiting = waiting.where(is_open, counts).group_by("period", "tallied_as")
        rows = [
            dict(row, arm=row[key])
            for part, key in ((closed.group_by("period", "arm"), "arm"), (waiting, "tallied_as"))
            for row in connection.execute(part).mappings()
        ]
    numbers = ["period", "open", *SUMS]
    found = pd.DataFrame(rows, columns=["arm", *numbers]).astype(dict.fromkeys(numbers, float))
    return found.fillna(dict.fromkeys(numbers, 0)).assign(minutes=minutes), last


def _key(decision: sa.Row) -> tuple[int, str]:
    return int(decision.made_at // 60), decision.tallied_as


@cache
def _adding(insert: Any) -> Any:
    statement = insert(tallies)
    merged = {name: tallies.c[name] + statement.excluded[name] for name in SUMS}
    return statement.on_conflict_do_update(index_elements=["minute", "arm"], set_=merged)
