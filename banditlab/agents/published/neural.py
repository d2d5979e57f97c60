"""NeuralUCB and NeuralTS, which differ only in how they use f and σ.

Zhou, Li and Gu 2020, "Neural contextual bandits with UCB-based exploration" (arXiv:1911.04462).
Zhang, Zhou, Li and Gu 2021, "Neural Thompson sampling" (arXiv:2010.00827).

These follow the papers' experiments, where the theory's constants are tuned instead: one hidden
layer, the context in a block of inputs for each arm, a diagonal Z, and stochastic gradient descent
from the current weights. The papers' rewards lie in [0, 1], so here they are mapped there by the
range seen so far.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from banditlab.agents.inputs import Inputs
from banditlab.agents.kernels import disjoint
from banditlab.agents.kernels.vector_math import f32
from banditlab.agents.memory import History, Observations
from banditlab.agents.models.likelihoods import Likelihood
from banditlab.agents.models.model import Posterior, require_finite
from banditlab.agents.policies.policy import Policy
from banditlab.agents.policies.thompson import Thompson
from banditlab.agents.policies.upper_bound import UpperBound
from banditlab.agents.published.algorithm import PublishedAgent, ReplayAlgorithm
from banditlab.errors import UsageError
from banditlab.options import Options, with_defaults


class NeuralOptions(Options):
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


@dataclass
class _Algorithm(ReplayAlgorithm):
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
        """TrainNN: J steps down Σ (f − r)² / 2 + λ ‖θ − θ₀‖² / 2."""
        options, rewards, total = self.config.options, self.rewards, history.total_weight
        units = Likelihood(rewards.low, rewards.high - rewards.low or 1.0)
        shared, blocks = self.theta[0].copy(), np.array(self.theta[1:])
        x, arms, paid, weights = history[
            rng.integers(len(history), size=options.steps)
        ].observations()
        rates = options.learning_rate * weights * len(history) / total
        disjoint.descend(blocks, shared, x, arms, units.targets(paid), rates)
        require_finite(float(shared.sum()))
        kept = f32(np.exp(-options.steps * options.learning_rate * options.regularisation / total))
        pairs = zip([shared, *blocks], self.theta_0, strict=True)
        self.theta, self.units = [start + kept * (now - start) for now, start in pairs], units

    def posterior(self) -> Posterior:
        return _Linearised(self.theta, self.z, self.config.options.regularisation, self.units)


@dataclass(frozen=True)
class _Linearised(Posterior):
    """N(f, σ²) for each arm, where σ² = λ gᵀ Z⁻¹ g."""

    theta: list[np.ndarray]
    z: list[np.ndarray]
    regularisation: float
    units: Likelihood

    def gaussians(self, x: np.ndarray, width: float) -> tuple[np.ndarray, np.ndarray]:
        (shared, *blocks), (shared_z, *block_zs) = self.theta, self.z
        pairs = zip(blocks, block_zs, strict=True)
        found = np.array([disjoint.moments(block, shared, z, shared_z, x) for block, z in pairs])
        f, squares = np.ascontiguousarray(found.transpose(1, 2, 0))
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


class _UCB(_Algorithm):
    def policy(self) -> Policy:
        """Play the arm with the highest U = f + ν σ."""
        return UpperBound(self.config.options.nu)


class _TS(_Algorithm):
    def policy(self) -> Policy:
        """Draw r̃ from N(f, ν² σ²) for each arm, and play the highest."""
        return Thompson(width=self.config.options.nu)


@with_defaults(nu=0.05)
class NeuralTSOptions(NeuralOptions):
    pass


class NeuralUCB(PublishedAgent):
    """NeuralUCB (Zhou et al. 2020): an upper bound from the network's gradients."""

    options_type, algorithm = NeuralOptions, _UCB


class NeuralTS(PublishedAgent):
    """NeuralTS (Zhang et al. 2021): Thompson sampling with a variance from those gradients."""

    options_type, algorithm = NeuralTSOptions, _TS
