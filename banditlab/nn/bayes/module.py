"""The mechanism that Bayesian layers share: a torch layer, with a Gaussian for every weight."""

import copy
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, Self

import torch
from torch import Tensor, nn
from torch.distributions import Distribution
from torch.nn.functional import softplus

from banditlab.nn.bayes.priors import (
    GaussianPrior,
    Noise,
    PretrainedPrior,
    Prior,
    as_prior,
    require_positive,
)

DEFAULT_PRIOR = GaussianPrior(1.0)
DEFAULT_INIT_SIGMA = 0.01

Estimator = Literal["weight", "local", "flipout"]


@dataclass(frozen=True, eq=False)
class Mode:
    """What the context managers in `modes` hold for a layer, by the names of its tensors."""

    use_mean: bool = False
    generator: torch.Generator | None = None
    noises: dict[str, Tensor] = field(default_factory=dict)
    sigmas: dict[str, Tensor] = field(default_factory=dict)
    draws: dict[str, Tensor] = field(default_factory=dict)


class BayesModule(nn.Module):
    """Its torch twin, with each tensor `name` drawn as `name_mu + softplus(name_rho) * noise`.

    It takes its twin's arguments, and draws afresh on each call, whatever `eval()` says.

    Args:
        prior: A prior from this package, or a `torch.distributions` object.
        init_sigma: Every weight's starting deviation. The means start as the twin's weights do.
        estimator: `"weight"` shares one draw across a batch. For linear and convolutional
            layers, `"local"` and `"flipout"` give each example its own noise.
        generator: Supplies the starting means and the draws, in place of torch's global one.
    """

    twin_type: ClassVar[type[nn.Module]]
    estimators: ClassVar[tuple[str, ...]] = ("weight",)

    def __init__(
        self,
        *arguments: Any,
        prior: Prior | Distribution = DEFAULT_PRIOR,
        init_sigma: float = DEFAULT_INIT_SIGMA,
        estimator: Estimator = "weight",
        generator: torch.Generator | None = None,
        **options: Any,
    ) -> None:
        super().__init__()
        twin = _build(self.twin_type, arguments, options, generator)
        self._adopt(twin, prior, init_sigma, estimator, generator)

    @classmethod
    def from_twin(cls, twin: nn.Module, *settings: Any) -> Self:
        """A layer centred on a copy of `twin`'s weights, given the four settings above in order."""
        layer = cls.__new__(cls)
        nn.Module.__init__(layer)
        layer._adopt(copy.deepcopy(twin), *settings)
        return layer

    def _adopt(
        self,
        twin: nn.Module,
        prior: Prior | Distribution,
        init_sigma: float,
        estimator: str,
        generator: torch.Generator | None,
    ) -> None:
        require_positive("init_sigma", init_sigma)
        if estimator not in self.estimators:
            raise ValueError(
                f"estimator for {type(self).__name__} must be one of {self.estimators}, "
                f"not {estimator!r}"
            )
        self.prior, self.estimator, self.generator = as_prior(prior), estimator, generator
        self.training = twin.training
        self.gaussian_names = [name for name, _ in twin.named_parameters(recurse=False)]
        self.init_sigma, self.modes = init_sigma, [Mode()]
        for name, start in twin.named_parameters(recurse=False):
            if not start.numel():
                raise ValueError(f"a layer needs positive sizes, not {twin}")
            mu, rho = start.detach(), torch.full_like(start, _inverse_softplus(init_sigma))
            self.register_parameter(f"{name}_mu", nn.Parameter(mu, start.requires_grad))
            self.register_parameter(f"{name}_rho", nn.Parameter(rho, start.requires_grad))
            centre = mu.clone() if isinstance(prior, PretrainedPrior) else None
            self.register_buffer(f"{name}_centre", centre)
            self.register_buffer(f"{name}_mask", None)
        if getattr(twin, "bias", True) is None:
            self.register_parameter("bias_mu", None)
            self.register_parameter("bias_rho", None)
        # It keeps the settings and the forward pass. Out of the module tree, it holds no weights.
        self.__dict__["twin"] = twin.to("meta")

    def __getattr__(self, name: str) -> Any:
        """The twin's settings, such as `in_features`; and for code that reads `weight`, a draw."""
        try:
            return super().__getattr__(name)
        except AttributeError:
            if name in self.__dict__.get("gaussian_names", ()):
                return self.draw(name)
            twin = self.__dict__.get("twin")
            if name.startswith("_") or not hasattr(twin, name) or callable(getattr(twin, name)):
                raise
            return getattr(twin, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self.__dict__.get("gaussian_names", ()):
            raise AttributeError(f"{name} is drawn; set {name}_mu and {name}_rho instead")
        twin = self.__dict__.get("twin")
        is_setting = twin is not None and name in vars(twin) and name not in vars(self)
        setattr(twin, name, value) if is_setting else super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        """A copy made inside `posterior_mean` or `fixed_sample` would never leave it."""
        return super().__getstate__() | {"modes": [Mode()]}

    @property
    def mode(self) -> Mode:
        return self.modes[-1]

    def forward(self, *inputs: Any, **options: Any) -> Any:
        weights = {name: self.draw(name) for name in self.gaussian_names}
        return self.run_twin(weights, *inputs, **options)

    def run_twin(self, weights: dict[str, Any], *inputs: Any, **options: Any) -> Any:
        """A copy of it runs, since other threads may be running the twin too."""
        twin: Any = copy.copy(self.twin)
        vars(twin).update(
            _parameters=twin._parameters | weights, _modules=self._modules, training=self.training
        )
        return twin.forward(*inputs, **options)

    def parameter(self, name: str, part: Literal["mu", "rho"]) -> Tensor:
        return getattr(self, f"{name}_{part}")

    def mu(self, name: str) -> Tensor:
        """Zero where a weight has been pruned, as is `sigma`."""
        mu, mask = self.parameter(name, "mu"), self._buffers[f"{name}_mask"]
        return mu if mask is None else mu * mask

    def sigma(self, name: str) -> Tensor:
        if name in self.mode.sigmas:
            return self.mode.sigmas[name]
        sigma, is_random = softplus(self.parameter(name, "rho")), self.is_random(name)
        return sigma if is_random is None else sigma * is_random

    def is_random(self, name: str) -> Tensor | None:
        """Which weights have a posterior; None if all do."""
        return self._buffers[f"{name}_mask"]

    def random(self, sample: Any, like: Tensor, generator: torch.Generator | None = None) -> Tensor:
        """`sample`, which is `torch.randn` or `torch.rand`, in the shape of `like`."""
        generator = generator or self.mode.generator or self.generator
        device = generator.device if generator else like.device
        return sample(like.shape, generator=generator, device=device, dtype=like.dtype).to(like)

    def noise(self, name: str) -> Tensor:
        held, mu = self.mode.noises.get(name), self.parameter(name, "mu")
        return self.random(torch.randn, mu) if held is None else held.to(mu)

    def draw(self, name: str) -> Tensor:
        """The tensor `name` for one forward pass, under the current sampling mode."""
        if self.mode.use_mean:
            return self.mu(name)
        if name in self.mode.draws:
            return self.mode.draws[name]
        return torch.addcmul(self.mu(name), self.sigma(name), self.noise(name))

    def posterior(self, name: str) -> tuple[Tensor, Tensor, Noise]:
        """What a prior needs for the KL: the random weights, measured from its centre."""
        mu, sigma, centre = self.mu(name), self.sigma(name), self._buffers[f"{name}_centre"]
        mu = mu if centre is None else mu - centre
        if mu.element_size() < 4:  # the sum would overflow
            mu, sigma = mu.float(), sigma.float()
        if (kept := self.is_random(name)) is None:
            return mu, sigma, lambda: self.noise(name)
        return mu[kept], sigma[kept], lambda: self.noise(name)[kept]

    @torch.no_grad()
    def reset_parameters(self) -> None:
        """Start again as a new layer would, with nothing pruned."""
        twin: Any = copy.deepcopy(self.twin).to_empty(device="cpu")
        with _seeded(self.generator):
            (getattr(twin, "reset_parameters", None) or twin._reset_parameters)()
        for name, start in twin.named_parameters(recurse=False):
            self.parameter(name, "mu").copy_(start)
            self._buffers[f"{name}_mask"] = None
            if (centre := self._buffers[f"{name}_centre"]) is not None:
                centre.copy_(start)
        self.reset_sigma(self.init_sigma)

    @torch.no_grad()
    def reset_sigma(self, sigma: float) -> None:
        for name in self.gaussian_names:
            self.parameter(name, "rho").fill_(_inverse_softplus(sigma))

    def extra_repr(self) -> str:
        twin: Any = self.twin
        return f"{twin.extra_repr()}, prior={self.prior}, estimator={self.estimator!r}"

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *rest: Any) -> None:
        """The state decides what is pruned. A point weight, as the twin has, becomes the mean."""
        for name in self.gaussian_names:
            if f"{prefix}{name}" in state:
                state[f"{prefix}{name}_mu"] = state.pop(f"{prefix}{name}")
                for part in ("rho", "centre"):
                    if (own := getattr(self, f"{name}_{part}")) is not None:
                        state[f"{prefix}{name}_{part}"] = own
            if f"{prefix}{name}_mu" in state:
                mask = torch.ones_like(self.parameter(name, "mu"), dtype=torch.bool)
                self._buffers[f"{name}_mask"] = mask if f"{prefix}{name}_mask" in state else None
        super()._load_from_state_dict(state, prefix, *rest)


