"""Noticing that the world has changed, and forgetting the rounds from before."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from banditlab.agents.guards.guard import Guard, GuardConfig
from banditlab.agents.kernels import cusum
from banditlab.agents.learner import Snapshot
from banditlab.agents.memory import History, chunks
from banditlab.agents.policies.choices import any_arm, evenly
from banditlab.agents.policies.policy import Policy
from banditlab.agents.policies.posterior import PosteriorAt
from banditlab.agents.state import GROWING

_THRESHOLD = 10.0  # in nats, for the sum of the arms' tests
_GRACE = 100  # rounds, in which a new model's errors say little


class Change(NamedTuple):
    """Rounds are counted from 0, in the order in which they were learned."""

    began: int
    """About when. The rounds before this one were forgotten."""
    noticed: int
    arm: int | None
    """The one arm whose rewards changed, counted from 0; None if all the arms started again."""
    feature: int | None
    """The feature whose unit changed, if that was the sign."""


@dataclass
class ChangeDetection(Guard):
    """It tests whether the model's latest errors can be predicted: see `kernels/cusum.py`."""

    tests: np.ndarray
    movements: np.ndarray
    corrections: np.ndarray
    features: np.ndarray
    starts: np.ndarray
    """Each arm's first round that still counts."""
    old_shares: np.ndarray
    """Of the plays, that each arm had before its latest change."""
    shares: np.ndarray
    """That it has had lately."""
    found: np.ndarray = field(metadata=GROWING)
    """A row for each `Change`, with -1 for None."""
    rounds: int = 0

    @classmethod
    def build(cls, config: GuardConfig) -> Self:
        arms, features = config.arms, config.features
        tests = (
            np.zeros((arms, cusum.TEST_COLUMNS)),
            np.zeros((arms, 4)),
            np.zeros((arms, 3, features + 2)),
        )
        by_arm = np.zeros(arms, np.int64), np.zeros(arms), np.zeros(arms)
        by_feature = np.zeros((features, cusum.FEATURE_COLUMNS))
        return cls(config, *tests, by_feature, *by_arm, np.zeros((0, 4), np.int64))

    @property
    def changes(self) -> list[Change]:
        return [
            Change(a, b, *(None if x < 0 else x for x in rest))
            for a, b, *rest in self.found.tolist()
        ]

    def update(self, history: History, count: int, rng: np.random.Generator) -> np.ndarray:
        new, first = history[-count:], history.memory.added - count
        expected = self.inner.update(self._kept(history), count, rng)
        arms, (expected_targets, targets) = new.arms, self._as_targets(expected, new.rewards)
        feature, began = -1, 0
        for rows in chunks(count):
            x, state = new[rows].contexts, (self.tests, self.movements, self.corrections)
            moved = cusum.test_features(self.features, x, self.rounds + rows.start)
            feature, began = max((feature, began), moved)
            scored = x, arms[rows], expected_targets[rows], targets[rows]
            cusum.test_rewards(*state, *scored, self.rewards.is_two_valued, first + rows.start)
        self.shares += -math.expm1(-count / 200) * (
            np.bincount(arms, minlength=len(self.shares)) / count - self.shares
        )
        began, self.rounds = began + first - self.rounds, self.rounds + count
        latest = first if count > 128 else first + count - 1  # a batch has no order of its own
        if feature >= 0:
            self._restart(history, min(began, latest), -1, feature)
        elif first - self.starts.min() < _GRACE:
            self.tests[:, : cusum.START + 1] = 0
        else:
            self._test(history, latest)
        return expected

    def snapshot(self) -> Snapshot:
        snapshot = self.inner.snapshot()
        if not len(self.found) or not (dropped := self.shares < self.old_shares / 4).any():
            return snapshot
        chance = min(0.05, 1 / math.sqrt(1 + self.rounds - self.starts[dropped].max()))
        return snapshot._replace(policy=_Retrying(snapshot.policy, dropped, chance))

    def _as_targets(self, expected: np.ndarray, paid: np.ndarray) -> np.ndarray:
        """Standardised, or 0 and 1. An outlier is clipped as it is for the model."""
        known, both = self.rewards, np.array([expected, paid])
        np.minimum(np.maximum(paid, known.low), known.high, out=both[1])
        if known.is_two_valued:
            return (both - known.low) / (known.high - known.low)
        return (both - known.mean) / (known.scale or 1.0)

    def _test(self, history: History, latest: int) -> None:
        evidence = np.minimum(self.tests[:, cusum.OVER_MODEL], self.tests[:, cusum.OVER_COMMON])
        evidence = np.maximum(evidence - 1, 0)  # or many arms would add up to an alarm by chance
        if evidence.sum() < _THRESHOLD:
            return
        arm, starts = int(evidence.argmax()), self.tests[:, cusum.START] - 1
        others = np.delete(self.tests[:, cusum.OVER_MODEL] - 1, arm).clip(0)
        if len(others) and others.sum() < 3:
            began = starts[arm]
        else:
            order = starts.argsort()
            arm, began = (
                -1,
                starts[order[evidence[order].cumsum().searchsorted(evidence.sum() / 2)]],
            )
        self._restart(history, min(int(began), latest), arm, -1)

    def _restart(self, history: History, began: int, arm: int, feature: int) -> None:
        split, arms = (
            max(len(history) - (history.memory.added - began), 0),
            np.arange(len(self.shares)),
        )
        before, since = history[:split][-1000:], history[split:]
        # An arm that has hardly been played since may have changed too.
        is_unseen = np.bincount(since.arms, minlength=len(arms)) < len(since) / len(arms) / 10
        changed = (arms == arm) | (arm < 0) | is_unseen
        self.tests[changed, : cusum.START + 1], self.movements[:] = 0, 0
        if not len(before):
            return
        shares = np.bincount(before.arms, minlength=len(self.shares)) / len(before)
        self.old_shares[changed] = (
            np.maximum(self.old_shares, shares)[changed] if arm >= 0 else shares
        )
        self.starts[changed] = self.starts[changed].clip(began)
        self.found = np.vstack([self.found, [began, history.memory.added, arm, feature]])
        self.refit_soon()

    def _kept(self, history: History) -> History:
        if not len(self.found):
            return history
        first = history.memory.added - len(history)
        history = history[max(self.starts.min() - first, 0) :]
        first = history.memory.added - len(history)
        if (mixed := self.starts.max() - first) <= 0:
            return history
        older = history[:mixed]
        is_kept = np.arange(first, first + mixed) >= self.starts[older.arms]
        return history.at(np.append(older.slots[is_kept], history.slots[mixed:]))


@dataclass(frozen=True)
class _Retrying(Policy):
    """An arm that was dropped after a change may recover, and only playing it can show that."""

    inner: Policy
    dropped: np.ndarray
    chance: float

    def probabilities(self, posterior: PosteriorAt, allowed: np.ndarray) -> np.ndarray:
        retries = self.chance * evenly(allowed & self.dropped)
        rest = 1 - retries.sum(axis=1, keepdims=True)
        return retries + rest * self.inner.probabilities(posterior, allowed)

    def choose(self, posterior: PosteriorAt, allowed: np.ndarray | None) -> int:
        arms = self.dropped if allowed is None else self.dropped & allowed
        if posterior.rng.random() < self.chance and arms.any():
            return any_arm(posterior.arms, arms, posterior.rng)
        return self.inner.choose(posterior, allowed)
