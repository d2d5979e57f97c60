"""NeuralUCB and NeuralTS, which differ only in how they use f and σ.

Zhou, Li and Gu 2020, "Neural contextual bandits with UCB-based exploration" (arXiv:1911.04462).
Zhang, Zhou, Li and Gu 2021, "Neural Thompson sampling" (arXiv:2010.00827).

These follow the papers' experiments, where the theory's constants are tuned instead: one hidden
layer, the context in a block of inputs for each arm, a diagonal Z, and stochastic gradient descent
from the current weights. The papers' rewards lie in [0, 1], so here they are mapped there by the
range seen so far.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from banditlab.agents.inputs import Inputs
from banditlab.agents.kernels import disjoint
from banditlab.agents.kernels.vector_math import f32
from banditlab.agents.knowledge import Knowledge
from banditlab.agents.memory import History, Observations
from banditlab.agents.models.likelihoods import Likelihood
from banditlab.agents.models.model import Posterior, require_finite
from banditlab.agents.policies.policy import Policy
from banditlab.agents.policies.thompson import Thompson
from banditlab.agents.policies.upper_bound import UpperBound
from banditlab.agents.published.algorithm import (
    PublishedAgent,
    PublishedNetworkOptions,
    ReplayAlgorithm,
)
from banditlab.errors import UsageError
from banditlab.options import with_defaults


class NeuralOptions(PublishedNetworkOptions):
    hidden: tuple[PositiveInt] = (100,)
    """[m], the width of the one hidden layer."""
    regularisation: PositiveFloat = 0.01
    """λ: where Z starts, and the pull of the weights towards θ₀."""
    nu: NonNegativeFloat = 0.1
    """ν, which multiplies σ. NeuralUCB's γ is ν √λ."""
    learning_rate: PositiveFloat = 0.02
    """η, the step size of gradient descent."""
    steps: PositiveInt = 600
    """J: the rounds that are replayed, one at a time, in each training."""
    period: PositiveInt = 20
    """Rounds between trainings."""
    memory: PositiveInt = 100_000
    """How many of the latest rounds are replayed."""

    @property
    def policy(self) -> Policy:
        """Play the arm with the highest U = f + ν σ."""
        return UpperBound(self.nu)


@with_defaults(nu=0.05)
class NeuralTSOptions(NeuralOptions):
    @property
    def policy(self) -> Policy:
        """Draw r̃ from N(f, ν² σ²) for each arm, and play the highest."""
        return Thompson(width=self.nu)


class _Algorithm(ReplayAlgorithm):
    def policy(self) -> Policy:
        return self.config.options.policy

    def _replayed(
        self, history: History, rng: np.random.Generator
    ) -> tuple[Any, float, Likelihood]:
        """For TrainNN, which takes J steps down Σ (f − r)² / 2 + λ ‖θ − θ₀‖² / 2: each step's
        context, arm, target and size; the share of θ − θ₀ that λ leaves; and the targets' units."""
        options, rewards, total = self.config.options, self.rewards, history.total_weight
        units = Likelihood(rewards.low, rewards.high - rewards.low or 1.0)
        drawn = history[rng.integers(len(history), size=options.steps)]
        x, arms, paid, weights = drawn.observations()
        rates = options.learning_rate * weights * len(history) / total
        kept = np.exp(-options.steps * options.learning_rate * options.regularisation / total)
        return (x, arms, units.targets(paid), rates), kept, units


