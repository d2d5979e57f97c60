"""Turning an ordinary network into a Bayesian one."""

import copy
import warnings

import torch
from torch import nn

from banditlab.nn.bayes.linear import BayesLinear
from banditlab.nn.bayes.module import DEFAULT_INIT_SIGMA, DEFAULT_PRIOR, BayesModule
from banditlab.nn.bayes.priors import Prior


def bayesianize(
    model: nn.Module,
    *,
    prior: Prior = DEFAULT_PRIOR,
    init_sigma: float = DEFAULT_INIT_SIGMA,
    generator: torch.Generator | None = None,
) -> nn.Module:
    """A copy of `model` with each `nn.Linear` made a `BayesLinear` centred on its weights.

    A warning names the layers whose weights stay as they were.
    """
    twins = {
        id(layer): _twin(layer, prior, init_sigma, generator)
        for layer in model.modules()
        if type(layer) is nn.Linear
    }
    # deepcopy takes what its memo holds as the copy, so a layer used twice stays shared.
    converted = copy.deepcopy(model, twins)
    left_alone = [
        f"{name or 'the model'} ({type(layer).__name__})"
        for name, layer in converted.named_modules()
        if not isinstance(layer, BayesModule) and list(layer.parameters(recurse=False))
    ]
    if left_alone:
        warnings.warn(f"left with point weights: {', '.join(left_alone)}", stacklevel=2)
    return converted


def _twin(
    layer: nn.Linear, prior: Prior, init_sigma: float, generator: torch.Generator | None
) -> BayesLinear:
    twin = BayesLinear(
        layer.in_features,
        layer.out_features,
        layer.bias is not None,
        prior=prior,
        init_sigma=init_sigma,
        generator=torch.Generator(),  # its starting means are discarded: use nobody's stream
        device=layer.weight.device,
        dtype=layer.weight.dtype,
    )
    twin.generator = generator
    with torch.no_grad():
        for name in twin.gaussian_names:
            twin.mu(name).copy_(getattr(layer, name))
    return twin
