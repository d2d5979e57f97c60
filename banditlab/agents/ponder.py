"""Agents whose value network is a PonderNet."""

from abc import abstractmethod

import numpy as np
from pydantic import Field

from banditlab.agents.composed import ComposedAgent, Parts
from banditlab.agents.exploration import EpsilonGreedy, Thompson
from banditlab.agents.models.build import build_linear_path
from banditlab.agents.models.network import starting_layers
from banditlab.agents.models.pondering import BayesPondering, Pondering
from banditlab.agents.models.values import SummedValues
from banditlab.agents.settings import PonderOptions, PosteriorOptions
from banditlab.options import with_defaults


class _PonderAgent(ComposedAgent):
    saved = (*ComposedAgent.saved, "_last_steps")
    _network_type: type[Pondering]
    _last_steps = 0

    def diagnostics(self) -> dict[str, float]:
        """The steps behind the latest action; 0 if it was played without asking the network."""
        return {"ponder_steps": self._last_steps}

    @abstractmethod
    def _around(self, network: Pondering, width: int, arms: int) -> Parts: ...

    def _parts(self, width: int, arms: int, rng: np.random.Generator) -> Parts:
        units = self.options.units
        layers = starting_layers([width, units, units, arms + 1], rng)
        self._network = self._network_type(layers, self.options)
        return self._around(self._network, width, arms)

    def _choose(self, row: np.ndarray, allowed: np.ndarray | None) -> int:
        self._network.steps_taken = 0
        arm = super()._choose(row, allowed)
        self._last_steps = self._network.steps_taken
        return arm


class PonderThompsonOptions(PonderOptions, PosteriorOptions):
    pass


class PonderThompson(_PonderAgent):
    """Thompson sampling from a Bayesian PonderNet with a Bayesian linear path."""

    options_type = PonderThompsonOptions
    _network_type = BayesPondering

    def _around(self, network: Pondering, width: int, arms: int) -> Parts:
        options = self.options
        linear = build_linear_path(width, arms, options)
        model = SummedValues(
            arms, linear, network, width=options.width, temperature=options.temperature
        )
        return model, Thompson(options.draws, options.combine)


@with_defaults(revisit=0.0)
class PonderGreedyOptions(PonderOptions):
    epsilon: float = Field(0.05, ge=0, le=1)
    """Chance of playing a random arm."""


class PonderGreedy(_PonderAgent):
    """ε-greedy on a PonderNet with point weights."""

    options_type = PonderGreedyOptions
    _network_type = Pondering

    def _around(self, network: Pondering, width: int, arms: int) -> Parts:
        model = SummedValues(arms, build_linear_path(width, arms, self.options), network)
        return model, EpsilonGreedy(self.options.epsilon)
