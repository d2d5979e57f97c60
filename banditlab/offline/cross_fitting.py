"""Learning from a log so that no row is scored by a model that has seen it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from banditlab.offline.folds import Fold
from banditlab.offline.logged import Logged
from banditlab.offline.pairing import Pairing
from banditlab.offline.samples import Sample
from banditlab.offline.scoring import Played
from banditlab.offline.training import new_agent, train
from banditlab.plugins.spec import Spec

_ROWS_FOR_A_REWARD_MODEL = 20_000  # more would narrow an interval little


@dataclass(frozen=True)
class CrossFitting:
    log: Logged
    folds: list[Fold]
    sample: Sample
    seed: int
    advance: Callable[[], object]

    def policy(self, spec: Spec, means: np.ndarray | None = None) -> Played:
        """It fills in `means` too, if the same agent is the reward model."""
        log, probabilities = self.log, np.zeros(self.log.allowed.shape)
        by_another, is_scored = np.zeros(len(log)), np.zeros(len(log), bool)
        is_scored[np.concatenate([fold.scored for fold in self.folds])] = True
        others = self.folds[1:] + self.folds[:1]
        for (rows, agent), (_, other) in zip(self._trained(spec, len(log)), others, strict=True):
            probabilities[rows] = agent.probabilities(rows, log.playable)
            if is_scored.all():
                chances = agent.probabilities(other, log.playable)
                by_another[other] = chances[np.arange(len(other)), log.actions[other]]
            if means is not None:
                means[rows] = agent.means(rows)
        if not is_scored.all():  # no two folds then train on each other
            return Played(probabilities, 0.0, is_scored)
        gaps = (probabilities[np.arange(len(log)), log.actions] - by_another) / log.propensities
        errors = log.rewards - log.rewards.mean()
        if means is not None:
            errors = log.rewards - means[np.arange(len(log)), log.actions]
        variance = self.sample.variance((gaps * errors)[self.sample.rows])
        return Played(probabilities, (len(self.folds) - 1) / 2 * variance)

    def reward_model(self, spec: Spec, means: np.ndarray) -> None:
        for rows, agent in self._trained(spec, _ROWS_FOR_A_REWARD_MODEL):
            means[rows] = agent.means(rows)

    def _trained(self, spec: Spec, most: int) -> Iterator[tuple[np.ndarray, Pairing]]:
        """Each learns its rows in the order in which `fit` would."""
        order, rng = self.log.in_order, np.random.default_rng(self.seed)
        for index, fold in enumerate(self.folds):
            rows = order[fold.learned[order]]
            rows = rows[np.sort(rng.permutation(len(rows))[:most])]
            agent = new_agent(spec, self.log, self.seed * len(self.folds) + index)
            train(agent, self.log, rows, lambda rows: None)
            yield fold.scored, Pairing(agent, self.log)
            self.advance()
