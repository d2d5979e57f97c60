"""Torch modules with a Gaussian for each weight. A module with no Bayesian layers is converted."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from banditlab.agents import tuned
from banditlab.agents.models.networks.autograd import AutogradNetwork, as_arrays
from banditlab.agents.models.networks.network import Batch, Network, Objective
from banditlab.agents.models.networks.posteriors import Curvature, MeanField, Point
from banditlab.errors import UsageError
from banditlab.nn import GaussianPrior, PretrainedPrior, ScaleMixturePrior, kl_divergence
from banditlab.nn.bayes.convert import warn_of_point_weights, with_twins
from banditlab.nn.bayes.module import BayesModule, bayes_layers

# Saved agents hold point weights for these. A network may come with their twins instead.
_KEPT_AS_POINTS = (nn.MultiheadAttention, nn.LayerNorm, nn.RNN, nn.RNNCell, nn.GRUCell, nn.LSTMCell)


def engine_for(posterior: Point) -> type[AutogradNetwork]:
    if isinstance(posterior, Curvature):
        return _CurvatureNetwork
    return _MeanFieldNetwork if isinstance(posterior, MeanField) else AutogradNetwork


class _CurvatureNetwork(AutogradNetwork):
    posterior: Curvature
    is_random = True

    def __init__(self, module: nn.Module, posterior: Curvature, *rest: Any) -> None:
        module = module if bayes_layers(module) else _converted(module, GaussianPrior())
        super().__init__(module, posterior, *rest)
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
        twin.spreads = {"noise": self.spreads["noise"]}
        if self.posterior.drawn == "last":
            for layer in bayes_layers(twin.module)[:-1]:
                layer.reset_sigma(1e-30)
        return twin

    def _observe(
        self, values: Tensor, batch: Batch, objective: Objective, rng: np.random.Generator
    ) -> None:
        """The square of a gradient whose terms have random signs has the curvature as its mean."""
        if (steps := self._steps) % tuned.CURVATURE_PERIOD or not self.gaussians:
            return
        shares = batch.weights * objective.likelihood.curvature(as_arrays(values.float()))
        total = values @ self._tensor(np.sqrt(shares) * rng.choice([-1, 1], len(shares)))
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


class _MeanFieldNetwork(AutogradNetwork):
    """A module that comes with Bayesian layers keeps their priors."""

    posterior: MeanField
    is_random = True

    def __init__(self, module: nn.Module, posterior: MeanField, *rest: Any) -> None:
        self.converted: list[BayesModule] = []
        if not bayes_layers(module):
            wide, narrow = posterior.prior_sigma1, posterior.prior_sigma2
            priors = {
                "anchored": PretrainedPrior(),
                "gaussian": GaussianPrior(wide),
                "mixture": ScaleMixturePrior(posterior.prior_pi, wide, narrow),
            }
            self.converted = bayes_layers(module := _converted(module, priors[posterior.prior]))
        for layer in self.converted:
            layer.reset_sigma(posterior.init_sigma / _inputs_of(layer) ** 0.5)
        super().__init__(module, posterior, *rest)
        self.anchors, self.rates = [], (posterior.learning_rate, posterior.rho_learning_rate)

    def _penalty(self, objective: Objective) -> Tensor | float:
        if self.posterior.prior == "anchored":
            for layer in self.converted:
                sigma = self.posterior.prior_sigma(_inputs_of(layer), objective.variance)
                layer.prior = PretrainedPrior(sigma)
        return objective.variance / objective.rounds * kl_divergence(self.module)


def _converted(module: nn.Module, prior: Any) -> nn.Module:
    layers = [layer for layer in module.modules() if type(layer) not in _KEPT_AS_POINTS]
    warn_of_point_weights(module := with_twins(module, layers, prior))
    if not bayes_layers(module):
        raise UsageError("network has no layer that can be made Bayesian")
    return module


def _inputs_of(layer: BayesModule) -> int:
    return layer.mu(layer.gaussian_names[0])[0].numel()
