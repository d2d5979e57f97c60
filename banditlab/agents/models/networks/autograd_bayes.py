"""Torch modules with a Gaussian for each weight. A module with no Bayesian layers is converted."""

from contextlib import AbstractContextManager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from banditlab.agents import tuned
from banditlab.agents.models.networks.autograd import AutogradNetwork
from banditlab.agents.models.networks.network import Network, Objective
from banditlab.agents.models.networks.posteriors import Curvature, MeanField, Point
from banditlab.agents.models.networks.runner import Runner, as_array
from banditlab.errors import UsageError
from banditlab.nn import (
    GaussianPrior,
    PretrainedPrior,
    ScaleMixturePrior,
    fixed_sample,
    kl_divergence,
)
from banditlab.nn.bayes.convert import usual_layers, warn_of_point_weights, with_twins
from banditlab.nn.bayes.modes import holding, one_draw
from banditlab.nn.bayes.module import BayesModule, bayes_layers


def engine_for(posterior: Point) -> type[AutogradNetwork]:
    if isinstance(posterior, Curvature):
        return _CurvatureNetwork
    return _MeanFieldNetwork if isinstance(posterior, MeanField) else AutogradNetwork


class _BayesNetwork(AutogradNetwork):
    is_random = True
    _kept_draws: tuple[Any, ...] = ()

    def _drawn(self, generator: torch.Generator) -> AbstractContextManager:
        return fixed_sample(self.module, generator)

    def deviations(self, inputs: np.ndarray, mean: np.ndarray) -> np.ndarray:
        """A frozen copy keeps its draws, since making them takes longer than a pass."""
        values, draws = [], self._kept_draws
        with self.runner.running(None):
            if not draws:
                generator = torch.Generator().manual_seed(0)
                draws = tuple(one_draw(self.module, generator) for _ in range(tuned.NETWORK_DRAWS))
                self._kept_draws = () if self.optimiser else draws
            for draw in draws:
                with holding(draw):
                    values.append(self.runner.outputs(inputs))
        return (np.array(values) - mean) / np.sqrt(len(draws))


class _CurvatureNetwork(_BayesNetwork):
    posterior: Curvature

    @classmethod
    def prepared(cls, module: nn.Module, posterior: Any) -> nn.Module:
        return module if bayes_layers(module) else _converted(module, GaussianPrior())

    def __init__(self, runner: Runner, posterior: Curvature) -> None:
        super().__init__(runner, posterior)
        named, inputs = dict(self.module.named_parameters()), {p: n for p, _, n in self.anchors}
        self.gaussians = {
            name.removesuffix("_rho"): (mu, rho.requires_grad_(False), inputs[mu])
            for name, rho in named.items()
            if name.endswith("_rho") and (mu := named[name[:-3] + "mu"]).requires_grad
        }
        self.spreads = {
            f"{name}_{part}": torch.zeros_like(mu, dtype=torch.float32)
            for name, (mu, *_) in self.gaussians.items()
            for part in ("variance", "curvature")
        }
        self._set_variance(posterior.first_noise, 0.0)

    @property
    def noise(self) -> float:
        return self.spreads["noise"].item()

    def frozen(self) -> Network:
        twin: Any = super().frozen()
        twin.gaussians, twin.spreads = {}, {"noise": self.spreads["noise"]}
        if self.posterior.drawn == "last":
            for layer in bayes_layers(twin.module)[:-1]:
                layer.reset_sigma(1e-30)
        return twin

    def _observe(
        self, values: Tensor, weights: np.ndarray, objective: Objective, rng: np.random.Generator
    ) -> None:
        """The square of a gradient whose terms have random signs has the curvature as its mean."""
        if (steps := self._steps) % tuned.CURVATURE_PERIOD or not self.gaussians:
            return
        shares = weights * objective.likelihood.curvature(as_array(values))
        total = (values * self._tensor(np.sqrt(shares) * rng.choice([-1, 1], shares.shape))).sum()
        means = [mu for mu, *_ in self.gaussians.values()]
        slopes = torch.autograd.grad(total, means, retain_graph=True, materialize_grads=True)
        for name, slope in zip(self.gaussians, slopes, strict=True):
            self.spreads[f"{name}_curvature"].lerp_(slope.float() ** 2, self.posterior.rate(steps))
        self._set_variance(self.posterior.noise(objective), objective.rounds)

    def _set_variance(self, noise: float, rounds: float) -> None:
        self.spreads["noise"] = torch.tensor(noise, dtype=torch.float32)
        for name, (_, _, inputs) in self.gaussians.items():
            curvature = self.spreads[f"{name}_curvature"]
            variance = self.posterior.variance(inputs, curvature, noise, rounds)
            self.spreads[f"{name}_variance"] = variance
        self._set_rho()

    def _set_rho(self) -> None:
        for name, (_, rho, _) in self.gaussians.items():
            sigma = self.spreads[f"{name}_variance"].sqrt().clamp(min=1e-30)
            rho.data = (sigma + torch.log(-torch.expm1(-sigma))).to(rho)

    def _tensors(self) -> dict[str, Tensor]:
        """Each ρ follows from its variance."""
        own = super()._tensors().items()
        return {x: y for x, y in own if x.removesuffix("_rho") not in self.gaussians} | self.spreads

    def _load(self, tensors: dict[str, Tensor]) -> None:
        rhos = {f"{name}_rho": rho for name, (_, rho, _) in self.gaussians.items()}
        super()._load({x: y for x, y in tensors.items() if x not in self.spreads} | rhos)
        self.spreads = {
            name: tensors[name].to(own).reshape(own.shape) for name, own in self.spreads.items()
        }
        self._set_rho()


class _Anchored(PretrainedPrior):
    """The agent's own prior, whose width follows the noise."""


class _MeanFieldNetwork(_BayesNetwork):
    """A module that comes with Bayesian layers keeps their priors."""

    posterior: MeanField

    @classmethod
    def prepared(cls, module: nn.Module, posterior: MeanField) -> nn.Module:
        if bayes_layers(module):
            return module
        wide, narrow = posterior.prior_sigma1, posterior.prior_sigma2
        priors = {
            "anchored": _Anchored(),
            "gaussian": GaussianPrior(wide),
            "mixture": ScaleMixturePrior(posterior.prior_pi, wide, narrow),
        }
        for layer in bayes_layers(module := _converted(module, priors[posterior.prior])):
            layer.reset_sigma(posterior.init_sigma / _inputs_of(layer) ** 0.5)
        return module

    def __init__(self, runner: Runner, posterior: MeanField) -> None:
        super().__init__(runner, posterior)
        self.anchors, self.rates = [], (posterior.learning_rate, posterior.rho_learning_rate)

    def _penalty(self, objective: Objective) -> Tensor | float:
        for layer in bayes_layers(self.module):
            if isinstance(layer.prior, _Anchored):
                sigma = self.posterior.prior_sigma(_inputs_of(layer), objective.variance)
                layer.prior = _Anchored(sigma)
        return objective.variance / objective.rounds * kl_divergence(self.module)


def _converted(module: nn.Module, prior: Any) -> nn.Module:
    """Frozen layers get no noise."""
    layers = [x for x in usual_layers(module) if any(p.requires_grad for p in x.parameters())]
    warn_of_point_weights(module := with_twins(module, layers, prior))
    if not bayes_layers(module):
        raise UsageError("network has no layer that can be made Bayesian")
    return module


def _inputs_of(layer: BayesModule) -> int:
    return layer.mu(layer.gaussian_names[0])[0].numel()
