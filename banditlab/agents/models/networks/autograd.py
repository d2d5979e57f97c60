"""Any torch module as a value network, on any device."""

import copy
import threading
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from banditlab.agents.kernels.adam import ADAM_BETAS, ADAM_EPSILON
from banditlab.agents.models.networks.modules import DrawingFrom, new_generator
from banditlab.agents.models.networks.network import (
    Batch,
    Network,
    NetworkState,
    Objective,
    copy_with,
)
from banditlab.agents.models.networks.posteriors import MeanField, Point
from banditlab.archive import as_tensors
from banditlab.errors import UsageError
from banditlab.nn import (
    GaussianPrior,
    PretrainedPrior,
    ScaleMixturePrior,
    fixed_sample,
    kl_divergence,
    posterior_mean,
)
from banditlab.nn.bayes.convert import warn_of_point_weights, with_twins
from banditlab.nn.bayes.module import BayesModule, bayes_layers

_READING = threading.RLock()  # a pass through Bayesian layers sets their mode


class AutogradNetwork(Network):
    """A Bayesian agent converts a plain module; one with Bayesian layers keeps its own priors."""

    def __init__(
        self,
        module: nn.Module,
        posterior: Point,
        device: str,
        shape: tuple[int, ...] | None,
        is_own: bool,
    ) -> None:
        self.is_own = is_own
        self.posterior, self.device, self.shape = posterior, device, shape or (-1,)
        self.bayes = posterior if isinstance(posterior, MeanField) else None
        self.is_random = self.bayes is not None
        self.converted: list[BayesModule] = []
        if self.bayes and not bayes_layers(module):
            module = _convert(module, self.bayes)
            self.converted = bayes_layers(module)
        self.module = _to_device(module, device)
        self.anchors = [] if self.bayes else _anchors(module)
        named = list(module.named_parameters())
        groups = [
            {"params": [p for name, p in named if not name.endswith("_rho")]},
            {"params": [p for name, p in named if name.endswith("_rho")]},
        ]
        self.optimiser = torch.optim.Adam(groups, posterior.learning_rate, ADAM_BETAS, ADAM_EPSILON)
        rate = posterior.learning_rate
        self.rates = rate, self.bayes.rho_learning_rate if self.bayes else rate

    @property
    def state(self) -> NetworkState:
        adam = self.optimiser.state_dict()["state"]
        return NetworkState(
            tensors=_as_arrays(dict(self.module.state_dict())),
            anchors=_as_arrays({str(i): start for i, (_, start, _) in enumerate(self.anchors)}),
            adam=_as_arrays({str(position): moments for position, moments in adam.items()}),
        )

    @state.setter
    @torch.inference_mode(False)
    def state(self, state: NetworkState) -> None:
        try:
            self.module.load_state_dict(as_tensors(state.tensors))
        except RuntimeError as error:
            raise UsageError(f"the network is not the one that was saved: {error}") from None
        adam = {int(position): as_tensors(moments) for position, moments in state.adam.items()}
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": adam})
        for position, (_, start, _) in enumerate(self.anchors):
            start.copy_(as_tensors(state.anchors[str(position)]))

    @torch.no_grad()
    def mean(self, inputs: np.ndarray) -> np.ndarray:
        with _READING, posterior_mean(self.module):
            return self.module.eval()(self._rows(inputs)).float().cpu().numpy()

    @torch.no_grad()
    def sample(self, inputs: np.ndarray, draws: int, rng: np.random.Generator) -> np.ndarray:
        rows, values = self._rows(inputs), []
        with _READING, self._drawing_from(generator := new_generator(rng)):
            self.module.eval()
            for _ in range(draws):
                with fixed_sample(self.module, generator):
                    values.append(self.module(rows))
        return torch.stack(values).float().cpu().numpy()

    @torch.inference_mode(False)
    def train(self, batch: Batch, objective: Objective, rng: np.random.Generator) -> np.ndarray:
        module = self.module.train()
        self.optimiser.zero_grad()
        with (
            torch.enable_grad(),
            self._drawing_from(generator := new_generator(rng)),
            fixed_sample(module, generator) if self.bayes else posterior_mean(module),
        ):
            outputs = torch.as_tensor(batch.outputs, device=self.device)
            values = module(self._rows(batch.inputs)).gather(1, outputs[:, None])[:, 0]
            targets = batch.targets.astype(np.float32)
            errors = objective.likelihood.slope(_as_arrays(values.float()), targets)
            fit = values @ self._tensor(batch.weights * errors)  # it has the loss's gradient
            (fit + self._penalty(objective)).backward()
        self._step()
        return errors.astype(float)

    @torch.inference_mode(False)
    def frozen(self) -> Network:
        return copy_with(self, module=copy.deepcopy(self.module), optimiser=None)

    def _drawing_from(self, generator: torch.Generator) -> AbstractContextManager:
        return DrawingFrom(generator) if self.is_own else nullcontext()

    def _step(self) -> None:
        done = max((int(moments["step"]) for moments in self.optimiser.state.values()), default=0)
        for group, rate in zip(self.optimiser.param_groups, self.rates, strict=True):
            group["lr"] = rate * self.posterior.decay(done + 1)
        self.optimiser.step()

    def _penalty(self, objective: Objective) -> Tensor | float:
        if not self.bayes:
            moved = sum(inputs * (p - start).square().sum() for p, start, inputs in self.anchors)
            return self.posterior.anchor / (2 * objective.rounds) * moved
        if self.bayes.prior == "anchored":
            for layer in self.converted:
                sigma = self.bayes.prior_sigma(_inputs_of(layer), objective.variance)
                layer.prior = PretrainedPrior(sigma)
        return objective.variance / objective.rounds * kl_divergence(self.module)

    def _rows(self, inputs: np.ndarray) -> Tensor:
        return self._tensor(inputs).reshape(len(inputs), *self.shape)

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array).to(next(self.module.parameters()))


# Saved agents hold point weights for these. A network may come with their twins instead.
_KEPT_AS_POINTS = (nn.MultiheadAttention, nn.LayerNorm, nn.RNN, nn.RNNCell, nn.GRUCell, nn.LSTMCell)


def _as_arrays(state: Any) -> Any:
    if isinstance(state, dict):
        return {key: _as_arrays(value) for key, value in state.items()}
    if not isinstance(state, Tensor):
        return state
    return (state.float() if state.dtype == torch.bfloat16 else state).detach().cpu().numpy()


def _convert(module: nn.Module, config: MeanField) -> nn.Module:
    priors = {
        "anchored": PretrainedPrior(),
        "gaussian": GaussianPrior(config.prior_sigma1),
        "mixture": ScaleMixturePrior(config.prior_pi, config.prior_sigma1, config.prior_sigma2),
    }
    layers = [layer for layer in module.modules() if type(layer) not in _KEPT_AS_POINTS]
    warn_of_point_weights(module := with_twins(module, layers, priors[config.prior]))
    if not bayes_layers(module):
        raise UsageError("network has no layer that can be made Bayesian")
    for layer in bayes_layers(module):
        layer.reset_sigma(config.init_sigma / _inputs_of(layer) ** 0.5)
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
