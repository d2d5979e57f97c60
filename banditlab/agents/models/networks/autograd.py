"""Any torch module as a value network, on any device."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from banditlab.agents.models.networks.network import (
    Batch,
    Network,
    NetworkState,
    Objective,
    copy_with,
)
from banditlab.agents.models.networks.pondering import STEP_COUNT
from banditlab.agents.models.networks.posteriors import Point
from banditlab.agents.models.networks.runner import Runner, as_array
from banditlab.agents.models.networks.seeding import new_generator
from banditlab.agents.models.networks.stepping import Stepping
from banditlab.agents.models.networks.weights import ADAM_BETAS, ADAM_EPSILON
from banditlab.archive import as_tensors
from banditlab.errors import UsageError
from banditlab.nn import posterior_mean


class AutogradNetwork(Network):
    """With point weights. The subclasses in `autograd_bayes.py` have a Gaussian for each."""

    optimiser: Any

    def __init__(self, runner: Runner, posterior: Point) -> None:
        self.runner, self.posterior, self.hidden_width = runner, posterior, runner.hidden_width
        self.anchors = _anchors(runner.module)
        named = list(runner.module.named_parameters())
        groups = [
            {"params": [p for name, p in named if not name.endswith("_rho")]},
            {"params": [p for name, p in named if name.endswith("_rho")]},
        ]
        self.optimiser = torch.optim.Adam(groups, posterior.learning_rate, ADAM_BETAS, ADAM_EPSILON)
        self.rates = posterior.learning_rate, posterior.learning_rate

    @classmethod
    def prepared(cls, module: nn.Module, posterior: Any) -> nn.Module:
        """The module in the form in which this class trains it."""
        return module

    @property
    def module(self) -> nn.Module:
        return self.runner.module

    @property
    def state(self) -> NetworkState:
        adam = self.optimiser.state_dict()["state"] if self.optimiser else {}
        return NetworkState(
            tensors=as_arrays(self._tensors()),
            anchors=as_arrays({str(i): start for i, (_, start, _) in enumerate(self.anchors)}),
            adam=as_arrays({str(position): moments for position, moments in adam.items()}),
        )

    @state.setter
    @torch.inference_mode(False)
    def state(self, state: NetworkState) -> None:
        self._load(as_tensors(state.tensors))
        if self.optimiser:
            adam = {int(position): as_tensors(moments) for position, moments in state.adam.items()}
            self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": adam})
        for position, (_, start, _) in enumerate(self.anchors):
            start.copy_(as_tensors(state.anchors[str(position)]))

    @torch.inference_mode(False)
    def start_from(self, tensors: dict[str, np.ndarray]) -> None:
        """A layer may have been Bayesian then and not now, or the reverse."""
        own, saved = self._tensors(), {x.removesuffix("_mu"): y for x, y in tensors.items()}
        means = {x: saved.get(x.removesuffix("_mu")) for x in own if not x.endswith("_rho")}
        self._load(own | as_tensors({x: y for x, y in means.items() if y is not None}))
        for parameter, start, _ in self.anchors:
            start.copy_(parameter.detach())

    def mean(self, inputs: np.ndarray) -> np.ndarray:
        if not isinstance(module := self.module, Stepping):
            return self.runner.evaluated(inputs)
        with self.runner.lock:
            module.steps_taken = 0
            values = self.runner.evaluated(inputs)
            STEP_COUNT.steps += module.steps_taken
        STEP_COUNT.rows += len(inputs)
        return values

    def hidden(self, inputs: np.ndarray) -> np.ndarray:
        return self.runner.hidden(inputs)

    def sample(self, inputs: np.ndarray, draws: int, rng: np.random.Generator) -> np.ndarray:
        if not self.is_random:
            return super().sample(inputs, draws, rng)
        values = []
        with self.runner.running(generator := new_generator(rng)):
            for _ in range(draws):
                with self._drawn(generator):
                    values.append(self.runner.outputs(inputs))
        return np.array(values)

    def train(self, batch: Batch, objective: Objective, rng: np.random.Generator) -> np.ndarray:
        """The likelihood works on arrays, so a linear function with its gradient stands for it."""
        generator, likelihood = new_generator(rng), objective.likelihood
        with self.runner.running(generator, trains=True), self._drawn(generator):
            self.optimiser.zero_grad()
            values, shares, penalties = self._unrolled(batch)
            found, targets = as_array(values), batch.targets.astype(np.float32)[:, None]
            errors = likelihood.slope(found, targets)
            losses = self._tensor(likelihood.loss(found, targets))
            losses = losses + self._tensor(errors) * (values - values.detach())
            self._observe(values, batch.weights[:, None] * as_array(shares), objective, rng)
            fit = self._tensor(batch.weights) @ ((shares * losses).sum(dim=1) + penalties)
            (fit + self._penalty(objective)).backward()
            self._step()
        return np.sqrt(np.average(errors.astype(float) ** 2, 1, as_array(shares)))

    def frozen(self) -> Network:
        return copy_with(self, runner=self.runner.copy(), optimiser=None, anchors=[])

    def _drawn(self, generator: torch.Generator) -> AbstractContextManager:
        """Inside it, the network is one random draw."""
        return posterior_mean(self.module)

    def _unrolled(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor | float]:
        """Rows × steps of the played arms' values, and of their shares; and the rows' penalties."""
        inputs, own = self.runner.inputs(batch.inputs), np.arange(len(batch.outputs))
        if isinstance(self.module, Stepping):
            values, shares, penalties = self.module.unrolled(inputs)
            return values[own, :, batch.outputs], shares, penalties
        values = self.module(inputs)[own, batch.outputs][:, None]
        return values, torch.ones_like(values), 0.0

    @property
    def _steps(self) -> int:
        return max((int(moments["step"]) for moments in self.optimiser.state.values()), default=0)

    def _step(self) -> None:
        for group, rate in zip(self.optimiser.param_groups, self.rates, strict=True):
            group["lr"] = rate * self.posterior.decay(self._steps + 1)
        self.optimiser.step()

    def _observe(
        self, values: Tensor, weights: np.ndarray, objective: Objective, rng: np.random.Generator
    ) -> None:
        """It is shown each minibatch's values, before the step."""

    def _penalty(self, objective: Objective) -> Tensor | float:
        moved = sum(inputs * (p - start).square().sum() for p, start, inputs in self.anchors)
        return self.posterior.pull(objective) / 2 * moved

    def _tensors(self) -> dict[str, Tensor]:
        return dict(self.module.state_dict())

    def _load(self, tensors: dict[str, Tensor]) -> None:
        load_tensors(self.module, tensors)

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array).to(next(self.module.parameters()))


