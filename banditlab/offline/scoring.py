"""From policies' probabilities to their weights and estimates on one log."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from banditlab.offline.cross_fitting import Learned
from banditlab.offline.estimators import Estimate, Modelled, estimate
from banditlab.offline.log import Log


class Weighed(NamedTuple):
    weights: np.ndarray
    """The policy's chance of each logged action over its propensity, before any clipping."""
    estimate: Estimate


class Scorer:
    def __init__(
        self, log: Log, estimator: str, clip: float | None, means: np.ndarray | None
    ) -> None:
        self.log, self.estimator, self.clip, self.means = log, estimator, clip, means
        self.taken = np.arange(len(log)), log.actions

    def policy(self, learned: Learned) -> Weighed:
        probabilities, means = learned.probabilities, self.means
        direct = None if means is None else np.vecdot(probabilities, means)
        weights, found = self._score(probabilities[self.taken], direct)
        return Weighed(weights, replace(found, instability=learned.instability))

    def uniform(self) -> Weighed:
        played = self.log._counts > 0
        shape = len(self.log), len(played)
        return self.policy(Learned(np.broadcast_to(played / played.sum(), shape), 0.0))

    def arms(self) -> Iterator[tuple[str, Weighed]]:
        for arm in np.flatnonzero(self.log._counts):
            direct = None if self.means is None else self.means[:, arm]
            yield self.log.arm_names[arm], self._score(self.log.actions == arm, direct)

    def _score(self, chances: np.ndarray, direct: np.ndarray | None) -> Weighed:
        weights, means = chances / self.log.propensities, self.means
        model = None if means is None or direct is None else Modelled(means[self.taken], direct)
        return Weighed(
            weights, estimate(self.estimator, weights, self.log.rewards, model, self.clip)
        )
