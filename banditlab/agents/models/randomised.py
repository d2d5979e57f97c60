"""Networks that are random by other means than a posterior over weights."""

from collections.abc import Sequence

import numpy as np

from banditlab.agents.models.fused import FusedPlain
from banditlab.agents.models.network import Batch, Network, Objective
from banditlab.agents.settings import TrainingOptions
from banditlab.agents.vector_math import f32

_WEIGHTINGS = 4099  # rounds this far apart share their bootstrap weights


class Ensemble(Network):
    """The Bayesian bootstrap: each member gives each round a fixed, exponential weight."""

    is_random = True
    saved = ("members", "weightings")

    def __init__(self, members: Sequence[Network], rng: np.random.Generator) -> None:
        self.members = members
        self.weightings = rng.standard_exponential((len(members), _WEIGHTINGS), f32)

    def mean(self, inputs: np.ndarray) -> np.ndarray:
        return np.add.reduce(self._each(inputs)) / len(self.members)

    def draw_rows(self, inputs: np.ndarray, draws: int, rng: np.random.Generator) -> np.ndarray:
        return self._each(inputs)[(rng.random(draws) * len(self.members)).astype(int)]

    def train(self, batch: Batch, objective: Objective, rng: np.random.Generator) -> np.ndarray:
        weightings = self.weightings[:, batch.slots % _WEIGHTINGS]
        errors = [
            member.train(batch._replace(weights=batch.weights * weighting), objective, rng)
            for member, weighting in zip(self.members, weightings, strict=True)
        ]
        return np.mean(errors, axis=0)

    def _each(self, inputs: np.ndarray) -> np.ndarray:
        return np.array([member.mean(inputs) for member in self.members])


class FusedDropout(FusedPlain):
    """Leaving out a hidden unit zeroes its outgoing weights. A minibatch shares one such draw."""

    is_random = True

    def __init__(self, layers: list[np.ndarray], options: TrainingOptions, chance: float) -> None:
        super().__init__(layers, options)
        self.chance = chance

    def draw_rows(self, inputs: np.ndarray, draws: int, rng: np.random.Generator) -> np.ndarray:
        first, *later = (self.mu[span].reshape(width + 1, -1) for span, width in self.spans)
        units = (inputs @ first[:-1] + first[-1])[None].repeat(draws, axis=0)
        for layer in later:
            kept = np.maximum(units, 0) * self._kept((draws, 1, len(layer) - 1), rng)
            units = kept.reshape(-1, len(layer) - 1) @ layer[:-1] + layer[-1]
            units = units.reshape(draws, len(inputs), -1)
        return units

    def _backpropagate(self, batch: Batch, rng: np.random.Generator) -> np.ndarray:
        factors = np.ones_like(self.mu)
        for span, width in self.spans[1:]:
            factors[span].reshape(width + 1, -1)[:-1] = self._kept((width, 1), rng)
        errors = self._gradient_at(self.mu * factors, batch)
        self.mu_gradient *= factors
        return errors

    def _kept(self, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
        return (rng.random(shape, f32) >= self.chance) * f32(1 / (1 - self.chance))
