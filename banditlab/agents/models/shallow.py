"""A value model that is one Bayesian layer over the wide path's inputs."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from banditlab.agents.kernels.linear import deviations, scatter
from banditlab.agents.models.evidence import EvidenceLayer, Fitting, LayerState
from banditlab.agents.models.likelihoods.gaussian import Gaussian
from banditlab.agents.models.likelihoods.likelihood import Likelihood
from banditlab.agents.models.likelihoods.registry import LIKELIHOODS, choose_likelihood, name_of
from banditlab.agents.models.values import History, ValueModel
from banditlab.agents.models.wide import WideConfig, WideInputs, WideState

_SAMPLE_ROWS = 3000  # place the radial units, and size the blocks
_ROUNDS_FOR_A_WAIT, _LONGEST_WAIT = 200, 128
_CURIOSITY, _CURIOUS_AFTER = 4.0, 2000
_FEW_ROUNDS = 4096  # until then the prior is still moving, so refits are more frequent and thorough


@dataclass(frozen=True)
class ShallowConfig:
    wide: WideConfig
    likelihood: str
    prior_count: float
    posterior_scale: float = 1.0
    """Multiplies the deviation of Thompson sampling's draws."""

    def build(self, features: int, arms: int, rng: np.random.Generator) -> "ShallowValues":
        return ShallowValues(self, features, arms)

    def size(self, features: int, arms: int) -> int:
        return arms * sum(block.size for block in self.wide.blocks(features)) ** 2


@dataclass
class ShallowState:
    rounds_at_refit: int
    """0 before the first."""
    likelihood: str
    frame: dict[str, float]
    """The likelihood's fields."""
    inputs: WideState
    layer: LayerState


class ShallowValues(ValueModel):
    """It works in outputs, which the likelihood turns into rewards."""

    notes = 3

    def __init__(self, config: ShallowConfig, features: int, arms: int) -> None:
        self.config, self.arms = config, arms
        self.inputs = WideInputs(config.wide, features)
        self.layer = EvidenceLayer(self.inputs.blocks, arms, config.prior_count)
        self.likelihood: Likelihood = Gaussian()
        self.rounds_at_refit = 0

    @property
    def state(self) -> Any:
        name, frame = name_of(self.likelihood), vars(self.likelihood)
        return ShallowState(self.rounds_at_refit, name, frame, self.inputs.state, self.layer.state)

    @state.setter
    def state(self, state: Any) -> None:
        self.likelihood = LIKELIHOODS[state.likelihood](**state.frame)
        self.inputs.state, self.layer.state = state.inputs, state.layer
        self.rounds_at_refit = state.rounds_at_refit

    def mean(self, features: np.ndarray) -> np.ndarray:
        likelihood = self.likelihood
        return likelihood.origin + likelihood.unit * likelihood.moments(*self._moments(features))[0]

    def std(self, features: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self.likelihood.unit * self.likelihood.moments(*self._moments(features))[1]

    def sample(self, features: np.ndarray, draws: int, rng: np.random.Generator) -> np.ndarray:
        outputs = self._sample_outputs(features, draws, 1.0, rng)
        return self.likelihood.origin + self.likelihood.unit * self.likelihood.link(outputs)

    def draw(
        self, features: np.ndarray, decisions: int, draws: int, rng: np.random.Generator
    ) -> np.ndarray:
        normals = rng.standard_normal((decisions, draws, len(features), self.arms))
        return scatter(self._moments(features), *self._widening, normals)

    def draw_together(
        self, features: np.ndarray, decisions: int, draws: int, rng: np.random.Generator
    ) -> np.ndarray:
        outputs = self._sample_outputs(
            features, decisions * draws, self.config.posterior_scale, rng
        )
        return outputs.reshape(decisions, draws, len(features), self.arms)

    def gaussians(
        self, features: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray] | None:
        mean, variance = self._moments(features)
        return mean, deviations(variance, *self._widening)

    def observe(self, features: np.ndarray, arms: np.ndarray, rewards: np.ndarray) -> ArrayLike:
        targets = self.likelihood.targets(rewards)
        _, *sites = self.layer.observe(self.inputs(features), arms, targets, self.likelihood)
        return np.array([np.zeros(len(arms)), *sites]).T

    def patience(self, rounds: int) -> int:
        """A wait so short beside its experience costs no regret, and saves most of the time."""
        return min(rounds // _ROUNDS_FOR_A_WAIT, _LONGEST_WAIT)

    def rescale(self, origin: float, unit: float) -> None:
        if not self.rounds_at_refit:
            self.likelihood = Gaussian(origin, unit)

    def refit_gap(self, rounds: int) -> int:
        return max(int(rounds * (0.35 if rounds < _FEW_ROUNDS else 0.8)), self.arms // 2)

    def refit(self, history: History, rng: np.random.Generator) -> None:
        if not history.summary.deviation:
            return
        wanted = choose_likelihood(self.config.likelihood, history.summary)
        restarts = not (self.rounds_at_refit and self.likelihood.is_near(wanted))
        if restarts:
            self.likelihood = wanted
        self.rounds_at_refit = len(history)
        sample = history.features(rng.permutation(len(history))[:_SAMPLE_ROWS])
        self._refit_layers(history, sample, restarts, rng)

    def _refit_layers(
        self, history: History, sample: np.ndarray, restarts: bool, rng: np.random.Generator
    ) -> None:
        self.inputs.fit(sample, rng)
        self._refit_layer(self.layer, self.inputs, history.notes[:, 1:3], history, sample, restarts)

    def _refit_layer(
        self,
        layer: EvidenceLayer,
        inputs: Any,
        sites: np.ndarray,
        history: History,
        sample: np.ndarray,
        restarts: bool,
    ) -> None:
        rounds = Fitting(
            inputs=lambda rows: inputs(history.features(rows)),
            targets=self.likelihood.targets(history.rewards),
            sites=sites,
            by_arm=history.by_arm(self.arms),
        )
        sweeps = 2 if len(history) < _FEW_ROUNDS // 4 else 1
        if restarts:
            layer.restart(rounds, self.likelihood)
            sweeps = 3
        layer.refit(rounds, self.likelihood, inputs(sample[:500]), sweeps)

    @property
    def _widening(self) -> tuple[float, np.ndarray, float]:
        """The longer a run has lasted, the more it stands to lose in a kind of context where an
        arm is still untried, so there the draws widen. Leverage tells that only under noise."""
        age = (
            math.log1p(self.rounds_at_refit / _CURIOUS_AFTER) if self.likelihood.has_noise else 0.0
        )
        return self.config.posterior_scale, self.layer.state.noise, _CURIOSITY * age

    def _moments(self, features: np.ndarray) -> np.ndarray:
        """The outputs' mean and variance: 2 × rows × arms."""
        return self.layer.state.regression.moments(self.inputs(features))

    def _sample_outputs(
        self, features: np.ndarray, draws: int, scale: float, rng: np.random.Generator
    ) -> np.ndarray:
        """`scale` multiplies the last layers' deviation."""
        mean, _, strays = self.layer.state.regression.sample(self.inputs(features), draws, rng)
        return mean + scale * strays
