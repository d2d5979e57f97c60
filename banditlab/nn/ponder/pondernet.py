"""PonderNet around any step module."""

import math
from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from banditlab.nn.ponder.base import (
    Pondered,
    Ponderer,
    Rows,
    TaskLoss,
    each_example,
    parts,
    weighted,
)
from banditlab.nn.ponder.halting import (
    PonderLoss,
    Truncation,
    expected_steps,
    halting_distribution,
    ponder_loss,
    require_chance,
    require_truncation,
    require_weight,
)


class Unrolled(NamedTuple):
    """Both are batch × steps first."""

    predictions: Tensor
    log_halting: Tensor


class PonderNet(Ponderer):
    """Learns how many steps each input needs. Train it on `loss`, and call it to evaluate.

    Args:
        step: Maps `(inputs, state)` to `(prediction, state, halt_logit)`; the first state is None.
        max_steps: The step limit, unless a call gives its own.
        lambda_p: The geometric prior's chance of halting at a step.
        beta: The weight of the KL from the halting distribution to that prior.
        epsilon: Unrolling stops once every row has less than this chance of going on. The
            prior is truncated at the same step.
        truncation: What `halting_distribution` does with the mass beyond the last step.
        every_step: The weight of the mean loss over all steps, an addition to the paper's loss.
            It trains steps at which no row halts yet, so unrolling then goes to the limit.
    """

    def __init__(
        self,
        step: nn.Module,
        max_steps: int = 20,
        *,
        lambda_p: float = 0.2,
        beta: float = 0.01,
        epsilon: float = 0.05,
        truncation: Truncation = "last",
        every_step: float = 0.0,
    ) -> None:
        super().__init__(step, max_steps)
        require_chance("lambda_p", lambda_p)
        require_weight("beta", beta)
        require_weight("every_step", every_step)
        require_truncation(truncation)
        if not 0 <= epsilon < 1:
            raise ValueError(f"epsilon must be at least 0 and below 1, not {epsilon}")
        self.lambda_p, self.beta, self.every_step = lambda_p, beta, every_step
        self.epsilon, self.truncation = epsilon, truncation

    def forward(
        self,
        inputs: Rows,
        *,
        max_steps: int | None = None,
        halting: Literal["sample", "threshold", "expectation"] = "sample",
        threshold: float = 0.5,
        generator: torch.Generator | None = None,
    ) -> Pondered:
        """Each row's prediction and steps. A row that has halted is not computed again.

        With `truncation="normalize"` the chances depend on later steps, so every row is unrolled.

        Args:
            halting: `"sample"` halts at each step with chance λₙ. `"threshold"` halts once the
                summed chance of having halted reaches `threshold`. `"expectation"` unrolls, and
                weights each step's prediction and number by its chance.
        """
        if halting == "expectation":
            predictions, log_halting = self.unroll(inputs, max_steps=max_steps)
            chances = log_halting.exp()
            return Pondered(weighted(chances, predictions).sum(dim=1), expected_steps(chances))
        if halting not in ("sample", "threshold"):
            raise ValueError(
                f"halting must be 'sample', 'threshold' or 'expectation', not {halting!r}"
            )
        require_chance("threshold", threshold)
        first = parts(inputs)[0]
        # A row halts when its chance of still going on falls to its floor. With a uniform floor,
        # that happens at step n with chance λₙ.
        floors = torch.full((len(first),), 1 - threshold, device=first.device)
        if halting == "sample":
            device = generator.device if generator else first.device
            floors = torch.rand(len(first), generator=generator, device=device).to(first.device)
        if self.truncation == "normalize":
            predictions, log_halting = self.unroll(inputs, max_steps=max_steps)
            passed = (1 - log_halting.exp().cumsum(dim=1)[:, :-1] > floors[:, None]).sum(dim=1)
            return Pondered(predictions[range(len(first)), passed], passed + 1)
        going_on = torch.ones_like(floors)
        for stage in self._stages(inputs, max_steps):
            if stage.number == 1:
                prediction, steps = stage.prediction.clone(), torch.ones_like(stage.rows)
            else:
                prediction[stage.rows], steps[stage.rows] = stage.prediction, stage.number
            going_on[stage.rows] *= torch.sigmoid(-stage.halt_logit.detach()).to(going_on)
            stage.going.copy_((going_on > floors)[stage.rows])
        return Pondered(prediction, steps)

    def unroll(self, inputs: Rows, *, max_steps: int | None = None) -> Unrolled:
        """Every step's prediction, and the logarithm of the chance of halting there."""
        predictions, logits = [], []
        log_going_on: Tensor | float = 0.0
        epsilon = 0 if self.every_step else self.epsilon
        for stage in self._stages(inputs, max_steps):
            predictions.append(stage.prediction)
            logits.append(stage.halt_logit)
            log_going_on = going = logsigmoid(-stage.halt_logit.detach()) + log_going_on
            # Cut to one step, the loss would ignore the halting logit, and never recover.
            if epsilon and stage.number > 1 and (going < math.log(epsilon)).all():
                break
        log_halting = halting_distribution(torch.stack(logits, dim=1), self.truncation, log=True)
        return Unrolled(torch.stack(predictions, dim=1), log_halting)

    def loss(
        self, inputs: Rows, task_loss: TaskLoss, *, max_steps: int | None = None
    ) -> PonderLoss:
        """The ponder loss, given a function from predictions to a loss for each example."""
        predictions, log_halting = self.unroll(inputs, max_steps=max_steps)
        losses = [each_example(task_loss, prediction) for prediction in predictions.unbind(dim=1)]
        by_step = torch.stack(losses, dim=1)
        return ponder_loss(
            by_step, log_halting, self.lambda_p, self.beta, every_step=self.every_step
        )