@dataclass
class _Disjoint(_Algorithm):
    """Each list holds a first-layer block for every arm, after the weights that they share."""

    theta: list[np.ndarray]
    theta_0: list[np.ndarray]
    z: list[np.ndarray]
    units: Likelihood

    @classmethod
    def start(cls, options: Any, inputs: Inputs, rng: np.random.Generator) -> tuple[Any, ...]:
        (m,), features = options.hidden, inputs.features
        if inputs.outputs * features * m > 2**26:
            raise UsageError(f"arms × features × hidden may be {2**26:,} at the most")
        blocks = (
            rng.uniform(-1, 1, (inputs.outputs, features, m)) / (inputs.sized_for * features) ** 0.5
        )
        shared = rng.uniform(-1, 1, (3, m)) * [[features**-0.5 / 2], [m**-0.5], [0]]
        theta = [weights.astype(f32) for weights in (shared, *blocks)]
        return theta, theta, [np.full_like(x, options.regularisation) for x in theta], Likelihood()

    def update(self, new: Observations, rng: np.random.Generator) -> None:
        """Z ← Z + g gᵀ, on the diagonal."""
        x, own, weight = self.scaler(new.contexts)[0], 1 + new.arms[0], f32(new.weights[0])
        squares = weight * disjoint.value_and_gradient(self.theta[own], self.theta[0], x)[1] ** 2
        self.z = self.z.copy()
        self.z[0], self.z[own] = self.z[0] + squares, self.z[own] + np.outer(x * x, squares[0])
        if history := self.remember(new):
            self._train(history, rng)

    def _train(self, history: History, rng: np.random.Generator) -> None:
        steps, kept, units = self._replayed(history, rng)
        shared, blocks = self.theta[0].copy(), np.array(self.theta[1:])
        disjoint.descend(blocks, shared, *steps)
        require_finite(float(shared.sum()))
        pairs = zip([shared, *blocks], self.theta_0, strict=True)
        self.theta, self.units = [start + f32(kept) * (now - start) for now, start in pairs], units

    def posterior(self) -> Posterior:
        moments = partial(_disjoint_moments, self.theta, z=self.z)
        return _Linearised(moments, self.config.options.regularisation, self.units)


def _disjoint_moments(theta: list[np.ndarray], x: np.ndarray, z: list[np.ndarray]) -> np.ndarray:
    pairs = zip(theta[1:], z[1:], strict=True)
    found = np.array([disjoint.moments(block, theta[0], own, z[0], x) for block, own in pairs])
    return np.ascontiguousarray(found.transpose(1, 2, 0))


@dataclass
class _Own(_Algorithm):
    """With a user's network, whose output for an arm is f."""

    network: Any
    z: list[np.ndarray]
    units: Likelihood

    @classmethod
    def start(cls, options: Any, inputs: Inputs, rng: np.random.Generator) -> tuple[Any, ...]:
        from banditlab.agents.published.own_network import OwnLinearised  # it loads torch

        network = OwnLinearised(options, inputs, rng)
        z = [np.full(x.shape, options.regularisation, f32) for x in network.theta]
        return network, z, Likelihood()

    def update(self, new: Observations, rng: np.random.Generator) -> None:
        squares = self.network.squared_gradient(self.scaler(new.contexts), new.arms[0])
        self.z = [z + f32(new.weights[0]) * x for z, x in zip(self.z, squares, strict=True)]
        if history := self.remember(new):
            steps, kept, units = self._replayed(history, rng)
            self.network, self.units = self.network.descended(*steps, kept), units

    def posterior(self) -> Posterior:
        moments = partial(self.network.moments, z=self.z)
        return _Linearised(moments, self.config.options.regularisation, self.units)


@dataclass(frozen=True)
class _Linearised(Posterior):
    """N(f, σ²) for each arm, where σ² = λ gᵀ Z⁻¹ g."""

    moments: Callable[[np.ndarray], np.ndarray]
    """It gives f and gᵀ Z⁻¹ g."""
    regularisation: float
    units: Likelihood

    def gaussians(self, x: np.ndarray, width: float) -> tuple[np.ndarray, np.ndarray]:
        f, squares = self.moments(x)
        return self.units.moments(f, width**2 * self.regularisation * squares)

    def mean(self, x: np.ndarray) -> np.ndarray:
        return self.gaussians(x, 1.0)[0]

    def std(self, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self.gaussians(x, 1.0)[1]

    def sample(self, x: np.ndarray, draws: int, rng: np.random.Generator) -> np.ndarray:
        f, sigma = self.gaussians(x, 1.0)
        return f + sigma * rng.standard_normal((draws, 1, f.shape[1]))

    def draw(
        self, x: np.ndarray, decisions: int, draws: int, width: float, rng: np.random.Generator
    ) -> np.ndarray:
        f, spread = self.gaussians(x, width)
        normals = rng.standard_normal((decisions, draws, *f.shape))
        return f + spread * normals[:, :, f[:, 0].argsort().argsort()]  # whatever the rows' order


class NeuralUCB(PublishedAgent):
    """NeuralUCB (Zhou et al. 2020): an upper bound from the network's gradients."""

    options_type = NeuralOptions

    @classmethod
    def _build(cls, options: Any, inputs: Inputs, rng: np.random.Generator) -> Knowledge:
        return (_Disjoint if options.network is None else _Own).build(options, inputs, rng)


class NeuralTS(NeuralUCB):
    """NeuralTS (Zhang et al. 2021): Thompson sampling with a variance from those gradients."""

    options_type = NeuralTSOptions
