"""What PonderNet and its baselines share: a step module, applied to the rows still running."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from banditlab.nn.ponder.halting import PonderLoss, require_steps

Rows = Tensor | tuple[Tensor, ...] | dict[str, Tensor]
"""A tensor, or a tuple or dictionary of them, each with the batch first."""
TaskLoss = Callable[[Tensor], Tensor]
"""From a batch of predictions to a loss for each example."""


class Pondered(NamedTuple):
    prediction: Tensor
    steps: Tensor
    """The steps that each row used."""


class Stage(NamedTuple):
    """One step, for the `rows` of the batch that took it. Clear `going` to halt some of them."""

    number: int
    is_last: bool
    rows: Tensor
    prediction: Tensor
    state: Rows
    halt_logit: Tensor
    going: Tensor


class Ponderer(nn.Module, ABC):
    """Repeats `step(inputs, state) -> (prediction, state, halt_logit)`, from the state None."""

    def __init__(self, step: nn.Module, max_steps: int) -> None:
        super().__init__()
        if not callable(step):
            raise TypeError(f"step must be a module, not a {type(step).__name__}")
        require_steps(max_steps)
        self.step, self.max_steps = step, max_steps

    @abstractmethod
    def loss(
        self, inputs: Rows, task_loss: TaskLoss, *, max_steps: int | None = None
    ) -> PonderLoss:
        """The training loss, given a function from predictions to a loss for each example."""

    def _stages(self, inputs: Rows, max_steps: int | None) -> Iterator[Stage]:
        limit = self.max_steps if max_steps is None else max_steps
        require_steps(limit)
        first = parts(inputs)[0]
        rows, state = torch.arange(len(first), device=first.device), None
        for number in range(1, limit + 1):
            prediction, state, halt_logit = _checked(self.step(inputs, state), len(rows))
            going = torch.ones_like(rows, dtype=torch.bool)
            yield Stage(number, number == limit, rows, prediction, state, halt_logit, going)
            if not going.all():
                kept = going.nonzero()[:, 0]
                if not len(kept):
                    return
                rows, inputs, state = rows[kept], _take(inputs, kept), _take(state, kept)


class FixedDepth(Ponderer):
    """The baseline that always takes `max_steps` steps, and ignores the halting logit."""

    def forward(self, inputs: Rows, *, max_steps: int | None = None) -> Pondered:
        for stage in self._stages(inputs, max_steps):  # noqa: B007
            pass
        return Pondered(stage.prediction, torch.full_like(stage.rows, stage.number))

    def loss(
        self, inputs: Rows, task_loss: TaskLoss, *, max_steps: int | None = None
    ) -> PonderLoss:
        prediction, steps = self(inputs, max_steps=max_steps)
        task = each_example(task_loss, prediction).mean()
        return PonderLoss(task, task, torch.zeros_like(task), steps.to(task).mean())


def each_example(task_loss: TaskLoss, prediction: Tensor) -> Tensor:
    losses = task_loss(prediction)
    if not isinstance(losses, Tensor) or losses.shape not in [
        (len(prediction),),
        (len(prediction), 1),
    ]:
        raise ValueError(
            f"the task loss must give one value for each of the {len(prediction)} examples, not "
            f"{_shape(losses)}; use reduction='none', and sum over any other dimension"
        )
    return losses.reshape(-1)


def weighted(weights: Tensor, values: Tensor) -> Tensor:
    """`values` times `weights`, whose dimensions are its leading ones."""
    return weights.reshape(*weights.shape, *[1] * (values.ndim - weights.ndim)) * values


def parts(rows: Rows) -> tuple[Tensor, ...]:
    if isinstance(rows, dict):
        return tuple(rows.values())
    return tuple(rows) if isinstance(rows, tuple | list) else (rows,)


def rebuilt(like: Any, values: list[Any]) -> Any:
    """The inverse of `parts`."""
    if isinstance(like, dict):
        return dict(zip(like, values, strict=True))
    if isinstance(like, tuple | list):
        return getattr(like, "_make", type(like))(values)
    return values[0]


def _take(rows: Rows, kept: Tensor) -> Rows:
    return rebuilt(rows, [None if part is None else part[kept] for part in parts(rows)])


def _checked(result: Any, rows: int) -> tuple[Tensor, Rows, Tensor]:
    if not isinstance(result, tuple | list) or len(result) != 3:
        got = f"{len(result)} values" if isinstance(result, tuple | list) else _shape(result)
        raise ValueError(f"a step module must return (prediction, state, halt_logit), not {got}")
    prediction, state, halt_logit = result
    for name, value in [("prediction", prediction), *(("state", part) for part in parts(state))]:
        if not isinstance(value, Tensor) or value.shape[:1] != (rows,):
            raise ValueError(
                f"the step module's {name} must be a tensor whose first dimension is the batch "
                f"of {rows}, not {_shape(value)}"
            )
    if not isinstance(halt_logit, Tensor) or halt_logit.shape not in [(rows,), (rows, 1)]:
        raise ValueError(
            f"the step module's halt_logit must have shape ({rows},), not {_shape(halt_logit)}"
        )
    if halt_logit.isnan().any():
        raise ValueError("the step module's halt_logit is NaN; look for bad inputs or divergence")
    return prediction, state, halt_logit.reshape(rows)


def _shape(value: Any) -> str:
    return f"shape {tuple(value.shape)}" if isinstance(value, Tensor) else type(value).__name__
