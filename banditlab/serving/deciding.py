"""From requests to stored decisions: the agent's draw, the holdout, and units that keep an arm."""

import hashlib
import json
import threading
import time
import uuid
from collections import Counter, deque
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sa

from banditlab.agents.policies.choices import draw_arms, evenly
from banditlab.data.requests import features_of
from banditlab.errors import UsageError, unknown
from banditlab.serving import contexts
from banditlab.serving.background import Background
from banditlab.serving.policy import Policy
from banditlab.store import decisions
from banditlab.store.database import Database
from banditlab.store.decisions import Ranking
from banditlab.store.settings import Settings

Row = dict[str, Any]
"""Of the store's table of decisions."""
_AT_A_TIME = 1024


class Request(NamedTuple):
    id: str
    context: dict[str, Any]
    stored: str
    unit: str | None
    available: tuple[str, ...] | None
    candidates: tuple[dict[str, dict], str] | None

    @classmethod
    def checked(
        cls, context: Any, id: Any, unit: Any, available: Any, candidates: Any
    ) -> "Request":
        return cls(
            uuid.uuid4().hex if id is None else contexts.name("id", id),
            *contexts.checked(context),
            None if unit is None else contexts.name("unit", unit),
            None if available is None else tuple(contexts.names("available", available)),
            None if candidates is None else contexts.candidates(candidates),
        )


def requests_of(rows: Any, ids: Any, units: Any, available: Any, candidates: Any) -> list[Request]:
    count = len(rows := contexts.batch("contexts", rows))
    if available is not None:
        available = contexts.batch("available", available)
        is_shared = all(isinstance(x, str | int) for x in available)
        available = [available] * count if is_shared else available
    candidates = [candidates] * count if isinstance(candidates, Mapping) else candidates
    others = {"ids": ids, "units": units, "available": available, "candidates": candidates}
    columns = (contexts.for_each(name, given, count) for name, given in others.items())
    return contexts.by_row(Request.checked, rows, *columns)