class AutogradDropout(AutogradNetwork):
    """It drops the inputs of each linear layer but a first one. The rows of a draw share a mask."""

    is_random = True

    def __init__(self, runner: Runner, posterior: Point, chance: float) -> None:
        super().__init__(runner, posterior)
        self.hidden_width = 0  # the masks give its uncertainty, and not a Bayesian last layer
        first = next(runner.module.named_parameters())[0].rpartition(".")[0]
        self.chance, self.layers = chance, [x for x in runner.linear_layers if x != first]
        if not self.layers:
            raise UsageError("for dropout, the network needs an nn.Linear after another layer")

    @contextmanager
    def _drawn(self, generator: torch.Generator) -> Iterator[None]:
        with ExitStack() as hooks, posterior_mean(self.module):
            for layer in map(self.module.get_submodule, dict.fromkeys(self.layers)):
                luck = torch.rand(layer.in_features, generator=generator)  # type: ignore[call-overload]
                kept = (luck >= self.chance) / (1 - self.chance)
                hooks.enter_context(
                    layer.register_forward_pre_hook(lambda _, x, kept=kept: x[0] * kept.to(x[0]))
                )
            yield


def load_tensors(module: nn.Module, tensors: dict[str, Tensor]) -> None:
    try:
        module.load_state_dict(tensors)
    except RuntimeError as error:
        raise UsageError(f"the network is not the one that was saved: {error}") from None


def as_arrays(state: Any) -> Any:
    if isinstance(state, dict):
        return {key: as_arrays(value) for key, value in state.items()}
    if not isinstance(state, Tensor):
        return state
    return (state.float() if state.dtype == torch.bfloat16 else state).detach().cpu().numpy()


def _anchors(module: nn.Module) -> list[tuple[Tensor, Tensor, int]]:
    """Each parameter that trains, its starting value, and the number of inputs of its layer."""
    anchors = {}
    for layer in module.modules():
        own = [p for name, p in layer.named_parameters(recurse=False) if not name.endswith("_rho")]
        inputs = max((p[0].numel() for p in own if p.ndim), default=1)
        anchors.update({p: (p, p.detach().clone(), inputs) for p in own if p.requires_grad})
    return list(anchors.values())
