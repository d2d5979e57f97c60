"""Rewards are events, and a decision earns their sum.

Rewarding and closing each lock the decision's row. So a reward is either in the total that is first
learned, or it makes a revision.
"""

import json
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Literal, NamedTuple, TypeVar

import sqlalchemy as sa

from banditlab.errors import UnknownDecision, UsageError
from banditlab.outcomes import checked_outcomes
from banditlab.store import settings, tallies
from banditlab.store.database import Database
from banditlab.store.tables import BRIEF, decisions, rewards

Outcome = Literal["accepted", "repeated", "late"]
_Result = TypeVar("_Result")

_KEY: sa.BindParameter[str] = sa.bindparam("key")
_FIND = sa.select(*BRIEF).where(decisions.c.id == _KEY)
_FIND_PLACE = sa.select(*BRIEF).where(
    decisions.c.parent == _KEY, decisions.c.arm == sa.bindparam("shown")
)
_SET = decisions.update().where(decisions.c.id == _KEY)
_EARLIER = sa.select(rewards.c.id).where(rewards.c.id == _KEY).limit(1)
_SAME_EVENT = _EARLIER.where(rewards.c.event == sa.bindparam("event"))
_SAME_VALUE = _EARLIER.where(
    rewards.c.reward == sa.bindparam("reward"),
    sa.func.coalesce(rewards.c.outcomes, "") == sa.bindparam("text"),
    rewards.c.kind != "correction",
)


class Sent(NamedTuple):
    id: str
    reward: float
    event: str | None
    arm: str | None
    """Which place of a ranking it is for."""
    outcomes: dict[str, float]


class _IsClosed(Exception):
    """A closed decision is changed in turn with whatever else makes revisions."""


def add(
    database: Database, sent: Sequence[Sent], now: float, require_usable: Callable[[float], None]
) -> list[Outcome]:
    """All of them, or none. `require_usable` may refuse a new total."""

    def add_one(connection: sa.Connection, row: sa.Row, one: Sent) -> Outcome:
        sums, text = tallies.Sums(), _as_text(one.outcomes)
        same = {"key": row.id, "event": one.event, "reward": one.reward, "text": text or ""}
        if connection.execute(_SAME_EVENT if one.event else _SAME_VALUE, same).first():
            sums.add(row, repeated=1).write(database, connection)
            return "repeated"
        require_usable(total := one.reward + (0.0 if row.rewarded_at is None else row.reward))
        totals = Counter(json.loads(row.outcomes or "{}"))
        totals.update(one.outcomes)
        outcome: Outcome = "accepted" if row.position is None and now < row.closes_at else "late"
        if _set(connection, row, one, outcome, total, checked_outcomes(totals), now):
            settings.revise(connection, is_urgent=False)
            sums.add(row, reward=total - row.reward)
        if outcome == "late":
            sums.add(row, late=1).write(database, connection)
        return outcome

    return _change(database, sent, add_one)


def correct(database: Database, sent: Sent, now: float) -> None:
    def set_totals(connection: sa.Connection, row: sa.Row, one: Sent) -> None:
        totals = json.loads(row.outcomes or "{}") | one.outcomes
        if _set(connection, row, one, "correction", one.reward, checked_outcomes(totals), now):
            settings.revise(connection)
            tallies.recount(connection, [row])

    _change(database, [sent], set_totals)


def _change(
    database: Database, sent: Sequence[Sent], work: Callable[[sa.Connection, sa.Row, Sent], _Result]
) -> list[_Result]:
    if len(sent) == 1:
        with suppress(_IsClosed), database.writing() as connection:
            if (row := _locked_row(database, connection, sent[0])).position is not None:
                raise _IsClosed
            return [work(connection, row, sent[0])]
    with database.writing_alone() as connection:
        return [work(connection, _locked_row(database, connection, x), x) for x in sent]


def _locked_row(database: Database, connection: sa.Connection, sent: Sent) -> sa.Row:
    key = {"key": sent.id, "shown": sent.arm}
    if (row := connection.execute(database.locked(connection, _FIND), key).first()) is None:
        raise UnknownDecision(f"no decision has the id {sent.id!r}")
    if sent.arm is None and (row.places or 1) > 1:
        raise UsageError(f"{sent.id!r} showed several arms; say which earned the reward, with arm")
    if sent.arm not in (None, row.arm):
        row = connection.execute(database.locked(connection, _FIND_PLACE), key).first()
    if row is None:
        raise UsageError(f"the decision {sent.id!r} did not show the arm {sent.arm!r}")
    return row


def _set(
    connection: sa.Connection,
    row: sa.Row,
    sent: Sent,
    kind: str,
    total: float,
    outcomes: dict[str, float],
    now: float,
) -> bool:
    """Keep the event and the new totals. Return whether that changes what was learned."""
    kept = {"id": row.id, "event": sent.event, "reward": sent.reward, "received_at": now}
    connection.execute(rewards.insert(), kept | {"kind": kind, "outcomes": _as_text(sent.outcomes)})
    totals = {"reward": total, "outcomes": _as_text(outcomes)}
    connection.execute(_SET, totals | {"key": row.id, "rewarded_at": now})
    return _is_learned(row) and (total, totals["outcomes"]) != (row.reward, row.outcomes)


def _as_text(outcomes: dict[str, float]) -> str | None:
    return json.dumps(outcomes, sort_keys=True) if outcomes else None


def _is_learned(row: sa.Row) -> bool:
    return row.position is not None and not row.is_void