class Decider:
    def __init__(self) -> None:
        self._rng, self._pending = np.random.default_rng(), _Pending()

    def decide(
        self, background: Background, requests: list[Request], top: int, record: bool
    ) -> list[Ranking]:
        """They are stored in one transaction. An id that is taken gets its first answer."""
        known, database = background.settings, background.database
        _require_fitting(requests, top, known)
        try:
            offers = {x: _offer(background, x) for x in {request.available for request in requests}}
        except UsageError:  # they may be repeats, from before their arms were retired
            with database.reading() as connection:
                earlier = decisions.find(connection, [request.id for request in requests])
            if all(request.id in earlier for request in requests):
                return [earlier[request.id] for request in requests]
            raise
        known, now = background.settings, time.time()
        shared = {"made_at": now, "closes_at": now + known.reward_window}
        drawn = list(self._drawn(background.policy, requests, offers, top, known, shared, record))
        is_simple = top == 1 and not known.sticky
        if record or not is_simple:
            writing = database.writing if is_simple else database.writing_alone
            with (writing if record else database.reading)() as connection:
                return _settled(database, connection, drawn, known, is_simple, record)
        return list(map(_as_ranking, drawn))

    def _drawn(
        self,
        policy: Policy,
        requests: list[Request],
        offers: dict,
        top: int,
        known: Settings,
        shared: Row,
        record: bool,
    ) -> Iterator[list[Row]]:
        """For each request, a row for each place."""
        is_ranked = top > 1 or known.has_candidates
        size = 1 if is_ranked or known.budget else _AT_A_TIME  # each is booked before the next
        for start in range(0, len(requests), size):
            some, saved = requests[start : start + size], self._pending.savings(policy)
            held = np.array([_is_held(x, known) for x in some]) if known.holdout else None
            if is_ranked:
                found, savings = self._ranked(policy, some[0], offers, top, known, held, saved)
            else:
                found, savings = self._chosen(policy, some, offers, known, held, saved)
            if savings is not None and record:
                self._pending.add(shared["closes_at"], savings)
            for at, (request, rows) in enumerate(zip(some, found, strict=True)):
                own = {"context": request.stored, "unit": request.unit, **shared}
                if held is not None:
                    own |= {"holdout": known.holdout, "is_held": bool(held[at])}
                yield [row | own for row in rows]

    def _chosen(
        self,
        policy: Policy,
        some: list[Request],
        offers: dict,
        known: Settings,
        held: Any,
        saved: Any,
    ) -> tuple[list[list[Row]], np.ndarray | None]:
        """One of the store's arms for each request, with what the first is expected to save."""
        names = list(known.arms)
        masks = {
            x: list(map(set(offers[x]).__contains__, names)) for x in {y.available for y in some}
        }
        offered = np.array([masks[request.available] for request in some])
        chances, allowed, savings = policy.chances([x.context for x in some], names, offered, saved)
        drawn_from = chances = (1 - known.floor) * chances + known.floor * evenly(allowed)
        sides = [chances]
        if held is not None:
            sides.append(control := _control(offered, names, known))
            drawn_from, allowed = np.where(held[:, None], control, chances), allowed | (control > 0)
            chances = known.holdout * control + (1 - known.holdout) * chances
        arms = draw_arms(drawn_from, self._rng.random(len(some))).tolist()
        lists = dict[bytes, tuple[str, int]]()
        found = []
        for at, (request, arm) in enumerate(zip(some, arms, strict=True)):
            if (key := allowed[at].tobytes()) not in lists:
                listed = [name for name, is_open in zip(names, key, strict=True) if is_open]
                lists[key] = json.dumps(listed, ensure_ascii=False), len(listed)
            row = {
                "id": request.id,
                "arm": names[arm],
                "propensity": min(chances.item(at, arm), 1.0),
            }
            row["available"], row["choices"] = lists[key]
            if known.sticky:
                pairs = (zip(names, side[at].tolist(), strict=True) for side in sides)
                row["chances"] = [{name: x for name, x in own if x} for own in pairs]
            found.append([row])
        return found, None if savings is None else savings[:, arms[0]]

    def _ranked(
        self,
        policy: Policy,
        request: Request,
        offers: dict,
        top: int,
        known: Settings,
        held: Any,
        saved: Any,
    ) -> tuple[list[list[Row]], np.ndarray | None]:
        """The agent gives many rankings and one is picked, so their shares are exact chances."""
        items, listed = request.candidates or ({}, "")
        names = list(items) or offers[request.available]
        top, everything = min(top, len(names)), np.ones((1, len(names)), bool)
        rankings, allowed, savings = policy.rankings(request.context, names, items, top, saved)
        control, (luck, pick) = _control(everything, names, known)[0], self._rng.random(2)
        if held is not None and held[0]:
            ranking = (self._rng.random(len(names)) - control).argsort()[:top]
        elif luck < known.floor or not len(rankings):
            ranking = self._rng.permutation(np.flatnonzero(allowed))[:top]
        else:
            ranking = rankings[int(pick * len(rankings))]
        chances = allowed[ranking] / allowed.sum()
        if len(rankings):
            chances = known.floor * chances + (1 - known.floor) * (rankings == ranking).mean(axis=0)
        if held is not None:
            by_control = np.append(
                control[ranking[0]], (1 - control[ranking[1:]]) / max(len(names) - 1, 1)
            )
            chances = known.holdout * by_control + (1 - known.holdout) * chances
            allowed = allowed | (control > 0)
        if not (items and allowed.all()):
            kept = [name for name, is_open in zip(names, allowed, strict=True) if is_open]
            listed = contexts.as_json({name: items[name] for name in kept} if items else kept)
        rows = [
            {
                "id": decisions.place_id(request.id, place),
                "arm": names[arm],
                "propensity": min(chance, 1.0),
                "available": listed if place == 1 or not items else None,
                "choices": int(allowed.sum()),
                "item": contexts.as_json(features_of(names[arm], items[names[arm]]))
                if items
                else None,
                "places": top if place == 1 else None,
                "parent": None if place == 1 else request.id,
            }
            for place, (arm, chance) in enumerate(zip(ranking, chances.tolist(), strict=True), 1)
        ]
        return [rows], None if savings is None else savings[:, ranking[0]]


class _Pending:
    """What this server's decisions are expected to save of a budget, until they are learned."""

    def __init__(self) -> None:
        self._lock, self._total, self._entries = threading.Lock(), 0.0, deque[tuple[float, Any]]()
        self._outcomes: list[str] = []

    def savings(self, policy: Policy) -> Any:
        with self._lock:
            if policy.outcomes != self._outcomes:
                self._outcomes, self._total, self._entries = policy.outcomes, 0.0, deque()
            while self._entries and self._entries[0][0] <= policy.learned_until:
                self._total = self._total - self._entries.popleft()[1]
            return self._total

    def add(self, closes_at: float, savings: np.ndarray) -> None:
        with self._lock:
            if len(savings) == len(self._outcomes):
                self._entries.append((closes_at, savings))
                self._total = self._total + savings


