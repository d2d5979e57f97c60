"""The posteriors over flat weights that the compiled engine trains."""

from typing import Any

import numpy as np

from banditlab.agents import tuned
from banditlab.agents.kernels.compiling import inline, kernel
from banditlab.agents.kernels.vector_math import f32, fill_normal
from banditlab.agents.models.networks.layers import Layers, copy_into
from banditlab.agents.models.networks.network import NetworkState, Objective, copy_with
from banditlab.agents.models.networks.posteriors import Curvature, Point

ADAM_BETAS = (0.9, 0.999)
ADAM_EPSILON = 1e-12  # the usual 1e-8 would swamp the gradients of ρ, which shrink as 1 / rounds
_BETA1, _BETA2 = ADAM_BETAS
_TINY = 1e-30  # moments are kept clear of subnormal numbers, which many processors handle slowly


class PointWeights:
    is_random = wants_curvature = False
    noise_variance: Any = 0.0

    def __init__(self, layers: Layers, start: np.ndarray, config: Point) -> None:
        self.layers, self.config = layers, config
        self.mu, self.anchor = start.copy(), start.copy()
        self.mu_moments = np.zeros((2, len(start)), f32)
        self.steps = 0

    @property
    def state(self) -> NetworkState:
        """Its arrays are views of the flat vectors."""
        step, moments = np.array(self.steps, f32), []
        for first, second in self._moments() if self.steps else ():
            pairs = zip(self._listed(first), self._listed(second), strict=True)
            moments += [{"step": step, "exp_avg": m, "exp_avg_sq": v} for m, v in pairs]
        return NetworkState(self._tensors(), _by_position(self._anchors()), _by_position(moments))

    @state.setter
    def state(self, state: NetworkState) -> None:
        self.steps = int(state.adam["0"]["step"]) if state.adam else 0
        views = self.state
        copy_into(views.tensors, state.tensors)
        copy_into(views.anchors, state.anchors)
        for position, moments in views.adam.items():
            copy_into(moments, state.adam[position])
        self._refresh()

    def start_from(self, tensors: dict[str, np.ndarray]) -> None:
        self.mu[:] = self.anchor[:] = self.layers.moments_in(tensors)[0]

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        """Flat weights for the next step."""
        return self.mu

    def sample(self, rng: np.random.Generator) -> np.ndarray:
        """The same, but it changes nothing."""
        return self.mu

    def frozen(self) -> "PointWeights":
        return copy_with(self, mu=self.mu.copy())

    def add_curvature(self, diagonal: np.ndarray, objective: Objective) -> None:
        """Given the Gauss-Newton diagonal of a minibatch, when it `wants_curvature`."""

    def step(self, gradient: np.ndarray, objective: Objective) -> None:
        """An Adam step, given the likelihood's gradient at the last draw. It adds the prior's."""
        pull = self.config.pull(objective)
        for span, inputs in self.layers.spans:
            add_anchor_gradient(gradient[span], self.mu[span], self.anchor[span], pull * inputs)
        self._step_means(gradient)

    def _step_means(self, gradient: np.ndarray) -> None:
        self.steps += 1
        rate = self.config.learning_rate * self.config.decay(self.steps)
        adam_step(self.mu, gradient, self.mu_moments, rate, self.steps)

    def _refresh(self) -> None:
        """Work out what follows from the state."""

    def _tensors(self) -> dict[str, np.ndarray]:
        return self.layers.tensors(self.mu)

    def _anchors(self) -> list[np.ndarray]:
        return self._listed(self.anchor)

    def _moments(self) -> list[np.ndarray]:
        return [self.mu_moments]

    def _listed(self, flat: np.ndarray) -> list[np.ndarray]:
        return list(self.layers.tensors(flat).values())


