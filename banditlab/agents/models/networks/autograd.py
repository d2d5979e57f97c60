"""Any torch module as a value network, on any device."""

import copy
import threading
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from banditlab.agents.models.networks.modules import DrawingFrom, new_generator
from banditlab.agents.models.networks.network import (
    Batch,
    Network,
    NetworkState,
    Objective,
    copy_with,
)
from banditlab.agents.models.networks.posteriors import Point
from banditlab.agents.models.networks.weights import ADAM_BETAS, ADAM_EPSILON
from banditlab.archive import as_tensors
from banditlab.errors import UsageError
from banditlab.nn import (
    fixed_sample,
    posterior_mean,
)

_READING = threading.RLock()  # a pass through Bayesian layers sets their mode


class AutogradNetwork(Network):
    """With point weights. The subclasses in `autograd_bayes.py` have a Gaussian for each."""

    def __init__(
        self,
        module: nn.Module,
        posterior: Point,
        device: str,
        shape: tuple[int, ...] | None,
        is_own: bool,
    ) -> None:
        self.posterior, self.device, self.shape = posterior, device, shape or (-1,)
        self.module, self.is_own = _to_device(module, device), is_own
        self.anchors = _anchors(module)
        named = list(module.named_parameters())
        groups = [
            {"params": [p for name, p in named if not name.endswith("_rho")]},
            {"params": [p for name, p in named if name.endswith("_rho")]},
        ]
        self.optimiser = torch.optim.Adam(groups, posterior.learning_rate, ADAM_BETAS, ADAM_EPSILON)
        self.rates = posterior.learning_rate, posterior.learning_rate

    @property
    def state(self) -> NetworkState:
        adam = self.optimiser.state_dict()["state"]
        return NetworkState(
            tensors=as_arrays(self._tensors()),
            anchors=as_arrays({str(i): start for i, (_, start, _) in enumerate(self.anchors)}),
            adam=as_arrays({str(position): moments for position, moments in adam.items()}),
        )

    @state.setter
    @torch.inference_mode(False)
    def state(self, state: NetworkState) -> None:
        self._load(as_tensors(state.tensors))
        adam = {int(position): as_tensors(moments) for position, moments in state.adam.items()}
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": adam})
        for position, (_, start, _) in enumerate(self.anchors):
            start.copy_(as_tensors(state.anchors[str(position)]))

    @torch.inference_mode(False)
    def start_from(self, tensors: dict[str, np.ndarray]) -> None:
        own = self._tensors()
        means = {x: tensors[x] for x in own if x in tensors and not x.endswith("_rho")}
        self._load(own | as_tensors(means))
        for parameter, start, _ in self.anchors:
            start.copy_(parameter.detach())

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
            fixed_sample(module, generator) if self.is_random else posterior_mean(module),
        ):
            outputs = torch.as_tensor(batch.outputs, device=self.device)
            values = module(self._rows(batch.inputs)).gather(1, outputs[:, None])[:, 0]
            targets = batch.targets.astype(np.float32)
            errors = objective.likelihood.slope(as_arrays(values.float()), targets)
            self._observe(values, batch, objective, rng)
            fit = values @ self._tensor(batch.weights * errors)  # it has the loss's gradient
            (fit + self._penalty(objective)).backward()
        self._step()
        return errors.astype(float)

    @torch.inference_mode(False)
    def frozen(self) -> Network:
        return copy_with(self, module=copy.deepcopy(self.module), optimiser=None)

    def _drawing_from(self, generator: torch.Generator) -> AbstractContextManager:
        return DrawingFrom(generator) if self.is_own else nullcontext()

    @property
    def _steps(self) -> int:
        return max((int(moments["step"]) for moments in self.optimiser.state.values()), default=0)

    def _step(self) -> None:
        for group, rate in zip(self.optimiser.param_groups, self.rates, strict=True):
            group["lr"] = rate * self.posterior.decay(self._steps + 1)
        self.optimiser.step()

    def _observe(
        self, values: Tensor, batch: Batch, objective: Objective, rng: np.random.Generator
    ) -> None:
        """It is shown each minibatch's values, before the step."""

    def _penalty(self, objective: Objective) -> Tensor | float:
        moved = sum(inputs * (p - start).square().sum() for p, start, inputs in self.anchors)
        return self.posterior.pull(objective) / 2 * moved

    def _tensors(self) -> dict[str, Tensor]:
        return dict(self.module.state_dict())

    def _load(self, tensors: dict[str, Tensor]) -> None:
        try:
            self.module.load_state_dict(tensors)
        except RuntimeError as error:
            raise UsageError(f"the network is not the one that was saved: {error}") from None

    def _rows(self, inputs: np.ndarray) -> Tensor:
        return self._tensor(inputs).reshape(len(inputs), *self.shape)

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array).to(next(self.module.parameters()))


def as_arrays(state: Any) -> Any:
    if isinstance(state, dict):
        return {key: as_arrays(value) for key, value in state.items()}
    if not isinstance(state, Tensor):
        return state
    return (state.float() if state.dtype == torch.bfloat16 else state).detach().cpu().numpy()


def _anchors(module: nn.Module) -> list[tuple[Tensor, Tensor, int]]:
    """Each parameter, its starting value, and the number of inputs of its layer."""
    anchors = {}
    for layer in module.modules():
        own = [p for name, p in layer.named_parameters(recurse=False) if not name.endswith("_rho")]
        inputs = max((p[0].numel() for p in own if p.ndim), default=1)
        anchors.update({p: (p, p.detach().clone(), inputs) for p in own})
    return list(anchors.values())


def _to_device(module: nn.Module, device: str) -> nn.Module:
    try:
        return module.to(device)
    except (RuntimeError, AssertionError, ImportError) as error:
        raise UsageError(f"device={device!r} cannot be used: {error}") from None
