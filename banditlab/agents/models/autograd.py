"""Any torch module as a value network, on any device."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from banditlab.agents.models.network import ADAM_BETAS, ADAM_EPSILON, Batch, Network, Objective
from banditlab.agents.settings import BayesOptions, NetworkOptions
from banditlab.errors import UsageError
from banditlab.nn import (
    GaussianPrior,
    PretrainedPrior,
    ScaleMixturePrior,
    bayesianize,
    fixed_sample,
    kl_divergence,
    posterior_mean,
)
from banditlab.nn.bayes.module import BayesModule, bayes_layers


class AutogradNetwork(Network):
    """A Bayesian agent converts a plain module; one with Bayesian layers keeps its own priors."""

    saved = ("torch_state",)

    def __init__(self, module: nn.Module, options: NetworkOptions) -> None:
        self.options = options
        self.bayes = options if isinstance(options, BayesOptions) else None
        self.is_random = self.bayes is not None
        self.converted: list[BayesModule] = []
        if self.bayes and not bayes_layers(module):
            module = _convert(module, self.bayes)
            self.converted = bayes_layers(module)
        self.module = _to_device(module, options.device)
        self.anchors = [] if self.bayes else _anchors(module)
        named = list(module.named_parameters())
        groups = [
            {"params": [p for name, p in named if not name.endswith("_rho")]},
            {"params": [p for name, p in named if name.endswith("_rho")]},
        ]
        self.optimiser = torch.optim.Adam(groups, options.learning_rate, ADAM_BETAS, ADAM_EPSILON)
        if self.bayes:
            self.optimiser.param_groups[1]["lr"] = self.bayes.rho_learning_rate

    @property
    def torch_state(self) -> dict[str, Any]:
        return {
            "module": dict(self.module.state_dict()),
            "adam": self.optimiser.state_dict()["state"],
            "anchors": {str(index): start for index, (_, start, _) in enumerate(self.anchors)},
        }

    @torch_state.setter
    def torch_state(self, state: dict[str, Any]) -> None:
        state = as_tensors(state)
        try:
            self.module.load_state_dict(state["module"])
        except RuntimeError as error:
            raise UsageError(f"the network is not the one that was saved: {error}") from None
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": state["adam"]})
        for index, (_, start, _) in enumerate(self.anchors):
            start.copy_(state["anchors"][str(index)])

    @torch.no_grad()
    def mean(self, inputs: np.ndarray) -> np.ndarray:
        with posterior_mean(self.module):
            return self.module.eval()(self._tensor(inputs)).float().cpu().numpy()

    @torch.no_grad()
    def draw_rows(self, inputs: np.ndarray, draws: int, rng: np.random.Generator) -> np.ndarray:
        rows, values = self._tensor(inputs), []
        self.module.eval()
        with seeded_torch(rng) as generator:
            for _ in range(draws):
                with fixed_sample(self.module, generator):
                    values.append(self.module(rows))
        return torch.stack(values).float().cpu().numpy()

    def train(self, batch: Batch, objective: Objective, rng: np.random.Generator) -> np.ndarray:
        module = self.module.train()
        with (
            torch.enable_grad(),
            seeded_torch(rng) as generator,
            fixed_sample(module, generator) if self.bayes else posterior_mean(module),
        ):
            outputs = torch.as_tensor(batch.outputs, device=self.options.device)
            values = module(self._tensor(batch.inputs)).gather(1, outputs[:, None])[:, 0]
            errors = values - self._tensor(batch.targets)
            fit = (self._tensor(batch.weights) * errors.square()).sum() / 2
            self.optimiser.zero_grad()
            (fit + self._penalty(objective)).backward()
        self.optimiser.step()
        return errors.detach().cpu().double().numpy()

    def _penalty(self, objective: Objective) -> Tensor | float:
        if not self.bayes:
            moved = sum(inputs * (p - start).square().sum() for p, start, inputs in self.anchors)
            return self.options.anchor / (2 * objective.rounds) * moved
        if self.bayes.prior == "anchored":
            for layer in self.converted:
                sigma = self.bayes.prior_sigma(_inputs_of(layer), objective.variance)
                layer.prior = PretrainedPrior(sigma)
        return objective.variance / objective.rounds * kl_divergence(self.module)

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array).to(next(self.module.parameters()))


@contextmanager
def seeded_torch(rng: np.random.Generator) -> Iterator[torch.Generator]:
    """Lend torch's global CPU generator, which a user's layers draw on, and put it back after."""
    generator = torch.default_generator
    before = generator.get_state()
    try:
        yield generator.manual_seed(int(rng.integers(2**63)))
    finally:
        generator.set_state(before)


def as_tensors(state: Any) -> Any:
    """A state dictionary from an archive, with its arrays turned back into tensors."""
    if isinstance(state, dict):
        return {key: as_tensors(value) for key, value in state.items()}
    return torch.from_numpy(state) if isinstance(state, np.ndarray) else state


def default_module(layers: list[np.ndarray]) -> nn.Module:
    modules: list[nn.Module] = []
    for layer in layers:
        linear = nn.Linear(len(layer) - 1, layer.shape[1], device="meta")
        linear.weight = nn.Parameter(torch.tensor(layer[:-1].T.copy()))
        linear.bias = nn.Parameter(torch.tensor(layer[-1]))
        modules += [linear, nn.ReLU()]
    return nn.Sequential(*modules[:-1])


def users_module(
    inputs: int, outputs: int, options: NetworkOptions, rng: np.random.Generator
) -> nn.Module:
    given = options.network
    assert given is not None
    wanted = f"network must map rows × {inputs} to rows × {outputs}"
    with seeded_torch(rng) as generator, torch.no_grad():
        module = copy.deepcopy(given) if isinstance(given, nn.Module) else given(inputs, outputs)
        if not isinstance(module, nn.Module) or not list(module.parameters()):
            raise UsageError(f"{wanted} as a torch.nn.Module with parameters")
        try:
            with fixed_sample(module, generator):
                result = module.eval()(torch.zeros(2, inputs).to(next(module.parameters())))
        except RuntimeError as error:
            raise UsageError(f"{wanted}, but it failed: {error}") from None
    if getattr(result, "shape", None) != (2, outputs):
        raise UsageError(f"{wanted}, but 2 rows gave {getattr(result, 'shape', type(result))}")
    return module


def _convert(module: nn.Module, options: BayesOptions) -> nn.Module:
    priors = {
        "anchored": PretrainedPrior(),
        "gaussian": GaussianPrior(options.prior_sigma1),
        "mixture": ScaleMixturePrior(options.prior_pi, options.prior_sigma1, options.prior_sigma2),
    }
    module = bayesianize(module, prior=priors[options.prior])
    if not bayes_layers(module):
        raise UsageError("network has no layer that can be made Bayesian")
    for layer in bayes_layers(module):
        layer.reset_sigma(options.init_sigma / _inputs_of(layer) ** 0.5)
    return module


def _inputs_of(layer: BayesModule) -> int:
    return layer.mu(layer.gaussian_names[0])[0].numel()


def _anchors(module: nn.Module) -> list[tuple[Tensor, Tensor, int]]:
    """Each parameter, its starting value, and the number of inputs of its layer."""
    anchors = {}
    for layer in module.modules():
        own = list(layer.parameters(recurse=False))
        inputs = max((p[0].numel() for p in own if p.ndim), default=1)
        anchors.update({p: (p, p.detach().clone(), inputs) for p in own})
    return list(anchors.values())


def _to_device(module: nn.Module, device: str) -> nn.Module:
    try:
        return module.to(device)
    except (RuntimeError, AssertionError, ImportError) as error:
        raise UsageError(f"device={device!r} cannot be used: {error}") from None
