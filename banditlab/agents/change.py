"""Suspecting that the world has changed, and judging whether forgetting would predict better.

The detector only raises alarms, and may be wrong. Nothing is forgotten until the judge agrees.
"""

import math
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from banditlab.agents import tuned
from banditlab.agents.kernels.compiling import kernel
from banditlab.agents.kernels.vector_math import f32, log
from banditlab.agents.memory import History, chunks
from banditlab.agents.rewards import RewardSummary

_RISE, _FALL, _BLUR, _TILT, _KINDS = range(5)


class Change(NamedTuple):
    """Rounds are counted from 0, in the order in which they were learned."""

    began: int
    """About when. The rounds before this one were forgotten, unless there is a `feature`."""
    noticed: int
    """When the alarm was raised."""
    arm: int | None
    """The one arm whose rounds were forgotten, counted from 0; None if it was all the arms."""
    feature: int | None
    """The feature that came in a new unit. The earlier rounds were converted to it, and kept."""


@dataclass
class Detector:
    """Shiryaev's (1963) posterior odds that rewards have left the model's predictions.

        odds ← (odds + hazard) × p(reward | changed) / p(reward | model)

    There are odds for all the arms together and for each alone, and for four kinds of change: the
    rewards have risen, fallen, blurred towards their mean, or tilted along some features. The
    hazard is added in every round, so doubt grows about an arm that is not played.
    """

    odds: np.ndarray
    """(1 + arms) × kinds. The first row is for all the arms together."""
    began: np.ndarray
    """For each of those, the posterior mean of the round in which the change came."""
    changes: np.ndarray
    """For each arm, how many were adopted. What has changed once is likelier to change again."""
    noise: np.ndarray
    """Arms × 2: the plays and the mean squared error since the last alarm."""
    tilts: np.ndarray
    """Arms × scaled features: a regression of the model's latest errors, by least mean squares."""
    shares: np.ndarray
    """Of recent plays."""
    level: float
    """The mean of recent rewards."""
    features: np.ndarray
    """See `_watch_features`."""

    @classmethod
    def build(cls, features: int, scaled: int, arms: int) -> Self:
        odds, began = np.zeros((2, 1 + arms, _KINDS))
        odds[1:, _RISE] = tuned.FIRST_ODDS / arms
        by_arm = np.zeros(arms), np.zeros((arms, 2)), np.zeros((arms, scaled)), np.zeros(arms)
        return cls(odds, began, *by_arm, 0.0, np.zeros((features, 3, 5)))

    @property
    def doubts(self) -> np.ndarray:
        """For each arm, the chance that it alone now pays more than the model says, less its share
        of play. That chance counts up to an even share, and for less if nothing has changed yet."""
        chances = self.odds[1:, _RISE] / (1 + self.odds[1:, _RISE] + self.odds[0, _RISE])
        most = np.minimum(tuned.FIRST_RETRIES + self.changes, 1) / len(chances)
        return np.minimum(chances, most) - self.shares

    def alarm(self, new: History, expected: np.ndarray) -> Change | None:
        """Take in the latest rounds, and what the model had expected of them."""
        now, arms, rewards, known = new.memory.added, new.arms, new.rewards, new.summary
        first, fade = now - len(new), -math.expm1(-len(new) / tuned.RECENT_ROUNDS)
        played = np.bincount(arms, minlength=len(self.shares)) / len(new)
        self.shares += fade * (played - self.shares)
        self.level += max(fade, len(new) / now) * (rewards.sum() / len(new) - self.level)
        found = None
        for rows in chunks(len(new)):
            if known.scale:
                self._watch(new[rows], expected[rows], first + rows.start)
            raw = new.memory.rounds.contexts[new.slots[rows]]
            feature, began = _watch_features(self.features, raw, first + rows.start)
            if feature >= 0:
                found = Change(began, now, None, feature)
        row, kind = divmod(int(self.odds.argmax()), self.odds.shape[1])
        if not found and self.odds[row, kind] > tuned.ALARM_ODDS:
            found = Change(int(self.began[row, kind]), now, row - 1 if row else None, None)
        return found

    def dismiss(self, change: Change) -> None:
        """It has been taken up, so the evidence for it is spent."""
        rows = slice(None) if change.arm is None else [0, 1 + change.arm]
        self.odds[rows] = 0
        self.noise[slice(None) if change.arm is None else change.arm, 0] = 0
        self.tilts[slice(None) if change.arm is None else change.arm] = 0

    def note_adopted(self, change: Change) -> None:
        """Where one arm has changed, the others are likelier to."""
        if change.feature is None:
            self.changes += tuned.CONTAGION / len(self.shares)
        if change.arm is not None:
            self.changes[change.arm] += 1

    def _watch(self, new: History, expected: np.ndarray, first: int) -> None:
        known, is_binary = new.summary, new.summary.is_two_valued
        origin, unit = (known.low, known.high - known.low) if is_binary else (0.0, known.scale)
        recurrence = np.where(np.arange(_KINDS) == _RISE, tuned.RECOVERY, tuned.RECURRENCE)
        hazards = np.outer(self.changes, recurrence) + tuned.PRIOR_CHANGES / len(self.shares)
        hazards = np.vstack([tuned.ALL_ARMS_HAZARD * hazards.max(axis=0), hazards])
        state = self.odds, self.began, self.noise, self.tilts
        rounds = new.contexts, new.arms, (expected - origin) / unit, (new.rewards - origin) / unit
        usual = (self.level - origin) / unit, (known.mean - origin) / unit
        least_noise = tuned.LEAST_NOISE * (known.scale / unit) ** 2
        _watch_rewards(*state, hazards, first, *rounds, *usual, is_binary, least_noise)


