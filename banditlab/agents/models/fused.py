"""The default networks on the CPU, with gradients written out by hand and compiled."""

from itertools import pairwise

import numpy as np

from banditlab.agents.models import adam_kernels as adam
from banditlab.agents.models import mlp_kernels as mlp
from banditlab.agents.models.network import Batch, Network, Objective
from banditlab.agents.settings import PosteriorOptions, TrainingOptions
from banditlab.agents.vector_math import f32, fill_normal, new_key


class FusedPlain(Network):
    saved: tuple[str, ...] = ("mu", "anchor", "mu_moments", "steps")

    def __init__(self, layers: list[np.ndarray], options: TrainingOptions) -> None:
        self.options = options
        self.sizes = np.array([len(layers[0]) - 1, *(layer.shape[1] for layer in layers)])
        ends = np.cumsum([0, *(layer.size for layer in layers)]).tolist()
        self.spans = [
            (slice(*span), len(layer) - 1)
            for span, layer in zip(pairwise(ends), layers, strict=True)
        ]
        """Where each layer lies in the flat vectors, and its number of inputs."""
        self.mu = np.concatenate([layer.ravel() for layer in layers])
        self.anchor = self.mu.copy()
        self.mu_gradient = np.zeros_like(self.mu)
        self.mu_moments = np.zeros((2, len(self.mu)), f32)
        self.steps = 0

    def mean(self, inputs: np.ndarray) -> np.ndarray:
        return self._forward(self.mu, inputs)

    def draw_rows(self, inputs: np.ndarray, draws: int, rng: np.random.Generator) -> np.ndarray:
        return np.tile(self.mean(inputs), (draws, 1, 1))

    def train(self, batch: Batch, objective: Objective, rng: np.random.Generator) -> np.ndarray:
        errors = self._backpropagate(batch, rng)
        for span, inputs in self.spans:
            pull = self.options.anchor * inputs / objective.rounds
            adam.add_anchor_gradient(self.mu_gradient[span], self.mu[span], self.anchor[span], pull)
        self._step_means()
        return errors

    def _backpropagate(self, batch: Batch, rng: np.random.Generator) -> np.ndarray:
        return self._gradient_at(self.mu, batch)

    def _forward(self, weights: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        return mlp.forward(weights, self.sizes, inputs)

    def _gradient_at(self, weights: np.ndarray, batch: Batch) -> np.ndarray:
        """Fill `mu_gradient`, and return the errors."""
        return mlp.backpropagate(weights, self.sizes, *batch[:4], self.mu_gradient)

    def _step_means(self) -> None:
        self.steps += 1
        rate = self.options.learning_rate
        adam.adam_step(self.mu, self.mu_gradient, self.mu_moments, rate, self.steps)


class FusedBayes(FusedPlain):
    options: PosteriorOptions
    is_random = True
    saved = (*FusedPlain.saved, "rho", "rho_moments", "sigma", "slope", "variance")

    def __init__(self, layers: list[np.ndarray], options: PosteriorOptions) -> None:
        super().__init__(layers, options)
        if options.prior != "anchored":
            self.anchor[:] = 0
        self.rho, self.sigma, self.slope, self.variance, self.drawn = (
            np.zeros_like(self.mu) for _ in range(5)
        )
        for span, inputs in self.spans:
            self.rho[span] = np.log(np.expm1(options.init_sigma / np.sqrt(inputs)))
        self.rho_moments = np.zeros_like(self.mu_moments)
        self.noise = np.zeros(len(self.mu) + len(self.mu) % 2, f32)
        adam.refresh_sigma(self.rho, self.sigma, self.slope, self.variance)

    def draw(self, inputs: np.ndarray, draws: int, rng: np.random.Generator) -> np.ndarray:
        return mlp.draw_one_row(self.mu, self.variance, self.sizes, inputs[0], draws, new_key(rng))

    def draw_rows(self, inputs: np.ndarray, draws: int, rng: np.random.Generator) -> np.ndarray:
        values = []
        for _ in range(draws):
            adam.draw_weights(self.mu, self.sigma, self._fresh_noise(rng), self.drawn)
            values.append(self._forward(self.drawn, inputs))
        return np.array(values)

    def train(self, batch: Batch, objective: Objective, rng: np.random.Generator) -> np.ndarray:
        return self.train_with_noise(batch, objective, self._fresh_noise(rng))

    def train_with_noise(self, batch: Batch, objective: Objective, noise: np.ndarray) -> np.ndarray:
        """One step at the weights `mu + sigma * noise`. It leaves the gradient of ρ in `noise`."""
        options, gradient = self.options, self.mu_gradient
        share = objective.variance / objective.rounds
        adam.draw_weights(self.mu, self.sigma, noise, self.drawn)
        errors = self._gradient_at(self.drawn, batch)
        if options.prior == "mixture":
            mixture = (options.prior_pi, options.prior_sigma1, options.prior_sigma2)
            adam.add_mixture_gradient(gradient, self.drawn, *mixture, share)
            adam.rho_gradient(noise, gradient, self.sigma, self.slope, 0.0, share)
        else:
            for span, inputs in self.spans:
                pull = share / options.prior_sigma(inputs, objective.variance) ** 2
                adam.rho_gradient(
                    noise[span], gradient[span], self.sigma[span], self.slope[span], pull, share
                )
                adam.add_anchor_gradient(gradient[span], self.mu[span], self.anchor[span], pull)
        self._step_means()
        adam.adam_step(self.rho, noise, self.rho_moments, options.rho_learning_rate, self.steps)
        adam.refresh_sigma(self.rho, self.sigma, self.slope, self.variance)
        return errors

    def _fresh_noise(self, rng: np.random.Generator) -> np.ndarray:
        fill_normal(self.noise, new_key(rng))
        return self.noise[: len(self.mu)]
