"""The training objective: the negative evidence lower bound."""

from collections.abc import Callable, Iterable
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor, nn

from banditlab.nn.bayes.likelihoods import Likelihood, as_likelihood, require_tensor
from banditlab.nn.bayes.modes import training_sample
from banditlab.nn.bayes.module import gaussians, require_bayesian
from banditlab.nn.bayes.priors import Noise, Prior
from banditlab.nn.ponder.base import Ponderer

_SMALL = 2**14


class ElboLoss(NamedTuple):
    """Each is for one example, and `total = nll + kl_weight * kl`."""

    total: Tensor
    nll: Tensor
    """The mean negative log likelihood."""
    kl: Tensor
    """The model's KL over the size of the data set."""


def kl_divergence(model: nn.Module) -> Tensor:
    """KL(posterior ‖ prior), summed over every Bayesian weight of `model`.

    Where the prior has no closed form, it is an unbiased estimate from one draw: the held one
    inside `fixed_sample`, else a fresh one.
    """
    require_bayesian(model)
    groups: dict[tuple[Prior, object], list[Any]] = {}
    for path, ((layer, name), *_) in gaussians(model).items():
        mu, *_ = posterior = layer.posterior(name)
        # Small tensors are joined, since each operation on one costs more than its arithmetic.
        company = (mu.dtype, mu.device) if mu.numel() <= _SMALL else path
        groups.setdefault((layer.prior, company), []).append(posterior)
    first, *rest = (prior.kl(*_joined(group)) for (prior, _), group in groups.items())
    return sum(rest, first)


def _joined(posteriors: list[Any]) -> tuple[Tensor, Tensor, Noise]:
    if len(posteriors) == 1:
        return posteriors[0]
    mus, sigmas, noises = zip(*posteriors, strict=True)
    return _flat(mus), _flat(sigmas), lambda: _flat(noise() for noise in noises)


def _flat(tensors: Iterable[Tensor]) -> Tensor:
    return torch.cat([tensor.flatten() for tensor in tensors])


def minibatch_kl_weight(
    index: int, batches: int, scheme: Literal["uniform", "geometric"] = "uniform"
) -> float:
    """`elbo_loss`'s `kl_weight` for minibatch `index` (from 0) of an epoch. They average 1.

    These are the paper's two schemes (section 3.4); `"geometric"` halves the weight each batch.
    """
    if not 0 <= index < batches:
        raise ValueError(f"index must be at least 0 and below batches={batches}, not {index}")
    if scheme == "uniform":
        return 1.0
    if scheme == "geometric":
        weight = batches * 0.5 ** (index + 1) / (1 - 0.5**batches)
        return weight if weight > 1e-20 else 0.0  # it would only make slow subnormal gradients
    raise ValueError(f"scheme must be 'uniform' or 'geometric', not {scheme!r}")


def elbo_loss(
    model: nn.Module,
    inputs: Any,
    targets: Tensor,
    likelihood: Likelihood | Callable[[Tensor, Tensor], Tensor],
    *,
    dataset_size: int,
    draws: int = 1,
    kl_weight: float = 1.0,
    generator: torch.Generator | None = None,
) -> ElboLoss:
    """A minibatch's estimate of the negative ELBO, divided by `dataset_size`.

    For a `PonderNet` or `ACT`, `nll` is its own loss on that likelihood, its penalty included.

    Args:
        inputs: What `model` is called on.
        targets: With the examples in the first dimension, also for sequences.
        likelihood: Or a function of outputs and targets, which gives each example's negative log
            likelihood.
        dataset_size: The examples in the whole training set, not in this minibatch.
        draws: Draws of the weights to average over.
        kl_weight: 1 gives the ELBO itself, and less a colder posterior.
    """
    likelihood = as_likelihood(likelihood)
    if not 1 <= len(targets) <= dataset_size:
        raise ValueError(
            f"the minibatch has {len(targets)} examples; it needs from 1 to "
            f"dataset_size={dataset_size}, the size of the whole training set"
        )
    if draws < 1:
        raise ValueError(f"draws must be at least 1, not {draws}")
    if not kl_weight >= 0:
        raise ValueError(f"kl_weight must be at least 0, not {kl_weight}")
    terms = []
    for _ in range(draws):
        with training_sample(model, generator):
            terms.append((_misfit(model, inputs, targets, likelihood), kl_divergence(model)))
    nll, kl = (torch.stack(values).mean() for values in zip(*terms, strict=True))
    nll, kl = nll / len(targets), kl / dataset_size
    return ElboLoss(nll + kl_weight * kl if kl_weight else nll, nll, kl)


def _misfit(model: nn.Module, inputs: Any, targets: Tensor, likelihood: Likelihood) -> Tensor:
    """Summed over the examples."""
    if isinstance(model, Ponderer):
        loss = model.loss(inputs, lambda outputs: likelihood._by_example(outputs, targets))
        return len(targets) * loss.total
    outputs = require_tensor(model(inputs))
    if outputs.ndim > 2 and outputs.shape[1] == outputs.shape[-1]:  # the targets' shape cannot tell
        likelihood = likelihood._suited(model, outputs)
    return likelihood(outputs, targets).sum()
