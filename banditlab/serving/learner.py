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
        contexts = self._sample(self._start.memory(policy.encoder), known.closed)
        encoder, left_out = self._start.fitted(contexts, known.text)
        reasons = dict(sorted(left_out.items(), key=lambda x: x[1])[:_REASONS_KEPT])
        first = history.before_latest(self.database, self._start.memory(encoder), known.closed)
        is_current = policy.revision >= revision and policy.position >= first
        if is_current and not gains(encoder, policy.encoder, contexts[-_RECENT:]):
            self.policy = replace(policy, fitted_at=known.closed, left_out=reasons)
            return None
        fresh = self._start.policy(known, encoder, first)
        return replace(fresh, fitted_at=known.closed, left_out=reasons)

    def _sample(self, held: int, last: int) -> list[dict]:
        """Of the contexts that the agent holds: the latest, and as many from among the rest."""
        database = self.database
        sizes = [len(row.context) for row in history.between(database, last - 50, last, 50)]
        most = min(_MOST_SAMPLED, int(_MOST_SAMPLED_BYTES / np.mean(sizes or [1]))) // 2
        first, middle = (history.before_latest(database, x, last) for x in (held, min(most, held)))
        return [
            json.loads(row.context)
            for ends in ((first, middle), (middle, last))
            for row in history.sample(
                database, ["context"], *ends, most if ends[1] < last else last
            )
        ]


def _taught(database: Database, policy: Policy, known: Settings) -> Policy:
    """After a few more decisions. By the position `known.closed`, no other arms had been played."""
    for name in known.arms:
        if name not in policy.actions:
            policy.agent.add_arm()
            policy = replace(policy, arms=(*policy.arms, name))
    if policy.position >= known.closed:
        return policy
    if not (rows := history.between(database, policy.position, known.closed, _AT_A_TIME)):
        return replace(policy, position=known.closed)
    agent, unreadable = policy.agent, Counter(policy.unreadable)
    contexts = [json.loads(row.context) for row in rows]
    rounds = Observations(
        policy.encoder.transform_requests(contexts, lambda name, _: unreadable.update([name])),
        np.array([policy.actions[row.arm] for row in rows]),
        # A reward may have been stored for an agent that took a wider range.
        np.clip([row.reward for row in rows], *access.required_range(agent) or (-np.inf, np.inf)),
        np.ones(len(rows)),
    )
    known_changes = len(_adopted(policy))
    access.learn(agent, rounds, int)
    rewards = [*policy.largest, *((row.reward, row.id) for row in rows)]
    return replace(
        policy,
        position=rows[-1].position if len(rows) == _AT_A_TIME else known.closed,
        unreadable=dict(unreadable),
        largest=tuple(heapq.nlargest(_LARGEST_KEPT, rewards, key=lambda x: abs(x[0]))),
        changes=policy.changes
        + tuple(Noticed(rows[-1].made_at, x) for x in _adopted(policy)[known_changes:]),
    )


def _adopted(policy: Policy) -> list[str | None]:
    """The arm of each change that the agent has adopted."""
    changes = policy.agent.changes() if isinstance(policy.agent, ComposedAgent) else []
    return [None if change.arm is None else policy.arms[change.arm] for change in changes]
