"""Running a torch module on an agent's flat rows."""

import copy
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from banditlab.agents.flattening import AsGiven
from banditlab.agents.memory import chunks
from banditlab.agents.models.networks.seeding import DrawingFrom
from banditlab.errors import UsageError
from banditlab.nn.bayes.layers import BayesLinear
from banditlab.nn.bayes.modes import posterior_mean, without_fast_path

_NUMBERS_AT_ONCE = 2**18  # of inputs, to bound the memory that a pass takes


class Runner:
    """It tries the module once, to report a wrong one early and to see how it is to be run."""

    def __init__(self, module: nn.Module, layout: AsGiven, wanted: str) -> None:
        self.module, self.layout = module, layout
        self.lock = threading.RLock()  # a pass sets the module's modes
        frozen = {x for part in module.modules() if _is_frozen(part) for x in part.modules()}
        self._trains = [part.training and part not in frozen for part in module.modules()]
        self._takes_whole_numbers, self._draws = True, False
        try:
            self._try(wanted)
        except UsageError as first:
            self._takes_whole_numbers = False  # as a convolution cannot take bytes
            try:
                self._try(wanted)
            except UsageError:
                raise first from None

    def inputs(self, rows: np.ndarray) -> Any:
        like = next(self.module.parameters(), torch.zeros(()))

        def convert(array: np.ndarray) -> Tensor:
            is_kept = array.dtype.kind != "f" and self._takes_whole_numbers
            return torch.from_numpy(array).to(like.device, None if is_kept else like.dtype)

        return self.layout.unflatten(rows, convert)

    @contextmanager
    def running(self, generator: torch.Generator | None, trains: bool = False) -> Iterator[None]:
        """A part that is frozen, or that came in evaluation mode, stays in that mode."""
        with self.lock, without_fast_path(self.module), self._drawing_from(generator):
            for part, may_train in zip(self.module.modules(), self._trains, strict=True):
                vars(part)["training"] = trains and may_train
            with torch.inference_mode(False), torch.set_grad_enabled(trains):
                yield

    def outputs(self, rows: np.ndarray) -> np.ndarray:
        """For use inside `running`."""
        parts = chunks(max(len(rows), 1), max(_NUMBERS_AT_ONCE // rows.shape[1], 1))
        return np.concatenate([as_array(self.module(self.inputs(rows[x]))) for x in parts])

    def evaluated(self, rows: np.ndarray) -> np.ndarray:
        """With each weight at its mean."""
        with self.running(None), posterior_mean(self.module):
            return self.outputs(rows)

    def hidden(self, rows: np.ndarray) -> np.ndarray:
        """What its last layer reads, if it has a `hidden_width`."""
        found: list[np.ndarray] = []
        head = self.module.get_submodule(self._head)
        with self.lock, head.register_forward_pre_hook(lambda _, x: found.append(as_array(x[0]))):
            self.evaluated(rows)
        return np.concatenate(found)

    def copy(self) -> Self:
        """It shares the frozen weights."""
        with self.lock, torch.inference_mode(False):
            frozen = filter(_is_frozen, self.module.modules())
            shared = (x for part in frozen for x in part.parameters(recurse=False))
            return copy.deepcopy(self, {id(x): x for x in (self.layout, *shared)})

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "lock"}

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        vars(self).update(attributes, lock=threading.RLock())

    def _drawing_from(self, generator: torch.Generator | None) -> AbstractContextManager:
        return DrawingFrom(generator or torch.Generator()) if self._draws else nullcontext()

    def _try(self, wanted: str) -> None:
        trial, calls = self.copy(), list[Any]()
        for name, part in trial.module.named_modules():
            if isinstance(part, nn.Linear | BayesLinear):
                part.register_forward_hook(lambda _, x, y, name=name: calls.append((name, x, y)))
        try:
            with DrawingFrom(torch.Generator()) as drawing, posterior_mean(trial.module):
                for trains in (True, False):
                    calls.clear()
                    with trial.running(None, trains):
                        result = trial.module(self.inputs(np.tile(self.layout.example, (2, 1))))
        except (RuntimeError, IndexError, TypeError, ValueError) as error:
            raise UsageError(f"{wanted}, but it failed: {error}") from None
        if not isinstance(result, Tensor) or result.shape[:1] != (2,):
            raise UsageError(f"{wanted}, but 2 rows gave {getattr(result, 'shape', type(result))}")
        self.shape, self._draws = tuple(result.shape[1:]), drawing.was_used
        self.linear_layers = [name for name, *_ in calls]
        """Their names, in the order in which they run."""
        self._head, self.hidden_width = "", 0
        for name, given, last in calls[-1:]:
            if last is result and len(given) == self.linear_layers.count(name) == 1:
                self._head, self.hidden_width = name, given[0].shape[-1]


def as_array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().float().cpu().numpy()


def _is_frozen(module: nn.Module) -> bool:
    return bool(weights := list(module.parameters())) and not any(x.requires_grad for x in weights)
