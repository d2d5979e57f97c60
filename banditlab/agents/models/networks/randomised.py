"""Networks that are random by other means than a posterior over weights."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from banditlab.agents.kernels.vector_math import f32
from banditlab.agents.models.networks.fused import FusedNetwork
from banditlab.agents.models.networks.network import (
    Batch,
    Network,
    NetworkState,
    Objective,
    copy_with,
)
from banditlab.agents.models.networks.weights import PointWeights

_WEIGHTINGS = 4099  # rounds this far apart share their bootstrap weights


@dataclass
class EnsembleState:
    members: list[NetworkState]
    weightings: np.ndarray


class Ensemble(Network):
    """The Bayesian bootstrap: each member gives each round a fixed, exponential weight."""

    is_random = True

    def __init__(self, members: Sequence[Network], rng: np.random.Generator) -> None:
        self.members = members
        self.weightings = rng.standard_exponential((len(members), _WEIGHTINGS), f32)

    @property
    def state(self) -> EnsembleState:
        return EnsembleState([member.state for member in self.members], self.weightings)

    @state.setter
    def state(self, state: EnsembleState) -> None:
        self.weightings = state.weightings
        for member, own in zip(self.members, state.members, strict=True):
            member.state = own

    @property
    def tensors(self) -> dict[str, np.ndarray]:
        own = enumerate(member.tensors for member in self.members)
        return {f"{index}/{name}": x for index, tensors in own for name, x in tensors.items()}

    def start_from(self, tensors: dict[str, np.ndarray]) -> None:
        for index, member in enumerate(self.members):
            member.start_from({name: tensors[f"{index}/{name}"] for name in member.tensors})

    def deviations(self, inputs: np.ndarray, mean: np.ndarray) -> np.ndarray:
        return (self._each(inputs) - mean) / np.sqrt(len(self.members))

    def mean(self, inputs: np.ndarray) -> np.ndarray:
        return np.add.reduce(self._each(inputs)) / len(self.members)

    def sample(self, inputs: np.ndarray, draws: int, rng: np.random.Generator) -> np.ndarray:
        return self._each(inputs)[(rng.random(draws) * len(self.members)).astype(int)]

    def train(self, batch: Batch, objective: Objective, rng: np.random.Generator) -> np.ndarray:
        weightings = self.weightings[:, batch.slots % _WEIGHTINGS]
        errors = [
            member.train(batch._replace(weights=batch.weights * weighting), objective, rng)
            for member, weighting in zip(self.members, weightings, strict=True)
        ]
        return np.mean(errors, axis=0)

    def frozen(self) -> Network:
        return copy_with(self, members=[member.frozen() for member in self.members])

    def _each(self, inputs: np.ndarray) -> np.ndarray:
        return np.array([member.mean(inputs) for member in self.members])


class FusedDropout(FusedNetwork):
    """Leaving out a hidden unit zeroes its outgoing weights. A minibatch shares one such draw."""

    def __init__(self, weights: PointWeights, chance: float) -> None:
        super().__init__(weights)
        self.chance, self.is_random = chance, True

    def sample(self, inputs: np.ndarray, draws: int, rng: np.random.Generator) -> np.ndarray:
        first, *later = self.weights.layers.matrices(self.weights.mu)
        units = (inputs @ first[:-1] + first[-1])[None].repeat(draws, axis=0)
        for layer in later:
            kept = np.maximum(units, 0) * self._kept((draws, 1, len(layer) - 1), rng)
            units = kept.reshape(-1, len(layer) - 1) @ layer[:-1] + layer[-1]
            units = units.reshape(draws, len(inputs), -1)
        return units

    def train(self, batch: Batch, objective: Objective, rng: np.random.Generator) -> np.ndarray:
        factors = np.ones_like(self.weights.mu)
        for layer in self.weights.layers.matrices(factors)[1:]:
            layer[:-1] = self._kept((len(layer) - 1, 1), rng)
        errors = self.fill_gradient(self.weights.mu * factors, batch, objective.likelihood)
        self.gradient *= factors
        self.weights.step(self.gradient, objective)
        return errors

    def _kept(self, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
        return (rng.random(shape, f32) >= self.chance) * f32(1 / (1 - self.chance))
