"""From policies' probabilities to their estimates on some of a log's rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from banditlab.offline.estimators import Estimate, Modelled, as_logged, estimate
from banditlab.offline.logged import Logged
from banditlab.offline.samples import Sample


class Played(NamedTuple):
    """A policy on a log."""

    probabilities: np.ndarray
    """Rows × arms."""
    instability: float = 0.0
    """A jackknife estimate of the variance that learning adds to the policy's estimated value."""
    is_scored: np.ndarray | None = None
    """For each row, unless all are."""


@dataclass(frozen=True)
class Arm:
    """The policy that plays one arm where it is available, and elsewhere as the log did."""

    index: int


LOGGED, UNIFORM = "logged", "uniform"
Choice = Played | Arm | str


class Weighed(NamedTuple):
    weights: np.ndarray
    """The policy's chance of each logged action over its propensity, before any clipping."""
    estimate: Estimate


@dataclass(frozen=True)
class Scorer:
    log: Logged
    estimator: str
    clip: float | None
    means: np.ndarray | None
    """Rows × arms, by the reward model."""
    units: np.ndarray | None

    def sample(self, rows: np.ndarray | None = None) -> Sample:
        rows = np.arange(len(self.log)) if rows is None else rows
        return Sample.of(rows, self.log.weights, self.units)

    def scored(self, sample: Sample, *choices: Choice) -> Sample:
        """Without the rows that one of these is not scored on."""
        for choice in choices:
            if isinstance(choice, Played) and choice.is_scored is not None:
                sample = self.sample(sample.rows[choice.is_scored[sample.rows]])
        return sample

    def __call__(self, choice: Choice, sample: Sample) -> Weighed:
        log, rows = self.log, sample.rows
        rewards = log.rewards[rows]
        if choice is LOGGED:
            return Weighed(np.ones(len(rows)), as_logged(sample, rewards))
        if isinstance(choice, Arm):
            is_open = log.allowed[rows, choice.index]
            is_taken = log.actions[rows] == choice.index
            weights = np.where(is_open, is_taken / log.propensities[rows], 1.0)
            model = None
            if self.means is not None:
                taken = self._taken[rows]
                model = Modelled(taken, np.where(is_open, self.means[rows, choice.index], taken))
            return Weighed(
                weights, estimate(self.estimator, sample, weights, rewards, model, self.clip)
            )
        played = choice if isinstance(choice, Played) else self._uniform
        weights = played.probabilities[rows, log.actions[rows]] / log.propensities[rows]
        model = None
        if self.means is not None:
            direct = [np.vecdot(played.probabilities[at], self.means[at]) for at in _chunks(rows)]
            model = Modelled(self._taken[rows], np.concatenate(direct))
        found = estimate(self.estimator, sample, weights, rewards, model, self.clip)
        return Weighed(
            weights, replace(found, instability=played.instability * len(log) / len(rows))
        )

    @cached_property
    def _taken(self) -> np.ndarray:
        assert self.means is not None
        return self.means[np.arange(len(self.log)), self.log.actions]

    @cached_property
    def _uniform(self) -> Played:
        """Over each row's available arms, or else over those that the log played."""
        arms = self.log.playable[:1] if self.log.available is None else self.log.available
        return Played(np.broadcast_to(arms / arms.sum(1, keepdims=True), self.log.allowed.shape))


def _chunks(rows: np.ndarray) -> list[np.ndarray]:
    return np.array_split(rows, 1 + len(rows) // 10_000)
