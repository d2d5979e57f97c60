"""Predicting with many draws of the weights."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn
from torch.special import ndtr, ndtri
from torch.utils.data import DataLoader

from banditlab.nn.bayes.likelihoods import (
    Likelihood,
    require_likelihood,
    require_tensor,
)
from banditlab.nn.bayes.modes import fixed_sample, without_fast_path
from banditlab.nn.bayes.module import bayes_layers, require_bayesian

_BISECTIONS = 40
_TURNS: WeakKeyDictionary[nn.Module, Any] = WeakKeyDictionary()


@dataclass(frozen=True)
class Prediction:
    """The two uncertainties add up to the whole: variances, or for classes entropies in nats.

    Attributes:
        draws: For each draw of the weights, the expected target: a value, or probabilities.
        mean: Their mean.
        epistemic: The uncertainty that more data would remove.
        aleatoric: The uncertainty that it would not.
        noise: A Gaussian likelihood's deviation, or 0. If it depends on the input, it has the
            shape of `draws`.
    """

    draws: Tensor
    mean: Tensor
    epistemic: Tensor
    aleatoric: Tensor
    noise: Tensor | float

    def quantile(self, q: float | Sequence[float], *, noise: bool = True) -> Tensor:
        """Quantiles of a new observation; or, without `noise` or for classes, of `draws`."""
        levels = torch.as_tensor(q).to(self.draws)
        if not ((levels > 0) & (levels < 1)).all():
            raise ValueError(f"quantiles must lie strictly between 0 and 1, not {q}")
        if not (noise and torch.as_tensor(self.noise).any()):
            return self.draws.quantile(levels, dim=0)
        found = torch.stack([self._of_mixture(level) for level in levels.reshape(-1)])
        return found.reshape(*levels.shape, *self.mean.shape)

    def _of_mixture(self, level: Tensor) -> Tensor:
        low, high = (self.draws + self.noise * ndtri(level)).aminmax(dim=0)
        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            too_low = ndtr((middle - self.draws) / self.noise).mean(dim=0) < level
            low, high = middle.where(too_low, low), high.where(too_low, middle)
        return (low + high) / 2


@torch.no_grad()
def predict(
    model: nn.Module,
    inputs: Any,
    likelihood: Likelihood | None = None,
    *,
    draws: int = 100,
    generator: torch.Generator | None = None,
) -> Prediction:
    """Run `model`, in evaluation mode, once for each draw. No `likelihood` means no noise.

    Args:
        inputs: What `model` is called on, or a DataLoader. Of a batch that is a list or a tuple,
            the first item is taken. Every batch meets the same draws.
    """
    require_bayesian(model)
    require_likelihood(likelihood := Likelihood() if likelihood is None else likelihood)
    if draws < 1:
        raise ValueError(f"draws must be at least 1, not {draws}")
    with evaluating(model):
        if isinstance(inputs, DataLoader):
            each = _draws_for_batches(model, inputs, draws, generator)
        else:
            each = _draws(model, inputs, draws, generator)
    likelihood = likelihood._suited(model, each[0])
    noises: Any = list(map(likelihood.noise, each))
    noise = torch.stack(noises) if isinstance(noises[0], Tensor) else noises[0]
    shape = draws, *likelihood.expected(each[0]).shape
    expected = each if shape == each.shape else each.new_empty(shape)
    for at, outputs in enumerate(each):  # in place where it can be, since the draws may be large
        expected[at] = likelihood.expected(outputs)
    return Prediction(expected, expected.mean(0), *likelihood.uncertainties(expected, noise), noise)


def _draws(model: nn.Module, inputs: Any, draws: int, generator: torch.Generator | None) -> Tensor:
    found = []
    for _ in range(draws):
        with fixed_sample(model, generator):
            outputs = model(inputs)
        outputs = require_tensor(getattr(outputs, "prediction", outputs))  # PonderNet's
        # The uncertainties are small differences.
        found.append(outputs.float() if outputs.element_size() < 4 else outputs)
    return torch.stack(found)


def _draws_for_batches(
    model: nn.Module, loader: DataLoader, draws: int, generator: torch.Generator | None
) -> Tensor:
    """It reads the loader once, so one that shuffles still gives each example its own draws."""
    generator = generator or bayes_layers(model)[0].generator
    generator = generator or torch.Generator().manual_seed(int(torch.randint(2**62, ())))
    start, device, found = generator.get_state(), next(model.parameters()).device, []
    for batch in loader:
        inputs = batch[0] if isinstance(batch, list | tuple) else batch
        inputs = inputs.to(device) if isinstance(inputs, Tensor) else inputs
        found.append(_draws(model, inputs, draws, generator.set_state(start)))
    if not found:
        raise ValueError("the DataLoader gives no batch")
    if len(shapes := {tuple(x.shape[2:]) for x in found}) > 1:
        raise ValueError(
            f"an example's outputs have the shapes {sorted(shapes)} in different batches; pad "
            "every batch to one length"
        )
    return torch.cat(found, dim=1)


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """Threads take turns on one model, since its mode and its draw are shared."""
    with _TURNS.setdefault(bayes_layers(model)[0], threading.RLock()):
        before = {module: module.training for module in model.modules()}
        try:
            with without_fast_path(model.eval()):
                yield
        finally:
            for module, training in before.items():
                module.training = training
