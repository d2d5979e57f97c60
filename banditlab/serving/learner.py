"""Deriving a policy from the store, by learning its decisions in the order of their positions.

When the store is revised, or a better encoder is found, a new policy learns it again while the old
one serves. A policy is saved with its position, so it has learned from each decision exactly once.
"""

import heapq
import json
import time
from collections import Counter
from dataclasses import replace

import numpy as np

from banditlab.agents import access
from banditlab.agents.composed import ComposedAgent
from banditlab.agents.memory import Observations
from banditlab.data.requests import gains
from banditlab.serving.policy import Noticed, Policy
from banditlab.serving.start import Start
from banditlab.store import history
from banditlab.store.database import Database
from banditlab.store.settings import Settings

_AT_A_TIME = 128  # an agent takes a longer batch to have no order, and would miss a change in it
_GROWTH, _DOUBLING_AT, _LONGEST_GAP = 1 / 16, 40_000, 5000  # between fits of the encoder
_MOST_SAMPLED, _MOST_SAMPLED_BYTES, _RECENT = 10_000, 20_000_000, 2000
_REST = 10.0  # late rewards wait for so many times as long as relearning took
_LARGEST_KEPT, _REASONS_KEPT = 6, 50


class Learner:
    def __init__(self, database: Database, policy: Policy) -> None:
        self.database, self.policy = database, policy
        self.successor: Policy | None = None
        self._start: Start | None = None
        self._goal, self._began, self._rested_at = 0, 0.0, 0.0

    def step(self, known: Settings) -> bool:
        """Do a little work, and return whether there is more."""
        if self.successor is None or self.successor.start != known.start:
            self._began, self._goal = time.monotonic(), known.closed
            self.successor = self._successor(known)
        if self.successor is None:
            self.policy = _taught(self.database, self.policy, known)
        else:
            self.successor = _taught(self.database, self.successor, known)
            if self.successor.position >= self._goal:
                self.policy, self.successor, now = self.successor, None, time.monotonic()
                self._rested_at = now + _REST * (now - self._began)
        return self.successor is not None or self.policy.lags(known)

    def _successor(self, known: Settings) -> Policy | None:
        """A policy to learn the store again, if one is called for."""
        policy, revision = self.policy, known.required
        if time.monotonic() > self._rested_at:
            revision = known.revision
        gap = min((_GROWTH + policy.fitted_at / _DOUBLING_AT) * policy.fitted_at, _LONGEST_GAP)
        if policy.revision >= revision and known.closed <= policy.fitted_at + gap:
            return None
        if self._start is None or self._start.revision != known.start:
            self._start = Start.read(self.database)
        records = self._sample(self._start.memory(policy.encoders), known)
        encoders, left_out = self._start.fitted(records, known.text)
        reasons = dict(sorted(left_out.items(), key=lambda x: x[1])[:_REASONS_KEPT])
        first = history.before_latest(self.database, self._start.memory(encoders), known.closed)
        is_current = policy.revision >= revision and policy.position >= first
        recent = [own[-_RECENT:] for own in records]
        if is_current and not any(map(gains, encoders, policy.encoders, recent)):
            self.policy = replace(policy, fitted_at=known.closed, left_out=reasons)
            return None
        fresh = self._start.policy(known, encoders, first)
        return replace(fresh, fitted_at=known.closed, left_out=reasons)

    def _sample(self, held: int, known: Settings) -> list[list[dict]]:
        """For each encoder, records that the agent holds: the latest, and as many of the rest."""
        database, last = self.database, known.closed
        sizes = [
            len(x.context + (x.item or "")) for x in history.between(database, last - 50, last, 50)
        ]
        most = min(_MOST_SAMPLED, int(_MOST_SAMPLED_BYTES / np.mean(sizes or [1]))) // 2
        first, middle = (history.before_latest(database, x, last) for x in (held, min(most, held)))
        rows = [
            *history.sample(database, _sides(known), first, middle, most),
            *history.sample(database, _sides(known), middle, last, last),
        ]
        return [[json.loads(getattr(row, side)) for row in rows] for side in _sides(known)]


def _sides(known: Settings) -> list[str]:
    """The columns that hold what each encoder reads."""
    return ["context", "item"] if known.has_candidates else ["context"]


def _taught(database: Database, policy: Policy, known: Settings) -> Policy:
    """After a few more decisions. By the position `known.closed`, no other arms had been played."""
    for name in known.arms:
        if name not in policy.actions:
            policy.agent.add_arm()
            policy = replace(policy, arms=(*policy.arms, name))
    if policy.position >= known.closed:
        return policy
    is_charged = policy.position >= known.budget_after
    last = known.closed if is_charged else min(known.closed, known.budget_after)
    if not (rows := history.between(database, policy.position, last, _AT_A_TIME)):
        return replace(policy, position=last)
    agent, unreadable = policy.agent, Counter(policy.unreadable)
    features = [
        encoder.transform_requests(
            [json.loads(getattr(row, side)) for row in rows], lambda x, _: unreadable.update([x])
        )
        for encoder, side in zip(policy.encoders, _sides(known), strict=True)
    ]
    rounds = Observations(
        np.hstack(features),
        np.array([0 if known.has_candidates else policy.actions[row.arm] for row in rows]),
        # A reward may have been stored for an agent that took a wider range.
        np.clip([row.reward for row in rows], *access.required_range(agent) or (-np.inf, np.inf)),
        np.ones(len(rows)),
    )
    known_changes = len(_adopted(policy))
    sent: list[dict] = [json.loads(row.outcomes) if row.outcomes else {} for row in rows]
    outcomes = {name: np.array([x.get(name, 0.0) for x in sent]) for name in policy.outcomes}
    if outcomes:
        access.set_unsettled(agent, history.count_open(database))
    access.learn(agent, rounds, int, outcomes, is_own=is_charged)
    rewards = [*policy.largest, *((row.reward, row.parent or row.id) for row in rows)]
    return replace(
        policy,
        position=rows[-1].position if len(rows) == _AT_A_TIME else last,
        unreadable=dict(unreadable),
        learned_until=rows[-1].closes_at,
        reported=tuple(x for x in outcomes if x in policy.reported or any(x in y for y in sent)),
        largest=tuple(heapq.nlargest(_LARGEST_KEPT, rewards, key=lambda x: abs(x[0]))),
        changes=policy.changes
        + tuple(Noticed(rows[-1].made_at, x) for x in _adopted(policy)[known_changes:]),
    )


def _adopted(policy: Policy) -> list[str | None]:
    """The arm of each change that the agent has adopted."""
    changes = policy.agent.changes() if isinstance(policy.agent, ComposedAgent) else []
    return [
        None if change.arm is None or not policy.arms else policy.arms[change.arm]
        for change in changes
    ]
