"""Setting each weight's σ from the curvature of the loss, instead of learning it by gradient."""

import torch
from torch import Tensor, nn

from banditlab.nn.bayes.likelihoods import Likelihood, require_likelihood, require_tensor
from banditlab.nn.bayes.modes import fixed_sample
from banditlab.nn.bayes.module import gaussians, require_bayesian
from banditlab.nn.bayes.prediction import evaluating
from banditlab.nn.bayes.priors import GaussianPrior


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
    with evaluating(model), torch.enable_grad(), fixed_sample(model, generator):
        for example in inputs.split(1):
            outputs = require_tensor(model(example))
            # Random signs are exact for one output, and unbiased for several.
            signs = (owners[0][0].random(torch.rand, outputs, generator) < 0.5).to(outputs) * 2 - 1
            score = likelihood._suited(model, outputs)._score(outputs, signs).detach().to(outputs)
            gradients = torch.autograd.grad(outputs, means, score, materialize_grads=True)
            for total, gradient in zip(totals, gradients, strict=True):
                total += gradient.to(total).square()
    with torch.no_grad():
        for (layer, name), total in zip(owners, totals, strict=True):
            rho, prior = layer.parameter(name, "rho"), layer.prior.sigma  # type: ignore[attr-defined]
            target = prior**-2 + total * dataset_size / len(inputs)
            sigma = (nn.functional.softplus(rho.to(total)) ** -2).lerp(target, rate).rsqrt()
            rho.copy_(sigma + (-(-sigma).expm1()).log())
