"""What a model asks of a network, whichever engine runs it."""

import copy
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from banditlab.agents import tuned
from banditlab.agents.models.likelihoods import Likelihood


class Batch(NamedTuple):
    inputs: np.ndarray
    outputs: np.ndarray
    """Which output each row's target is for."""
    targets: np.ndarray
    weights: np.ndarray
    """Each row's share of the mean loss."""
    slots: np.ndarray
    """A number for each row that stays with its round."""


class Objective(NamedTuple):
    """A step lowers the negative ELBO, multiplied by `variance / rounds` to keep its size steady:

        Σ weight · loss  +  variance / rounds · KL

    `variance` divides the likelihood's loss, as a Gaussian's does. Point weights have the anchored
    prior's penalty in place of the last term, from which `variance` cancels.
    """

    likelihood: Likelihood
    variance: float
    rounds: float


@dataclass
class NetworkState:
    """In torch's terms, for both engines."""

    tensors: dict[str, np.ndarray]
    """As in the module's `state_dict`."""
    anchors: dict[str, np.ndarray]
    """Each point weight's starting value, by the parameter's position."""
    adam: dict[str, dict[str, np.ndarray]]
    """`step`, `exp_avg` and `exp_avg_sq`, by position: the means in order, then each ρ."""


class Network(ABC):
    """Inputs are float32, rows × features."""

    is_random = False
    state: Any
    hidden_width = 0
    """Of what `hidden` gives; 0 if it cannot."""

    @property
    def noise(self) -> float:
        """The noise variance that its weights' σ was set for; 0 unless that is by curvature."""
        return 0.0

    @abstractmethod
    def start_from(self, tensors: dict[str, np.ndarray]) -> None:
        """Take the weights' means from the `tensors` of a network with the same layers."""

    @property
    def tensors(self) -> dict[str, np.ndarray]:
        return self.state.tensors

    @abstractmethod
    def mean(self, inputs: np.ndarray) -> np.ndarray:
        """Rows × outputs, with each weight at its mean."""

    def hidden(self, inputs: np.ndarray) -> np.ndarray:
        """What a user's network gives its last linear layer."""
        raise NotImplementedError

    def sample(self, inputs: np.ndarray, draws: int, rng: np.random.Generator) -> np.ndarray:
        """Draws × rows × outputs. The rows of a draw share their weights."""
        return np.tile(self.mean(inputs), (draws, 1, 1))

    def deviations(self, inputs: np.ndarray, mean: np.ndarray) -> np.ndarray:
        """A few × rows × outputs, whose squares sum to an estimate of the outputs' variance."""
        if not self.is_random:
            return np.zeros((0, *mean.shape))
        draws = self.sample(inputs, tuned.NETWORK_DRAWS, np.random.default_rng(0))
        return (draws - mean) / np.sqrt(len(draws))

    def std(self, inputs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        if not self.is_random:
            return np.zeros((len(inputs), 1))
        own_stream = np.random.default_rng(rng.integers(2**63))
        return self.sample(inputs, 64, own_stream).std(axis=0, ddof=1)

    def draw(
        self, inputs: np.ndarray, decisions: int, draws: int, rng: np.random.Generator
    ) -> np.ndarray:
        """Decisions × draws × rows × outputs."""
        values = self.sample(inputs, decisions * draws, rng)
        return values.reshape(decisions, draws, len(inputs), -1)

    def moments(self, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and deviation of `draw`'s values, roughly, by the quickest way."""
        return self.mean(inputs), self.std(inputs, np.random.default_rng(0))

    @abstractmethod
    def train(self, batch: Batch, objective: Objective, rng: np.random.Generator) -> np.ndarray:
        """Take one Adam step, and return each row's error before it: the slope of its loss."""

    @abstractmethod
    def frozen(self) -> "Network":
        """A copy that is only for reading, by any number of threads."""


def copy_with(part: Any, **attributes: Any) -> Any:
    twin = copy.copy(part)
    vars(twin).update(attributes)
    return twin
