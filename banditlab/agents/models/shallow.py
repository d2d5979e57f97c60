"""A model that is one Bayesian layer over the wide path's inputs."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from banditlab.agents.features.wide import WideConfig, WideInputs
from banditlab.agents.kernels.linear import scatter
from banditlab.agents.memory import History
from banditlab.agents.models.layer import Layer, LayerConfig
from banditlab.agents.models.likelihoods import Likelihood, likelihood_for
from banditlab.agents.models.model import Model, Posterior

_SAMPLE_ROWS = 3000  # place the radial units


@dataclass(frozen=True)
class ShallowConfig:
    wide: WideConfig
    likelihood: str
    noise_pseudocount: float

    def build(self, features: int, arms: int, rng: np.random.Generator) -> "Shallow":
        layer = LayerConfig(self.wide.blocks, self.noise_pseudocount).build(arms)
        return Shallow(self, 0, Likelihood(), self.wide.build(), layer)

    def size(self, features: int, arms: int) -> int:
        return arms * sum(block.size for block in self.wide.blocks) ** 2


@dataclass(frozen=True)
class Shallow(Model):
    """It works in outputs, which the likelihood turns into rewards."""

    config: ShallowConfig
    rounds_at_refit: int
    """0 until two rewards have differed."""
    likelihood: Likelihood
    inputs: WideInputs
    layer: Layer

    def update(
        self, history: History, count: int, rng: np.random.Generator
    ) -> tuple[Self, np.ndarray]:
        if not self.rounds_at_refit:
            return self, np.full(count, self.likelihood.location)
        new = history[-count:]
        layer, moments = self.layer.update(self.inputs(new.contexts), new, self.likelihood)
        return replace(self, layer=layer), self.likelihood.expected(*moments)

    def refit(self, history: History, rng: np.random.Generator) -> Self:
        likelihood = likelihood_for(self.config.likelihood, history.summary)
        if not history.summary.scale:
            return replace(self, likelihood=likelihood)
        if self.rounds_at_refit and self.likelihood.is_near(likelihood):
            likelihood = self.likelihood
        sample = history[rng.permutation(len(history))[:_SAMPLE_ROWS]].contexts
        inputs = self.inputs.fitted(sample, rng)
        layer = self.layer.refit(inputs, history, likelihood, likelihood is not self.likelihood)
        return type(self)(self.config, len(history), likelihood, inputs, layer)

    def posterior(self) -> "ShallowPosterior":
        return ShallowPosterior(self)


class ShallowPosterior(Posterior):
    def __init__(self, wide: Shallow) -> None:
        self.likelihood, self.inputs = wide.likelihood, wide.inputs
        self.regression, self.noise = wide.layer.regression, wide.layer.noise
        self.is_bounded = not wide.likelihood.has_noise

    def mean(self, x: np.ndarray) -> np.ndarray:
        return self.likelihood.moments(*self._moments(x))[0]

    def std(self, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self.likelihood.moments(*self._moments(x))[1]

    def sample(self, x: np.ndarray, draws: int, rng: np.random.Generator) -> np.ndarray:
        return self.likelihood.rewards(self._outputs(x, draws, 1.0, rng))

    def draw(
        self, x: np.ndarray, decisions: int, draws: int, width: float, rng: np.random.Generator
    ) -> np.ndarray:
        shape = decisions, draws, len(x), len(self.noise)
        if len(x) > 1:
            return self._outputs(x, decisions * draws, width, rng).reshape(shape)
        return scatter(*self.gaussians(x, width), rng.standard_normal(shape))

    def gaussians(self, x: np.ndarray, width: float) -> tuple[np.ndarray, np.ndarray]:
        moments = self._moments(x)
        return moments[0], width * np.sqrt(moments[1])

    def _moments(self, x: np.ndarray) -> np.ndarray:
        """The outputs' mean and variance: 2 × rows × arms."""
        return self.regression.moments(self.inputs(x))

    def _outputs(
        self, x: np.ndarray, draws: int, width: float, rng: np.random.Generator
    ) -> np.ndarray:
        mean, _, departures = self.regression.sample(self.inputs(x), draws, rng)
        return mean + width * departures