@kernel
def _watch_rewards(
    odds: np.ndarray,
    began: np.ndarray,
    noises: np.ndarray,
    tilts: np.ndarray,
    hazards: np.ndarray,
    first: int,
    x: np.ndarray,
    arms: np.ndarray,
    expected: np.ndarray,
    rewards: np.ndarray,
    level: float,
    overall: float,
    is_binary: bool,
    least_noise: float,
) -> None:
    """Rewards are 0 or 1, or else are in units of their deviation."""
    most = tuned.EVIDENCE_CAP if is_binary else tuned.GAUSSIAN_CAP
    for at in range(len(arms)):
        now, arm, mean, reward = first + at, arms[at], expected[at], rewards[at]
        for row, kind in np.ndindex(odds.shape):
            hazard = hazards[row, kind] / (now + 1)
            odds[row, kind] += hazard
            began[row, kind] += (now - began[row, kind]) * hazard / odds[row, kind]
        error, plays = reward - mean, noises[arm, 0] + 1
        noises[arm, 0], noises[arm, 1] = plays, noises[arm, 1] + (error**2 - noises[arm, 1]) / plays
        mean = min(max(mean, 1e-3), 1 - 1e-3) if is_binary else mean
        noise = max(mean * (1 - mean) if is_binary else noises[arm, 1], least_noise)
        tilt, length, step = 0.0, 1.0, tuned.SHIFT * math.sqrt(noise)
        for j in range(tilts.shape[1]):
            tilt, length = tilt + tilts[arm, j] * x[at, j], length + x[at, j] ** 2
        for j in range(tilts.shape[1]):
            tilts[arm, j] += tuned.TILT_RATE * (error - tilt) / length * x[at, j]
        # A poor arm must rise to the level of the others to matter.
        means = (
            max(mean + step, level),
            mean - step,
            mean + tuned.BLUR * (overall - mean),
            mean + tilt,
        )
        for kind, changed in enumerate(means):
            if is_binary:
                changed = min(max(changed, mean / 2), max(mean, 0.9))  # surer than that is no news
                evidence = math.log(changed / mean if reward > 0.5 else (1 - changed) / (1 - mean))
            else:
                evidence = (error**2 - (reward - changed) ** 2) / (2 * noise)
            ratio = math.exp(min(max(evidence, -tuned.EVIDENCE_CAP), most))
            for row in (0, 1 + arm):
                odds[row, kind] = min(odds[row, kind] * ratio, 1e100)


@kernel
def _watch_features(features: np.ndarray, x: np.ndarray, first: int) -> tuple[int, int]:
    """Page-Hinkley tests for a new unit. Return a feature, and the round in which it changed.

    They watch the logarithms of two spreads: the distance from the feature's mean, and from its
    last value. Rows in which it stands still are skipped, so a flag never alarms.

    Args:
        features: For each, its count, mean and last value; then for each spread, its mean
            logarithm, the sums of the tests for a wider and a narrower one, and when each began.
    """
    found, slack = (-1, 0), tuned.FEATURE_SLACK
    for at, j in np.ndindex(len(x), len(features)):
        value, count, mean, last = x[at, j], features[j, 0, 0], features[j, 0, 1], features[j, 0, 2]
        if value == last:
            continue
        count += 1
        features[j, 0, 1], features[j, 0, 2] = mean + (value - mean) / count, value
        for test, spread in ((1, value - mean), (2, value - last)):
            gap = log(f32(abs(spread) + 1e-30)) - features[j, test, 0]
            features[j, test, 0] += gap / count
            gap = min(max(gap, -2 * slack), 2 * slack)
            for side, sign in ((1, 1.0), (2, -1.0)):
                total = max(features[j, test, side] + sign * gap - slack, 0.0) * (
                    count > tuned.FEATURE_WARMUP
                )
                if not features[j, test, side]:
                    features[j, test, side + 2] = first + at
                features[j, test, side] = total
                if total > tuned.FEATURE_ALARM:
                    found, count = (j, int(features[j, test, side + 2])), 0
        features[j, 0, 0] = count
    return found


