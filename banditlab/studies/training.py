"""The training loop that the studies share."""

import copy
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from banditlab.archive import as_tensors, pack, read_archive
from banditlab.errors import UsageError
from banditlab.harness.workers.processes import Send
from banditlab.harness.workers.progress import Reporter
from banditlab.threads import one_thread

_KIND = "training checkpoint"
_WARM_SHARE, _COOL_SHARE = 0.02, 0.4

History = list[dict[str, float]]
Optimisers = list[torch.optim.Optimizer]


class Trainer:
    """Each update's randomness depends only on the seed and its number, so resuming is exact."""

    def __init__(self, updates: int, seed: int, checkpoint: Path, send: Send) -> None:
        self.updates, self.seed = updates, seed
        self._checkpoint, self._report = checkpoint, Reporter(send)

    @contextmanager
    def isolated(self) -> Iterator[None]:
        """Seed torch and use one thread, then restore both."""
        with torch.random.fork_rng(range(torch.cuda.device_count())), one_thread():
            _seed_torch(self.seed)
            yield

    def rising(self, first: int, last: int, share: float, update: int) -> int:
        """A curriculum: from `first` to `last` in even stages, over this share of the updates."""
        if update >= share * self.updates:
            return last
        return min(last, first + int((last - first) * update / (share * self.updates)))

    def fit(
        self,
        model: nn.Module,
        optimisers: Optimisers,
        loss_at: Callable[[int, np.random.Generator], Tensor],
        validate: Callable[[], dict[str, float]] | None = None,
        *,
        validations: int = 10,
        clip: float | None = None,
        anneal: bool = True,
        least_warm_up: int = 0,
    ) -> History:
        """Train `model`, and leave it at the validation with the lowest `"error"`.

        With `anneal`, the learning rates rise at the start and fall to zero at the end. The rise
        takes at least `least_warm_up` updates, or half of a short run.
        """
        warm_up = max(_WARM_SHARE * self.updates, min(least_warm_up, self.updates / 2))
        rates = [group["lr"] for group in _groups(optimisers)]
        state: dict[str, Any] = {"done": 0, "history": [], "best": None}
        if self._checkpoint.exists():
            state = as_tensors(read_archive(_KIND, self._checkpoint).content)
            model.load_state_dict(state.pop("model"))
            for optimiser, saved in zip(optimisers, state.pop("optimisers"), strict=True):
                optimiser.load_state_dict(as_tensors(saved))

        def checkpoint() -> bytes:
            saved = [optimiser.state_dict() for optimiser in optimisers]
            return pack(_KIND, state | {"model": model.state_dict(), "optimisers": saved})

        model.train()
        for update in range(state["done"], self.updates):
            rng = np.random.default_rng([self.seed, update])
            _seed_torch(int(rng.integers(2**63)))
            for group, rate in zip(_groups(optimisers), rates, strict=True):
                group["lr"] = rate * (_annealing(update, warm_up, self.updates) if anneal else 1)
            _descend(model, optimisers, loss_at(update, rng), clip)
            state["done"] = done = update + 1
            if (
                validate
                and done * validations // self.updates > update * validations // self.updates
            ):
                _validate(model, validate, state)
            self._report(done, checkpoint)
        if state["best"]:
            model.load_state_dict(state["best"])
        model.eval()
        _seed_torch(self.seed)  # for whatever is measured next
        return state["history"]


def _seed_torch(seed: int) -> None:
    """`torch.manual_seed` takes as long as a small update, and queues work for absent devices."""
    torch.default_generator.manual_seed(seed)
    if torch.cuda.is_available():
        torch.cuda.manual_seed_all(seed)


def _annealing(update: int, warm_up: float, updates: int) -> float:
    return min(1, (update + 1) / warm_up, (1 - update / updates) / _COOL_SHARE)


def _groups(optimisers: Optimisers) -> list[dict[str, Any]]:
    return [group for optimiser in optimisers for group in optimiser.param_groups]


def _descend(model: nn.Module, optimisers: Optimisers, loss: Tensor, clip: float | None) -> None:
    if not math.isfinite(loss.item()):
        raise UsageError("training diverged; try a lower step size, from those in --settings")
    for optimiser in optimisers:
        optimiser.zero_grad()
    loss.backward()
    if clip:
        nn.utils.clip_grad_norm_(model.parameters(), clip, foreach=True)
    for optimiser in optimisers:
        optimiser.step()


@torch.no_grad()
def _validate(
    model: nn.Module, validate: Callable[[], dict[str, float]], state: dict[str, Any]
) -> None:
    model.eval()
    state["history"].append(scores := {"update": state["done"], **validate()})
    model.train()
    if scores["error"] <= min(earlier["error"] for earlier in state["history"]):
        state["best"] = copy.deepcopy(model.state_dict())
