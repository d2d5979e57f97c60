"""Agents whose value network is a PonderNet."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pydantic import Field, PositiveFloat

from banditlab.agents import parts
from banditlab.agents.composed import ComposedAgent
from banditlab.agents.inputs import Inputs
from banditlab.agents.models.networks.config import NetworkConfig, PonderConfig
from banditlab.agents.models.networks.pondering import STEP_COUNT, Halting
from banditlab.agents.models.networks.posteriors import Point
from banditlab.agents.parts import Parts
from banditlab.agents.policies.epsilon_greedy import EpsilonGreedy
from banditlab.agents.settings import PonderOptions, PosteriorOptions
from banditlab.options import with_defaults


class _PonderAgent(ComposedAgent):
    _last_steps = 0.0
    _has_halting_logit = True

    def diagnostics(self) -> dict[str, float]:
        """The steps behind the latest action; 0 if it was played without asking the network."""
        return {"ponder_steps": self._last_steps}

    def act(self, context: Any, mask: Any = None) -> int:
        with self._counting_steps():
            return super().act(context, mask)

    def rank(self, context: Any, k: int, mask: Any = None) -> list[int]:
        with self._counting_steps():
            return super().rank(context, k, mask)

    @contextmanager
    def _counting_steps(self) -> Iterator[None]:
        STEP_COUNT.steps = STEP_COUNT.rows = 0
        yield
        self._last_steps = STEP_COUNT.steps / max(STEP_COUNT.rows, 1)


def _network(options: PonderOptions, posterior: Point, inputs: Inputs) -> NetworkConfig:
    halting = Halting(
        max_steps=options.max_steps,
        lambda_p=options.lambda_p,
        beta=options.beta,
        threshold=options.threshold,
        is_on=options.halting,
        every_step=options.every_step,
    )
    compiled = PonderConfig(hidden=(options.units,) * 2, posterior=posterior, halting=halting)
    if options.needs_torch:
        return parts.in_torch(compiled, options, inputs, halting=halting, step=options.step)
    return compiled


@with_defaults(forced_exploration=0.0)  # an option that both bases have is taken from the first
class PonderThompsonOptions(PonderOptions, PosteriorOptions):
    anchor: PositiveFloat = 0.3
    """Strength of the Gaussian prior on each weight, as in bbb-thompson."""


class PonderThompson(_PonderAgent):
    """Thompson sampling from a Bayesian PonderNet."""

    options_type = PonderThompsonOptions

    @staticmethod
    def _parts(options: PonderThompsonOptions, inputs: Inputs) -> Parts:
        network = _network(options, parts.curvature(options), inputs)
        return parts.with_network(options, inputs, network, parts.thompson(options))


@with_defaults(forced_exploration=0.0)
class PonderGreedyOptions(PonderOptions):
    epsilon: float = Field(0.05, ge=0, le=1)
    """Chance of playing a random arm."""


class PonderGreedy(_PonderAgent):
    """ε-greedy on a PonderNet with point weights."""

    options_type = PonderGreedyOptions

    @staticmethod
    def _parts(options: PonderGreedyOptions, inputs: Inputs) -> Parts:
        network = _network(options, parts.point(options), inputs)
        return parts.with_network(options, inputs, network, EpsilonGreedy(options.epsilon))
