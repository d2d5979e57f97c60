"""Taking decisions out: a void one stays stored but is not used, and an erased one is gone.

They go a batch at a time, so that requests are served meanwhile. After a crash, repeat the call.
"""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from banditlab.store import settings, tables, tallies
from banditlab.store.database import Database
from banditlab.store.tables import decisions

_AT_A_TIME = 500


def void(database: Database, start: float, end: float) -> int:
    count = 0
    while rows := _remove(database, decisions.c.made_at.between(start, end) & tables.counts, False):
        count, start = count + len(rows), rows[-1].made_at
    return count


def erase(database: Database, by: str, values: Sequence[str]) -> int:
    """Those whose column `by` has one of these values. An id stands for all its places."""
    batches = [values[at : at + _AT_A_TIME] for at in range(0, len(values), _AT_A_TIME)]
    columns = ["parent", "id"] if by == "id" else [by]
    return _erase(database, [decisions.c[x].in_(batch) for x in columns for batch in batches])


def expire(database: Database, before: float) -> int:
    return _erase(database, [decisions.c.made_at < before])


def _erase(database: Database, conditions: list[Any]) -> int:
    count = 0
    for condition in conditions:
        while rows := _remove(database, condition, True):
            count += len(rows)
    if count or not settings.read(database).is_scrubbed:
        database.scrub()
        settings.change(database, is_scrubbed=True)
    return count


def _remove(database: Database, condition: Any, for_good: bool) -> Sequence[sa.Row]:
    chosen = sa.select(*tables.BRIEF).where(condition).order_by(decisions.c.made_at)
    with database.writing_alone() as connection:
        rows = connection.execute(database.locked(connection, chosen.limit(_AT_A_TIME))).all()
        if not rows:
            return rows
        these, sums = decisions.c.number.in_([row.number for row in rows]), tallies.Sums()
        if for_good:
            ids = [row.id for row in rows]
            connection.execute(tables.rewards.delete().where(tables.rewards.c.id.in_(ids)))
            connection.execute(decisions.delete().where(these))
            connection.execute(tables.settings.update(), {"is_scrubbed": False})
        else:
            connection.execute(decisions.update().where(these), {"is_void": True})
        if any(row.position is not None for row in rows):
            settings.revise(connection)
            if for_good:
                connection.execute(tables.agents.update(), {"data": None})
        for row in rows:
            sums.add(row, erased=for_good, voided=(not for_good) - bool(row.is_void))
        sums.write(database, connection)
        tallies.recount(connection, rows)
    return rows
