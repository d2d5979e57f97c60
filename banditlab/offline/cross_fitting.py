"""Learning from a log so that no row is scored by a model that has seen it."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from banditlab.offline.fitting import new_agent, train
from banditlab.offline.log import Log
from banditlab.offline.pairing import Pairing
from banditlab.plugins.spec import Spec

_ROWS_FOR_A_REWARD_MODEL = 50_000  # more would narrow an interval little


class Learned(NamedTuple):
    probabilities: np.ndarray
    instability: float
    """A jackknife estimate of the variance that learning adds to the policy's estimated value."""


class CrossFitting:
    def __init__(self, log: Log, folds: int, seed: int, advance: Callable[[], object]) -> None:
        self.log, self.seed, self.advance = log, seed, advance
        order = np.random.default_rng(seed).permutation(len(log))
        self.folds = np.array_split(order, min(folds, len(log)))

    def policy(self, spec: Spec, means: np.ndarray | None = None) -> Learned:
        """It fills in `means` too, if the same agent is the reward model."""
        log, probabilities = self.log, np.zeros((len(self.log), len(self.log.arm_names)))
        by_another = np.zeros(len(log))
        others = self.folds[1:] + self.folds[:1]
        for (rows, agent), other in zip(self._trained(spec, len(log)), others, strict=True):
            probabilities[rows] = agent.probabilities(rows, log._counts > 0)
            chances = agent.probabilities(other, log._counts > 0)
            by_another[other] = chances[np.arange(len(other)), log.actions[other]]
            if means is not None:
                means[rows] = agent.means(rows)
        gaps = (probabilities[np.arange(len(log)), log.actions] - by_another) / log.propensities
        errors = log.rewards - log.rewards.mean()
        if means is not None:
            errors = log.rewards - means[np.arange(len(log)), log.actions]
        instability = (len(self.folds) - 1) / 2 * np.mean((gaps * errors) ** 2) / len(log)
        return Learned(probabilities, float(instability))

    def reward_model(self, spec: Spec, means: np.ndarray) -> None:
        for rows, agent in self._trained(spec, _ROWS_FOR_A_REWARD_MODEL):
            means[rows] = agent.means(rows)

    def _trained(self, spec: Spec, most: int) -> Iterator[tuple[np.ndarray, Pairing]]:
        for index, rows in enumerate(self.folds):
            rest = np.concatenate(self.folds[index + 1 :] + self.folds[:index])[:most]
            agent = new_agent(spec, self.log, self.seed * len(self.folds) + index)
            train(agent, self.log, rest, lambda rows: None)
            yield rows, Pairing(agent, self.log)
            self.advance()
