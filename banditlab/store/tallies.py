"""Running sums for each minute and arm. They change in the same transaction as what they count."""

import json
from collections.abc import Sequence
from functools import cache
from typing import Any

import pandas as pd
import sqlalchemy as sa

from banditlab.limits import LARGEST
from banditlab.store.database import Database
from banditlab.store.tables import EXTREMES, SUMS, decisions, is_open, tallies

_NOTHING = dict.fromkeys(SUMS, 0.0) | dict.fromkeys(EXTREMES, -LARGEST)


def count_unused(database: Database, connection: sa.Connection, row: sa.Row, reason: str) -> None:
    key = {"minute": int(row.made_at // 60), "arm": row.arm}
    connection.execute(_adding(database.insert), key | _NOTHING | {reason: 1.0})


def count_closed(
    database: Database,
    connection: sa.Connection,
    rows: Sequence[sa.Row],
    rewards: list[float],
    before: sa.Row,
) -> None:
    """`lift` sums the doubly robust terms of the reward less that of uniform play.

    Their model is the mean of the earlier rewards, so that each is unbiased given the past.
    """
    found: dict[tuple[int, str], dict[str, Any]] = {}
    count, total = before.closed, before.total_reward
    for row, reward in zip(rows, rewards, strict=True):
        minute, weight = int(row.made_at // 60), 1 / len(json.loads(row.available)) / row.propensity
        lift = (reward - total / max(count, 1)) * (1 - weight)
        count, total = count + 1, total + reward
        own = found.setdefault((minute, row.arm), {"minute": minute, "arm": row.arm} | _NOTHING)
        sums = {"closed": 1, "missing": row.rewarded_at is None, "reward": reward}
        for name, value in (sums | {"lift": lift, "lift_squares": lift**2}).items():
            own[name] += value
        for name, value in zip(EXTREMES, (reward, -reward, weight), strict=True):
            own[name] = max(own[name], value)
    connection.execute(_adding(database.insert), list(found.values()))


def over_time(database: Database, periods: int) -> pd.DataFrame:
    """The tallies, and how many decisions are `open`, for each arm in about so many periods.

    Each `period` is `minutes` long, and they are counted from 1970. One may have two rows.
    """
    sums = [sa.func.sum(tallies.c[name]).label(name) for name in SUMS]
    extremes = [sa.func.max(tallies.c[name]).label(name) for name in EXTREMES]
    with database.reading() as connection:
        span = sa.func.max(tallies.c.minute) - sa.func.min(tallies.c.minute)
        minutes = 1 + (connection.scalar(sa.select(span)) or 0) // periods
        period = (tallies.c.minute // minutes).label("period")
        closed = sa.select(period, tallies.c.arm, *sums, *extremes)
        period = sa.func.floor(decisions.c.made_at / (60 * minutes)).label("period")
        waiting = sa.select(period, decisions.c.arm, sa.func.count().label("open")).where(is_open)
        rows = [
            dict(row)
            for part in (closed, waiting)
            for row in connection.execute(part.group_by("period", "arm")).mappings()
        ]
    found = pd.DataFrame(rows, columns=["period", "arm", "open", *_NOTHING])
    found = found.astype(dict.fromkeys(["period", "open", *_NOTHING], float))
    return found.fillna(_NOTHING | {"open": 0}).assign(minutes=minutes)


@cache
def _adding(insert: Any) -> Any:
    statement = insert(tallies)
    old, new = tallies.c, statement.excluded
    merged = {name: old[name] + new[name] for name in SUMS}
    merged |= {x: sa.case((new[x] > old[x], new[x]), else_=old[x]) for x in EXTREMES}
    return statement.on_conflict_do_update(index_elements=["minute", "arm"], set_=merged)
