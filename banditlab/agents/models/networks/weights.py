"""The posteriors over flat weights that the compiled engine trains."""

import numpy as np

from banditlab.agents.kernels import adam
from banditlab.agents.kernels.vector_math import f32, fill_normal, new_key
from banditlab.agents.models.networks.layers import Layers, copy_into
from banditlab.agents.models.networks.network import NetworkState, Objective, copy_with
from banditlab.agents.models.networks.posteriors import MeanField, Point


class PointWeights:
    is_random = False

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

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        """Flat weights for the next step."""
        return self.mu

    def sample(self, rng: np.random.Generator) -> np.ndarray:
        """The same, but it changes nothing."""
        return self.mu

    def frozen(self) -> "PointWeights":
        return copy_with(self, mu=self.mu.copy())

    def step(self, gradient: np.ndarray, objective: Objective) -> None:
        """An Adam step, given the likelihood's gradient at the last draw. It adds the prior's."""
        self.step_towards_anchor(gradient, self.config.anchor / objective.rounds)

    def step_towards_anchor(self, gradient: np.ndarray, pull: float) -> None:
        for span, inputs in self.layers.spans:
            adam.add_anchor_gradient(
                gradient[span], self.mu[span], self.anchor[span], pull * inputs
            )
        self._step_means(gradient)

    def _step_means(self, gradient: np.ndarray) -> None:
        self.steps += 1
        rate = self.config.learning_rate * self.config.decay(self.steps)
        adam.adam_step(self.mu, gradient, self.mu_moments, rate, self.steps)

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
        fill_normal(self.noise, new_key(rng))
        adam.draw_weights(self.mu, self.sigma, self.noise, self.drawn)
        return self.drawn

    def sample(self, rng: np.random.Generator) -> np.ndarray:
        fill_normal(noise := np.empty_like(self.noise), new_key(rng))
        adam.draw_weights(self.mu, self.sigma, noise, drawn := noise[: len(self.mu)])
        return drawn

    def frozen(self) -> PointWeights:
        return copy_with(super().frozen(), sigma=self.sigma.copy(), variance=self.variance.copy())


class MeanFieldWeights(GaussianWeights):
    """Each σ is softplus(ρ), and Adam trains ρ too."""

    config: MeanField

    def __init__(self, layers: Layers, start: np.ndarray, config: MeanField) -> None:
        super().__init__(layers, start, config)
        if config.prior != "anchored":
            self.anchor[:] = 0
        self.rho, self.slope = np.zeros_like(self.mu), np.zeros_like(self.mu)
        for span, inputs in layers.spans:
            self.rho[span] = np.log(np.expm1(config.init_sigma / np.sqrt(inputs)))
        self.rho_moments = np.zeros_like(self.mu_moments)
        self._refresh()

    def step(self, gradient: np.ndarray, objective: Objective) -> None:
        rho_gradient = self.noise[: len(self.mu)]  # it overwrites the noise that it comes from
        if self.config.prior == "mixture":
            self._add_mixture_prior(gradient, rho_gradient, objective)
        else:
            self._add_gaussian_prior(gradient, rho_gradient, objective)
        self._step_means(gradient)
        rate = self.config.rho_learning_rate * self.config.decay(self.steps)
        adam.adam_step(self.rho, rho_gradient, self.rho_moments, rate, self.steps)
        self._refresh()

    def _add_mixture_prior(
        self, gradient: np.ndarray, noise: np.ndarray, objective: Objective
    ) -> None:
        """The KL has no closed form, so it is taken at the drawn weights."""
        config, share = self.config, objective.variance / objective.rounds
        adam.add_mixture_gradient(
            gradient, self.drawn, config.prior_pi, config.prior_sigma1, config.prior_sigma2, share
        )
        adam.rho_gradient(noise, gradient, self.sigma, self.slope, 0.0, share)

    def _add_gaussian_prior(
        self, gradient: np.ndarray, noise: np.ndarray, objective: Objective
    ) -> None:
        share = objective.variance / objective.rounds
        for span, inputs in self.layers.spans:
            pull = share / self.config.prior_sigma(inputs, objective.variance) ** 2
            adam.rho_gradient(
                noise[span], gradient[span], self.sigma[span], self.slope[span], pull, share
            )
            adam.add_anchor_gradient(gradient[span], self.mu[span], self.anchor[span], pull)

    def _refresh(self) -> None:
        adam.refresh_sigma(self.rho, self.sigma, self.slope, self.variance)

    def _tensors(self) -> dict[str, np.ndarray]:
        tensors = self.layers.tensors(self.mu, "_mu") | self.layers.tensors(self.rho, "_rho")
        if self.config.prior == "anchored":
            tensors |= self.layers.tensors(self.anchor, "_centre")
        return tensors

    def _anchors(self) -> list[np.ndarray]:
        return []

    def _moments(self) -> list[np.ndarray]:
        return [self.mu_moments, self.rho_moments]


def flat_weights(layers: Layers, start: np.ndarray, config: Point) -> PointWeights:
    if isinstance(config, MeanField):
        return MeanFieldWeights(layers, start, config)
    return PointWeights(layers, start, config)


def _by_position(items: list) -> dict:
    return {str(position): item for position, item in enumerate(items)}