@dataclass
class Judge:
    """A sequential test of whether a challenger predicts unseen rounds better than the incumbent.

    Its lead is a log likelihood ratio, for Gaussian noise. It must lead on the errors as they are,
    and also once each learner's recent error on the other arms is taken off, since a movement that
    all the arms share sways no choice. The lead that it takes to win falls until a deadline, which
    a further alarm starts again unless the lead is at its least.
    """

    recent: np.ndarray
    """Learners × 2 × arms: sums of errors, and of their `_sizes`. The latest rounds count most."""
    leads: np.ndarray = field(default_factory=lambda: np.zeros(2))
    """On the errors as they are, and without what the arms share."""
    rounds: int = 0
    noise: float = 0.0
    """The recent mean of the smaller squared error, without what the arms share."""

    @classmethod
    def build(cls, arms: int) -> Self:
        return cls(np.zeros((2, 2, arms)))

    def after(self, has_won: bool) -> Self:
        """For the next trial."""
        return type(self)(self.recent[[int(has_won)] * 2] * [[[1], [1]], [[0], [1]]])

    def follow(self, new: History, errors: np.ndarray, rewards: RewardSummary) -> np.ndarray:
        """Take a row of errors for each learner, and return their sizes."""
        sizes = _sizes(errors + new.rewards, rewards)
        self.recent *= math.exp(-len(new.arms) / tuned.COMMON_ROUNDS)
        for sums, *values in zip(self.recent, errors, sizes, strict=False):
            sums += [np.bincount(new.arms, x, sums.shape[1]) for x in values]
        if len(errors) == 1:  # a challenger will start as if it had made no errors
            self.recent[1, 1] = self.recent[0, 1]
        return sizes

    def score(self, rounds: History, errors: np.ndarray, rewards: RewardSummary) -> None:
        arms, sizes = rounds.arms, self.follow(rounds, errors, rewards)
        others = self.recent.sum(axis=2, keepdims=True) - self.recent * (self.recent.shape[2] > 1)
        common = others[:, 0] / (others[:, 1] + tuned.COMMON_PRIOR)
        old, new = np.stack([errors, errors - sizes * common[:, arms]], axis=1) ** 2
        self.rounds += len(arms)
        rate = min(len(arms) / min(self.rounds, tuned.RECENT_ROUNDS), 1)
        self.noise += rate * (float(np.minimum(old, new)[1].mean()) - self.noise)
        noise = max(self.noise, tuned.LEAST_NOISE * (rewards.scale or 1.0) ** 2)
        cap = tuned.EVIDENCE_CAP if rewards.is_two_valued else tuned.GAUSSIAN_CAP
        gains = ((old - new) / (2 * noise)).clip(-cap, cap).sum(axis=1)
        self.leads = np.maximum(self.leads + gains, tuned.LEAST_LEAD)

    def renew(self) -> None:
        """The challenger has forgotten more. Its own poor predictions raise alarms, so at the
        least lead it gets no more time, or it could never lose."""
        self.leads = np.minimum(self.leads, tuned.CARRIED_LEAD)
        self.rounds = 0 if self.lead > tuned.LEAST_LEAD else self.rounds

    @property
    def lead(self) -> float:
        return min(self.leads.tolist())

    @property
    def favours_challenger(self) -> bool:
        return self.lead > tuned.LEAD_TO_ACT

    @property
    def verdict(self) -> bool | None:
        """Whether the challenger has won; None while the trial goes on."""
        left, end = max(1 - self.rounds / tuned.LONGEST_TRIAL, 0), tuned.LEAD_AT_DEADLINE
        if self.lead > end + left * (tuned.LEAD_TO_WIN - end):
            return True
        is_hopeless = self.rounds > tuned.SHORTEST_TRIAL and self.lead <= tuned.LEAST_LEAD
        return False if is_hopeless or not left else None


def _sizes(expected: np.ndarray, rewards: RewardSummary) -> np.ndarray:
    """How far a shared movement takes each: rates move in proportion, and amounts all alike."""
    if not rewards.is_two_valued:
        return np.ones(expected.shape)
    return ((expected - rewards.low) / (rewards.high - rewards.low)).clip(0, 1)
