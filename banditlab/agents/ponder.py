"""Agents whose value network is a PonderNet."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from pydantic import Field

from banditlab.agents import parts
from banditlab.agents.composed import ComposedAgent, Parts
from banditlab.agents.exploration.epsilon_greedy import EpsilonGreedy
from banditlab.agents.inputs import Inputs
from banditlab.agents.models.networks.config import PonderConfig
from banditlab.agents.models.networks.pondering import Halting
from banditlab.agents.models.networks.posteriors import Point
from banditlab.agents.settings import PonderOptions, PosteriorOptions
from banditlab.options import with_defaults


class _PonderAgent(ComposedAgent):
    _model: Any
    _last_steps = 0.0
    _spare_outputs = 1  # the halting logit

    def diagnostics(self) -> dict[str, float]:
        """The steps behind the latest action; 0 if it was played without asking the network."""
        return {"ponder_steps": self._last_steps}

    def _choose(self, row: Any, allowed: np.ndarray | None) -> int:
        with self._counting_steps():
            return super()._choose(row, allowed)

    def _rank(self, row: Any, k: int, allowed: np.ndarray) -> list[int]:
        with self._counting_steps():
            return super()._rank(row, k, allowed)

    @contextmanager
    def _counting_steps(self) -> Iterator[None]:
        network = self._model.network
        network.steps_taken = network.passes = 0
        yield
        self._last_steps = network.steps_taken / max(network.passes, 1)


def _network(options: PonderOptions, posterior: Point) -> PonderConfig:
    halting = Halting(
        max_steps=options.max_steps,
        lambda_p=options.lambda_p,
        beta=options.beta,
        threshold=options.threshold,
        is_on=options.halting,
        every_step=options.every_step,
    )
    return PonderConfig(hidden=(options.units, options.units), posterior=posterior, halting=halting)


class PonderThompsonOptions(PonderOptions, PosteriorOptions):
    pass


class PonderThompson(_PonderAgent):
    """Thompson sampling from a Bayesian PonderNet, gated with a wide path."""

    options_type = PonderThompsonOptions

    @staticmethod
    def _parts(options: PonderThompsonOptions, inputs: Inputs) -> Parts:
        network = _network(options, parts.mean_field(options))
        model = parts.value_model(options, network, inputs, options.width, options.temperature)
        return Parts(model, parts.network_learner(options, inputs), parts.thompson(options))


@with_defaults(revisit=0.0)
class PonderGreedyOptions(PonderOptions):
    epsilon: float = Field(0.05, ge=0, le=1)
    """Chance of playing a random arm."""


class PonderGreedy(_PonderAgent):
    """ε-greedy on a PonderNet with point weights."""

    options_type = PonderGreedyOptions

    @staticmethod
    def _parts(options: PonderGreedyOptions, inputs: Inputs) -> Parts:
        model = parts.value_model(options, _network(options, parts.point(options)), inputs)
        return Parts(model, parts.network_learner(options, inputs), EpsilonGreedy(options.epsilon))
