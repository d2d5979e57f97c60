"""PonderNet's halting distribution, prior and loss, as pure functions."""

import math
from typing import Literal, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid, pad

Truncation = Literal["last", "normalize"]


class PonderLoss(NamedTuple):
    """Each is a mean over the batch, and `total = task + penalty`."""

    total: Tensor
    task: Tensor
    penalty: Tensor
    steps: Tensor


def halting_distribution(
    halt_logits: Tensor, truncation: Truncation = "last", *, log: bool = False
) -> Tensor:
    """The chance of halting at each step, pₙ = λₙ (1 − λ₁) … (1 − λₙ₋₁), with λ = sigmoid(logit).

    Args:
        halt_logits: Batch × steps, as is the result.
        truncation: `"last"` gives the mass beyond the limit to the last step; `"normalize"`
            spreads it over all steps in proportion.
        log: Return logarithms, which stay finite where a probability rounds to zero.
    """
    require_truncation(truncation)
    if halt_logits.ndim != 2 or not halt_logits.shape[1]:
        raise ValueError(f"halt_logits must be batch × steps, not {tuple(halt_logits.shape)}")
    reached = pad(logsigmoid(-halt_logits[:, :-1]).cumsum(dim=1), (1, 0))
    if truncation == "last":
        log_chances = reached + pad(logsigmoid(halt_logits[:, :-1]), (0, 1))
    else:
        log_chances = (reached + logsigmoid(halt_logits)).log_softmax(dim=1)
    return log_chances if log else log_chances.exp()


def geometric_prior(lambda_p: float, steps: int, *, log: bool = False) -> Tensor:
    """The geometric distribution on 1 to `steps`, renormalised, in float64."""
    require_chance("lambda_p", lambda_p)
    require_steps(steps)
    log_chances = (torch.arange(steps, dtype=torch.float64) * math.log1p(-lambda_p)).log_softmax(0)
    return log_chances if log else log_chances.exp()


def ponder_loss(
    step_losses: Tensor,
    log_halting: Tensor,
    lambda_p: float,
    beta: float,
    *,
    every_step: float = 0.0,
) -> PonderLoss:
    """Σ pₙ Lₙ + β KL(p ‖ geometric(λₚ)), the paper's equation 3. Both tensors are batch × steps.

    `every_step` times the mean of the Lₙ, which the paper does not have, is added to `task`.
    """
    if step_losses.shape != log_halting.shape or step_losses.ndim != 2:
        raise ValueError(
            "step_losses and log_halting must both be batch × steps, "
            f"not {tuple(step_losses.shape)} and {tuple(log_halting.shape)}"
        )
    require_weight("beta", beta)
    require_weight("every_step", every_step)
    halting = log_halting.exp()
    log_prior = geometric_prior(lambda_p, halting.shape[1], log=True).to(halting)
    task = ((halting + every_step / halting.shape[1]) * step_losses).sum(dim=1).mean()
    penalty = beta * (halting * (log_halting - log_prior)).sum(dim=1).mean()
    return PonderLoss(task + penalty, task, penalty, expected_steps(halting.detach()).mean())


def expected_steps(halting: Tensor) -> Tensor:
    return halting @ torch.arange(1, halting.shape[1] + 1).to(halting)


def require_truncation(truncation: str) -> None:
    if truncation not in ("last", "normalize"):
        raise ValueError(f"truncation must be 'last' or 'normalize', not {truncation!r}")


def require_chance(name: str, value: float) -> None:
    if not 0 < value < 1:
        raise ValueError(f"{name} must lie strictly between 0 and 1, not {value}")


def require_weight(name: str, value: float) -> None:
    if not 0 <= value < math.inf:
        raise ValueError(f"{name} must be finite and at least 0, not {value}")


def require_steps(max_steps: int) -> None:
    if isinstance(max_steps, bool) or not hasattr(max_steps, "__index__") or max_steps < 1:
        raise ValueError(f"max_steps must be a whole number of at least 1, not {max_steps!r}")