def bayes_layers(model: nn.Module) -> list[BayesModule]:
    """Each Bayesian layer of `model`, once even if it is used twice."""
    return [module for module in model.modules() if isinstance(module, BayesModule)]


def gaussians(model: nn.Module) -> dict[str, list[tuple[BayesModule, str]]]:
    """For each Bayesian tensor, by its path, the layers that share it and their names for it."""
    paths: dict[int, str] = {}
    found: dict[str, list[tuple[BayesModule, str]]] = {}
    for prefix, layer in model.named_modules():
        if isinstance(layer, BayesModule):
            for name in layer.gaussian_names:
                path = paths.setdefault(id(layer.parameter(name, "mu")), f"{prefix}.{name}")
                found.setdefault(path.lstrip("."), []).append((layer, name))
    return found


def require_bayesian(model: nn.Module) -> None:
    if not any(isinstance(module, BayesModule) for module in model.modules()):
        raise ValueError(
            f"this {type(model).__name__} has no Bayesian layer; convert it with bayesianize(model)"
        )


def _build(
    twin_type: type[nn.Module],
    arguments: tuple[Any, ...],
    options: dict[str, Any],
    generator: torch.Generator | None,
) -> nn.Module:
    if generator is None:
        return twin_type(*arguments, **options)
    device = options.pop("device", None)
    with _seeded(generator):
        return twin_type(*arguments, **options).to(device)


@contextmanager
def _seeded(generator: torch.Generator | None) -> Iterator[None]:
    """Torch's layers start from the global generator, so that is seeded and then put back."""
    if generator is None:
        yield
        return
    seed = int(torch.randint(2**62, (), generator=generator, device=generator.device))
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


def _inverse_softplus(sigma: float) -> float:
    return sigma + math.log(-math.expm1(-sigma))