def _settled(
    database: Database,
    connection: sa.Connection,
    drawn: list[list[Row]],
    known: Settings,
    is_simple: bool,
    record: bool,
) -> list[Ranking]:
    """If it `is_simple`, nothing needs to be read first, which is quicker."""
    ids, new = [rows[0]["id"] for rows in drawn], dict[str, list[Row]]()
    earlier = {} if is_simple else decisions.find(connection, ids)
    for id, rows in zip(ids, drawn, strict=True):
        if id not in earlier:
            new.setdefault(id, rows)
    if known.sticky:
        _keep_arms(connection, [rows[0] for rows in new.values()], known)
    stored = [row for rows in new.values() for row in rows if record]
    if stored and decisions.insert(database, connection, stored) < len(stored):
        earlier = decisions.find(connection, ids)
    return [earlier.get(id) or _as_ranking(new[id]) for id in ids]


def _offer(background: Background, available: tuple[str, ...] | None) -> list[str]:
    known = background.settings
    if available is None:
        return [name for name, is_used in known.arms.items() if is_used]
    if not (listed := set(available)) <= known.arms.keys():  # another server may just have added it
        known = background.refresh()
    if strangers := listed - known.arms.keys():
        raise UsageError(f"available has the {unknown('arm', min(strangers), known.arms)}")
    if not (allowed := [x for x, is_used in known.arms.items() if is_used and x in listed]):
        raise UsageError("available lists no arm that is in use")
    return allowed


def _require_fitting(requests: list[Request], top: int, known: Settings) -> None:
    for request in requests:
        if known.has_candidates and (request.candidates is None or request.available is not None):
            raise UsageError(
                "this service has no arms of its own; send candidates, and no available"
            )
        if request.candidates and not known.has_candidates:
            raise UsageError(
                "this service has fixed arms; for candidates, make one with candidates=True"
            )
    if top > 1 and (known.sticky or known.budget):
        raise UsageError("with sticky or a budget, a decision has one arm; leave top out")


def _is_held(request: Request, known: Settings) -> bool:
    """The same on every server. With a larger share, those that were held out still are."""
    digest = hashlib.blake2b(
        f"{known.store_id} {request.unit or request.id}".encode(), digest_size=8
    )
    return int.from_bytes(digest.digest()) < known.holdout * 2**64


def _control(offered: np.ndarray, names: list[str], known: Settings) -> np.ndarray:
    """Rows × arms: the holdout's chances. It plays at random unless its arm is on offer."""
    own = offered & np.array([name == known.control for name in names])
    return evenly(np.where(own.any(axis=1, keepdims=True), own, offered))


def _keep_arms(connection: sa.Connection, rows: list[Row], known: Settings) -> None:
    """A unit that drew an arm lately keeps it, if it can still be played.

    Its `chances` are the agent's and any holdout's. They are carried from visit to visit, so a
    propensity is the chance of having that arm now, whatever was drawn before.
    """
    latest: dict[str, Row] = {}
    for row in rows:
        unit, sides, is_held = row["unit"], row["chances"], bool(row.get("is_held"))
        row["drawn_at"] = None if unit is None else row["made_at"]
        last = (unit and (latest.get(unit) or decisions.latest_draw(connection, unit))) or {}
        is_recent = last and row["made_at"] < last["drawn_at"] + known.sticky
        if is_recent and bool(last.get("is_held")) == is_held:
            row["arm"] = last["arm"] if last["arm"] in sides[is_held] else row["arm"]
            sides = list(map(_carried, [*json.loads(last["chances"]), {}], sides))
            mixed = Counter[str]()
            for share, side in zip((1 - known.holdout, known.holdout), sides, strict=False):
                mixed.update({arm: share * chance for arm, chance in side.items()})
            listed = [arm for arm in known.arms if mixed[arm] > 0]
            row |= {"available": contexts.as_json(listed), "choices": len(listed)}
            row |= {"propensity": min(mixed[row["arm"]], 1.0), "drawn_at": last["drawn_at"]}
        row["chances"], latest[unit] = contexts.as_json(sides), row


def _carried(before: dict[str, float], fresh: dict[str, float]) -> dict[str, float]:
    """A unit whose arm cannot be played draws again."""
    moved = sum(x for arm, x in before.items() if arm not in fresh) if before else 1.0
    return {arm: before.get(arm, 0.0) + moved * chance for arm, chance in fresh.items()}


def _as_ranking(rows: list[Row]) -> Ranking:
    return Ranking(rows[0]["id"], [x["arm"] for x in rows], [x["propensity"] for x in rows])
