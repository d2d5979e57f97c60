"""Setting each weight's σ from the curvature of the loss, instead of learning it by gradient."""

import math

import torch
from torch import Tensor, nn

from banditlab.nn.bayes.likelihoods import Likelihood, require_likelihood, require_tensor
from banditlab.nn.bayes.modes import differentiable, fixed_sample, holding, one_draw, posterior_mean
from banditlab.nn.bayes.module import gaussians, require_bayesian
from banditlab.nn.bayes.prediction import evaluating
from banditlab.nn.bayes.priors import GaussianPrior

_CAPS = (math.inf, *(0.7**power for power in range(-4, 20)))
"""On σ, over the root mean square of its layer's weights. The first that will do is taken."""
_MOST_BEND, _PAIRS = 0.03, 3


def fit_sigma(
    model: nn.Module,
    inputs: Tensor,
    likelihood: Likelihood,
    *,
    dataset_size: int,
    rate: float = 1.0,
    generator: torch.Generator | None = None,
) -> None:
    """Set every σ, in place, to where the ELBO is stationary in it.

    That is 1 / σ² = 1 / prior σ² + dataset_size × curvature, as in VOGN (Khan et al. 2018,
    arXiv:1806.04854). The curvature is the Gauss-Newton diagonal, at one draw of the weights. It
    needs Gaussian priors and no targets, and it costs a backward pass for each example.

    The formula takes the outputs to be linear in the weights. A weight with little curvature gets
    the prior's σ, which can be far too wide for that, so σ is capped as far as it takes to hold.

    Args:
        inputs: Some training examples, in the first dimension.
        dataset_size: The examples in the whole training set.
        rate: How far each 1 / σ² moves to the new value. Below 1, calls on minibatches average.
    """
    require_bayesian(model)
    require_likelihood(likelihood)
    if not 0 < rate <= 1:
        raise ValueError(f"rate must be above 0 and at most 1, not {rate}")
    if not 1 <= len(inputs) <= dataset_size:
        raise ValueError(f"inputs has {len(inputs)} examples, and needs from 1 to dataset_size")
    owners = [x for x, *_ in gaussians(model).values() if x[0].parameter(x[1], "mu").requires_grad]
    if others := [layer.prior for layer, _ in owners if not isinstance(layer.prior, GaussianPrior)]:
        raise ValueError(f"fit_sigma needs a GaussianPrior or PretrainedPrior, not {others[0]}")
    means = [layer.parameter(name, "mu") for layer, name in owners]
    totals = [
        torch.zeros_like(mu, dtype=torch.promote_types(mu.dtype, torch.float32)) for mu in means
    ]
    with (
        evaluating(model),
        torch.enable_grad(),
        differentiable(model),
        fixed_sample(model, generator),
    ):
        for example in inputs.split(1):
            outputs = require_tensor(model(example))
            # Random signs are exact for one output, and unbiased for several.
            signs = (owners[0][0].random(torch.rand, outputs, generator) < 0.5).to(outputs) * 2 - 1
            score = likelihood._suited(model, outputs)._score(outputs, signs).detach().to(outputs)
            gradients = torch.autograd.grad(outputs, means, score, materialize_grads=True)
            for total, gradient in zip(totals, gradients, strict=True):
                total += gradient.to(total).square()
    with evaluating(model), torch.no_grad():
        sigmas = []
        for (layer, name), total in zip(owners, totals, strict=True):
            rho, prior = layer.parameter(name, "rho"), layer.prior.sigma  # type: ignore[attr-defined]
            target = prior**-2 + total * dataset_size / len(inputs)
            sigmas.append((nn.functional.softplus(rho.to(total)) ** -2).lerp(target, rate).rsqrt())
        for cap in _CAPS:
            for (layer, name), sigma in zip(owners, sigmas, strict=True):
                size = layer.mu(layer.gaussian_names[0]).float().square().mean().sqrt().item()
                sigma = sigma.clamp(max=cap * size) if size else sigma
                layer.parameter(name, "rho").copy_(sigma + (-(-sigma).expm1()).log())
            if _bend(model, inputs, likelihood, generator) < _MOST_BEND:
                break


def _bend(
    model: nn.Module, inputs: Tensor, likelihood: Likelihood, generator: torch.Generator | None
) -> float:
    """How far the mean outputs of opposite draws lie from those at the means, in nats an example.

    It is 0 where the outputs are linear in the weights.
    """
    with posterior_mean(model):
        outputs = model(inputs)
    likelihood, gaps = likelihood._suited(model, outputs), []
    targets = likelihood.expected(outputs)
    for _ in range(_PAIRS):
        draw = one_draw(model, generator)
        with holding(draw):
            first = model(inputs)
            for layer, mode in draw.items():
                mode.draws.update({x: 2 * layer.mu(x) - y for x, y in mode.draws.items()})
            middle = (first + model(inputs)) / 2
        gaps.append(abs(likelihood(middle, targets) - likelihood(outputs, targets)).item())
    return sum(gaps) / _PAIRS / len(inputs)
