"""Adaptive Computation Time (Graves 2016, arXiv:1603.08983)."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from banditlab.nn.ponder.base import (
    Pondered,
    Ponderer,
    Rows,
    TaskLoss,
    each_example,
    parts,
    rebuilt,
    weighted,
)
from banditlab.nn.ponder.halting import PonderLoss, require_chance, require_weight


class Averaged(NamedTuple):
    prediction: Tensor
    state: Rows
    steps: Tensor
    remainder: Tensor


class ACT(Ponderer):
    """Halts once the summed halting values reach 1 − `epsilon`, and averages the steps by them.

    Args:
        step: As for `PonderNet`.
        max_steps: The step limit, unless a call gives its own.
        tau: The loss adds this times the steps plus the remainder.
        halt_bias: Added to each halting logit, so that an untrained network takes few steps.
    """

    def __init__(
        self,
        step: nn.Module,
        max_steps: int = 20,
        *,
        tau: float = 0.01,
        epsilon: float = 0.01,
        halt_bias: float = 1.0,
    ) -> None:
        super().__init__(step, max_steps)
        require_weight("tau", tau)
        require_chance("epsilon", epsilon)
        self.tau, self.epsilon, self.halt_bias = tau, epsilon, halt_bias

    def forward(self, inputs: Rows, *, max_steps: int | None = None) -> Pondered:
        averaged = self.average(inputs, max_steps=max_steps)
        return Pondered(averaged.prediction, averaged.steps)

    def average(self, inputs: Rows, *, max_steps: int | None = None) -> Averaged:
        """The weighted means of predictions and states, and the last step's weight."""
        for stage in self._stages(inputs, max_steps):
            rows, values = stage.rows, (stage.prediction, *parts(stage.state))
            if stage.number == 1:
                sums = [torch.zeros_like(value) for value in values]
                remainder, steps = torch.ones_like(stage.halt_logit), torch.zeros_like(rows)
            wanted, left = torch.sigmoid(stage.halt_logit + self.halt_bias), remainder[rows]
            going = (left - wanted > self.epsilon) & (not stage.is_last)
            weights = torch.where(going, wanted, left)
            sums = [
                total.index_add(0, rows, weighted(weights, value).to(total))
                for total, value in zip(sums, values, strict=True)
            ]
            remainder = remainder.index_add(0, rows, -wanted * going)
            steps[rows] = stage.number
            stage.going.copy_(going)
        return Averaged(sums[0], rebuilt(stage.state, sums[1:]), steps, remainder)

    def loss(
        self, inputs: Rows, task_loss: TaskLoss, *, max_steps: int | None = None
    ) -> PonderLoss:
        """The task loss of the averaged prediction, plus the cost of the steps."""
        prediction, _, steps, remainder = self.average(inputs, max_steps=max_steps)
        task = each_example(task_loss, prediction).mean()
        penalty = self.tau * (steps + remainder).mean()
        return PonderLoss(task + penalty, task, penalty, steps.to(task).mean())