class GaussianWeights(PointWeights):
    is_random = True

    def __init__(self, layers: Layers, start: np.ndarray, config: Point) -> None:
        super().__init__(layers, start, config)
        self.sigma, self.variance, self.drawn = (np.zeros_like(self.mu) for _ in range(3))
        self.noise = np.zeros(len(self.mu) + len(self.mu) % 2, f32)  # it is drawn in pairs

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        _draw(self.mu, self.sigma, rng.bit_generator.random_raw() >> 1, self.noise, self.drawn)
        return self.drawn

    def sample(self, rng: np.random.Generator) -> np.ndarray:
        noise = np.empty_like(self.noise)
        _draw(
            self.mu,
            self.sigma,
            rng.bit_generator.random_raw() >> 1,
            noise,
            drawn := noise[: len(self.mu)],
        )
        return drawn

    def frozen(self) -> PointWeights:
        return copy_with(super().frozen(), sigma=self.sigma.copy(), variance=self.variance.copy())


class CurvatureWeights(GaussianWeights):
    """Each σ is set from a running mean of the curvature: see `Curvature`."""

    config: Curvature

    def __init__(self, layers: Layers, start: np.ndarray, config: Curvature) -> None:
        super().__init__(layers, start, config)
        self.curvature, self.fan_in = np.zeros_like(start), np.zeros_like(start)
        for span, inputs in layers.spans:
            self.fan_in[span] = inputs
        self.noise_variance = np.ones((), f32)
        self._set_variance(config.first_noise, 0.0)

    @property
    def wants_curvature(self) -> bool:  # type: ignore[override]
        return not self.steps % tuned.CURVATURE_PERIOD

    def add_curvature(self, diagonal: np.ndarray, objective: Objective) -> None:
        self.curvature += f32(self.config.rate(self.steps)) * (diagonal - self.curvature)
        self._set_variance(self.config.noise(objective), objective.rounds)

    def frozen(self) -> PointWeights:
        twin: Any = copy_with(super().frozen(), noise_variance=self.noise_variance.copy())
        if self.config.drawn == "last":
            hidden = slice(self.layers.spans[-1][0].start)
            twin.variance[hidden] = twin.sigma[hidden] = 0
        return twin

    def _set_variance(self, noise: float, rounds: float) -> None:
        self.variance[:] = self.config.variance(self.fan_in, self.curvature, noise, rounds)
        self.noise_variance[...] = noise
        self._refresh()

    def _refresh(self) -> None:
        np.sqrt(self.variance, self.sigma)

    def _tensors(self) -> dict[str, np.ndarray]:
        tensors = {"noise": self.noise_variance}
        for name in ("mu", "variance", "curvature"):
            tensors |= self.layers.tensors(getattr(self, name), f"_{name}")
        return tensors


def _by_position(items: list) -> dict:
    return {str(position): item for position, item in enumerate(items)}


@inline
def _corrected(rate: float, step: int) -> tuple[f32, f32]:
    """The learning rate and epsilon with Adam's bias corrections folded in."""
    root = np.sqrt(1 - _BETA2**step)
    return f32(rate * root / (1 - _BETA1**step)), f32(ADAM_EPSILON * root)


@inline
def _adam(first: np.ndarray, second: np.ndarray, i: int, gradient: f32, epsilon: f32) -> f32:
    mean = f32(_BETA1) * first[i] + f32(1 - _BETA1) * gradient
    square = max(f32(_BETA2) * second[i] + f32(1 - _BETA2) * gradient * gradient, f32(_TINY))
    first[i], second[i] = (mean if abs(mean) > f32(_TINY) else f32(0)), square
    return mean / (np.sqrt(square) + epsilon)


@kernel
def add_anchor_gradient(
    gradient: np.ndarray, mu: np.ndarray, anchor: np.ndarray, pull: float
) -> None:
    for i in range(len(mu)):
        gradient[i] += f32(pull) * (mu[i] - anchor[i])


@kernel
def adam_step(
    mu: np.ndarray, gradient: np.ndarray, moments: np.ndarray, rate: float, step: int
) -> None:
    size, epsilon = _corrected(rate, step)
    first, second = moments[0], moments[1]
    for i in range(len(mu)):
        mu[i] -= size * _adam(first, second, i, gradient[i], epsilon)


@kernel
def _draw(mu: np.ndarray, sigma: np.ndarray, key: int, noise: np.ndarray, out: np.ndarray) -> None:
    fill_normal(noise, key)
    for i in range(len(out)):
        out[i] = mu[i] + sigma[i] * noise[i]
