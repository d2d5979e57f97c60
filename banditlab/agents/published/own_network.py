"""A user's torch module in the published agents that have their own rule for training."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from banditlab.agents.inputs import Inputs
from banditlab.agents.memory import History
from banditlab.agents.models.model import require_finite
from banditlab.agents.models.networks import modules
from banditlab.agents.models.networks.autograd import as_arrays, load_tensors
from banditlab.agents.models.networks.network import NetworkState, copy_with
from banditlab.agents.models.networks.runner import as_array
from banditlab.agents.models.networks.seeding import new_generator
from banditlab.archive import as_tensors
from banditlab.nn.bayes.modes import differentiable, posterior_mean


class _OwnNetwork:
    """Training gives a new one, since a posterior may be reading this."""

    kept: list[Tensor]
    """What the rule keeps for each tensor of weights."""

    @torch.inference_mode(False)
    def __init__(self, options: Any, inputs: Inputs, rng: np.random.Generator) -> None:
        read = inputs.as_given or inputs.features
        sizes = modules.sizes_of(read), inputs.outputs
        module = modules.users_module(options.network, *sizes, rng, "network")
        self.runner = modules.runner_for(module, read, inputs.outputs, options.device)
        self.kept = [self._start(weights.detach()) for weights in self.theta]

    @property
    def theta(self) -> list[Tensor]:
        return [weights for weights in self.runner.module.parameters() if weights.requires_grad]

    @property
    def state(self) -> NetworkState:
        kept = {str(position): tensor for position, tensor in enumerate(self.kept)}
        return NetworkState(as_arrays(dict(self.runner.module.state_dict())), as_arrays(kept), {})

    @state.setter
    @torch.inference_mode(False)
    def state(self, state: NetworkState) -> None:
        load_tensors(self.runner.module, as_tensors(state.tensors))
        for position, tensor in enumerate(self.kept):
            tensor.copy_(as_tensors(state.anchors[str(position)]))

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return self.runner.evaluated(x)

    def _start(self, weights: Tensor) -> Tensor:
        return weights.clone()

    def _gradient(self, outputs: Tensor, slopes: np.ndarray) -> tuple[Tensor, ...]:
        given = torch.as_tensor(slopes).to(outputs)
        return torch.autograd.grad(outputs, self.theta, given, True, materialize_grads=True)

    def _outputs(self, x: np.ndarray) -> Tensor:
        return self.runner.module(self.runner.inputs(x))

    @contextmanager
    def _running(self, generator: torch.Generator | None, trains: bool = False) -> Iterator[None]:
        module = self.runner.module
        with (
            self.runner.running(generator, trains),
            posterior_mean(module),
            torch.enable_grad(),
            differentiable(module),
        ):
            yield


class OwnRMSNetwork(_OwnNetwork):
    """As `RMSNetwork`. It keeps RMSProp's mean squares."""

    @property
    def width(self) -> int:
        return self.runner.hidden_width

    def last_hidden_layer(self, x: np.ndarray) -> np.ndarray:
        return self.runner.hidden(x)

    def trained(self, history: History, options: Any, rng: np.random.Generator) -> Self:
        new, size = (
            copy_with(self, runner=self.runner.copy()),
            min(options.batch_size, len(history)),
        )
        # Batch normalisation cannot train on one row.
        with new._running(new_generator(rng), trains=size > 1):
            new.kept = [squares.clone() for squares in self.kept]
            for step in range(options.steps):
                x, arms, rewards, weights = history[
                    rng.integers(len(history), size=size)
                ].observations()
                values = new._outputs(x)[np.arange(size), arms]
                slopes = 2 * weights * (as_array(values) - rewards) / weights.sum()
                largest = max(np.abs(slopes).max(), 1.0)  # so that no reward overflows float32
                gradient = new._gradient(values, slopes / largest)
                norm = sum(float(part.square().sum()) for part in gradient) ** 0.5
                require_finite(norm)
                factor = min(largest, options.largest_norm / (norm or 1))
                rate = options.learning_rate / (1 + options.decay * step)
                for theta, squares, part in zip(new.theta, new.kept, gradient, strict=True):
                    squares.lerp_((factor * part) ** 2, 0.1)
                    theta.data -= rate * factor * part / (squares + 1e-10).sqrt()
        return new

    def _start(self, weights: Tensor) -> Tensor:
        return torch.ones_like(weights)


class OwnLinearised(_OwnNetwork):
    """For NeuralUCB and NeuralTS. It keeps θ₀. Their f is not random, so it stays in eval mode."""

    def squared_gradient(self, x: np.ndarray, arm: int) -> list[np.ndarray]:
        with self._running(None):
            return next(self._squared_gradients(self._outputs(x), [arm]))

    def moments(self, x: np.ndarray, z: list[np.ndarray]) -> np.ndarray:
        """2 × rows × arms: f, and gᵀ Z⁻¹ g."""
        found = np.empty((2, len(x), *self.runner.shape))
        with self._running(None):
            for at in range(len(x)):
                found[0, at] = as_array(outputs := self._outputs(x[at : at + 1]))
                for arm, squares in enumerate(
                    self._squared_gradients(outputs, range(len(found.T)))
                ):
                    found[1, at, arm] = sum((a / b).sum() for a, b in zip(squares, z, strict=True))
        return found

    def descended(
        self, x: np.ndarray, arms: np.ndarray, targets: np.ndarray, rates: np.ndarray, kept: float
    ) -> Self:
        """An implicit step for each row, as in `disjoint.descend`. Then θ − θ₀ shrinks."""
        new = copy_with(self, runner=self.runner.copy())
        theta = [weights.data for weights in new.theta]
        with new._running(None):
            for at, arm in enumerate(arms):
                value = new._outputs(x[at : at + 1])[0, arm]
                gradient = new._gradient(value, np.ones(()))
                length = sum(float(part.square().sum()) for part in gradient)
                step = rates[at] * (value.item() - targets[at]) / (1 + rates[at] * length)
                require_finite(step)
                for weights, part in zip(theta, gradient, strict=True):
                    weights.sub_(part, alpha=step)
            for weights, start in zip(theta, self.kept, strict=True):
                weights.lerp_(start, 1 - kept)
        return new

    def _squared_gradients(self, outputs: Tensor, arms: Any) -> Iterator[list[np.ndarray]]:
        for arm in arms:
            gradient = self._gradient(outputs, np.eye(1, outputs.shape[1], arm))
            yield [as_array(part) ** 2 for part in gradient]
