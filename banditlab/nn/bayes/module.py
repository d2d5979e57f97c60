"""The mechanism that Bayesian layers share: an independent Gaussian for every weight."""

import math
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from banditlab.nn.bayes.priors import GaussianPrior, Prior, require_positive

DEFAULT_PRIOR = GaussianPrior(1.0)
DEFAULT_INIT_SIGMA = 0.01


class BayesModule(nn.Module):
    """A layer whose tensor `name` is `name_mu + softplus(name_rho) * noise`.

    Nothing is kept from a forward pass, so a layer can be copied, moved or saved at any time.
    """

    def __init__(self, prior: Prior, init_sigma: float, generator: torch.Generator | None) -> None:
        super().__init__()
        if not isinstance(prior, Prior):
            raise TypeError(f"prior must be a GaussianPrior or a ScaleMixturePrior, not {prior!r}")
        require_positive("init_sigma", init_sigma)
        self.prior = prior
        self.init_sigma = init_sigma
        self.generator = generator
        self.gaussian_names: list[str] = []
        # Set by `posterior_mean` and `fixed_sample`.
        self.use_mean = False
        self.held_noise: dict[str, Tensor] = {}

    def add_gaussian(self, name: str, mean: Tensor) -> None:
        rho = _inverse_softplus(self.init_sigma)
        self.register_parameter(f"{name}_mu", nn.Parameter(mean))
        self.register_parameter(f"{name}_rho", nn.Parameter(torch.full_like(mean, rho)))
        self.register_buffer(f"{name}_centre", None)
        self.gaussian_names.append(name)

    @torch.no_grad()
    def reset_sigma(self, sigma: float) -> None:
        for name in self.gaussian_names:
            getattr(self, f"{name}_rho").fill_(_inverse_softplus(sigma))

    def centre_prior(self) -> None:
        """Move the prior from zero to where the means are now."""
        for name in self.gaussian_names:
            setattr(self, f"{name}_centre", self.mu(name).detach().clone())

    def mu(self, name: str) -> Tensor:
        return getattr(self, f"{name}_mu")

    def sigma(self, name: str) -> Tensor:
        return softplus(getattr(self, f"{name}_rho"))

    def fresh_noise(self, name: str, generator: torch.Generator | None = None) -> Tensor:
        mu, generator = self.mu(name), generator or self.generator
        device = generator.device if generator else mu.device
        return torch.randn(mu.shape, generator=generator, device=device, dtype=mu.dtype).to(mu)

    def noise(self, name: str) -> Tensor:
        held = self.held_noise.get(name)
        return self.fresh_noise(name) if held is None else held.to(self.mu(name))

    def draw(self, name: str) -> Tensor:
        """The tensor `name` for one forward pass, under the current sampling mode."""
        if self.use_mean:
            return self.mu(name)
        return torch.addcmul(self.mu(name), self.sigma(name), self.noise(name))

    def kl_terms(self) -> list[Tensor]:
        terms = []
        for name in self.gaussian_names:
            centre = getattr(self, f"{name}_centre")
            mu = self.mu(name) if centre is None else self.mu(name) - centre
            terms.append(self.prior.kl(mu, self.sigma(name), partial(self.noise, name)))
        return terms


def _inverse_softplus(sigma: float) -> float:
    return sigma + math.log(-math.expm1(-sigma))


def bayes_layers(model: nn.Module) -> list[BayesModule]:
    """Each Bayesian layer of `model`, once even if it is used twice."""
    return [module for module in model.modules() if isinstance(module, BayesModule)]
