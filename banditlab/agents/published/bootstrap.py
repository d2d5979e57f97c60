"""Bootstrapped networks, from Riquelme, Tucker and Snoek 2018 (arXiv:1802.09127), section 3.

Each of q networks has its own data set, which a round joins with probability p. A decision picks
one network at random, and plays the arm that it values most.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from pydantic import Field

from banditlab.agents.inputs import Inputs
from banditlab.agents.memory import Observations, put
from banditlab.agents.models.model import Posterior
from banditlab.agents.published.algorithm import PublishedAgent
from banditlab.agents.published.showdown import RMSNetwork, Showdown, ShowdownOptions
from banditlab.agents.state import GROWING


class BootstrapPaperOptions(ShowdownOptions):
    q: int = Field(3, ge=2, le=100)
    """The number of networks."""
    p: float = Field(0.95, gt=0, le=1)
    """The chance that a round joins a network's data."""


@dataclass
class _Algorithm(Showdown):
    networks: list[RMSNetwork]
    joined: np.ndarray = field(metadata=GROWING)
    """The memory's slots × networks."""

    @classmethod
    def start(cls, options: Any, inputs: Inputs, rng: np.random.Generator) -> tuple[Any, ...]:
        networks = [RMSNetwork.new(options, inputs, rng) for _ in range(options.q)]
        return networks, np.zeros((0, options.q), bool)

    def update(self, new: Observations, rng: np.random.Generator) -> None:
        options, slot = self.config.options, np.array([self.memory.added % self.memory.capacity])
        self.joined = put(self.joined, slot, rng.random(options.q) < options.p)
        if history := self.remember(new):
            self.networks = [
                network.trained(history[own], options, rng) if own.any() else network
                for network, own in zip(self.networks, self.joined[history.slots].T, strict=True)
            ]

    def posterior(self) -> Posterior:
        return _Members(self.networks)


@dataclass(frozen=True)
class _Members(Posterior):
    networks: list[RMSNetwork]

    def mean(self, x: np.ndarray) -> np.ndarray:
        return self._each(x).mean(axis=0)

    def std(self, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self._each(x).std(axis=0)

    def sample(self, x: np.ndarray, draws: int, rng: np.random.Generator) -> np.ndarray:
        return self._each(x)[rng.integers(len(self.networks), size=draws)]

    def _each(self, x: np.ndarray) -> np.ndarray:
        return np.array([network(x) for network in self.networks], float)


class BootstrapPaper(PublishedAgent):
    """Bootstrapped networks (Riquelme et al. 2018): each decision follows one of them."""

    options_type, algorithm = BootstrapPaperOptions, _Algorithm
