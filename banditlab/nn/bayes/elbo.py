"""The training objective: the negative evidence lower bound."""

from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor, nn

from banditlab.nn.bayes.modes import fixed_sample
from banditlab.nn.bayes.module import bayes_layers


def kl_divergence(model: nn.Module) -> Tensor:
    """KL(posterior ‖ prior), summed over every Bayesian weight of `model`.

    It is exact under a Gaussian prior. Otherwise it is an unbiased estimate from one draw: the
    held one inside `fixed_sample`, else a fresh one.
    """
    terms = [term for layer in bayes_layers(model) for term in layer.kl_terms()]
    if not terms:
        raise ValueError(
            f"this {type(model).__name__} has no Bayesian layer; convert it with bayesianize(model)"
        )
    return sum(terms[1:], terms[0])


def minibatch_kl_weight(
    index: int, batches: int, scheme: Literal["uniform", "geometric"] = "uniform"
) -> float:
    """The share of the KL that minibatch `index` (from 0) carries. An epoch's shares sum to 1.

    These are the paper's two schemes (section 3.4); `"geometric"` halves the share each batch.
    """
    if not 0 <= index < batches:
        raise ValueError(f"index must be at least 0 and below batches={batches}, not {index}")
    if scheme == "uniform":
        return 1 / batches
    if scheme == "geometric":
        return 0.5 ** (index + 1) / (1 - 0.5**batches)
    raise ValueError(f"scheme must be 'uniform' or 'geometric', not {scheme!r}")


def elbo_loss(
    model: nn.Module,
    negative_log_likelihood: Callable[[], Tensor],
    *,
    kl_weight: float = 1.0,
    draws: int = 1,
    generator: torch.Generator | None = None,
) -> Tensor:
    """`negative_log_likelihood() + kl_weight * KL`, averaged over `draws` weight draws.

    The callable runs `model` on a minibatch and returns its loss: a sum, or one value for each
    example. A mean would overweight the KL by the batch size.
    """
    if draws < 1:
        raise ValueError(f"draws must be at least 1, not {draws}")
    if not kl_weight >= 0:
        raise ValueError(f"kl_weight must be at least 0, not {kl_weight}")
    losses = []
    for _ in range(draws):
        with fixed_sample(model, generator):
            losses.append(negative_log_likelihood().sum() + kl_weight * kl_divergence(model))
    return torch.stack(losses).mean()
