"""Removing the weights whose posterior says least (the paper's section 5.1)."""

from itertools import groupby

import torch
from torch import Tensor, nn

from banditlab.nn.bayes.module import gaussians, require_bayesian


@torch.no_grad()
def signal_to_noise(model: nn.Module) -> dict[str, Tensor]:
    """|μ| / σ for each Bayesian tensor of weights, by its path. Pruned weights have 0.

    Biases and normalisation are left out, here and in `prune`.
    """
    require_bayesian(model)
    return {
        path: (layer.mu(name).abs() / layer.sigma(name)).nan_to_num(0.0, torch.inf)
        for path, ((layer, name), *_) in gaussians(model).items()
        if "weight" in name and layer.parameter(name, "mu").ndim > 1
    }


@torch.no_grad()
def prune(model: nn.Module, fraction: float, *, by_layer: bool = False) -> None:
    """Fix at zero, in place, this share of the weights: those with the lowest signal to noise.

    The share counts weights that are pruned already, which never come back. The masks hold
    through training, and are part of `state_dict()`.

    Args:
        by_layer: Take the share from each layer, not from the model as a whole.
    """
    if not 0 <= fraction <= 1:
        raise ValueError(f"fraction must lie from 0 to 1, not {fraction}")
    ratios, owners = signal_to_noise(model), gaussians(model)
    for _, group in groupby(ratios, lambda path: by_layer and path.rpartition(".")[0]):
        paths = list(group)
        pooled = torch.cat([ratios[path].flatten().cpu() for path in paths])
        kept = torch.ones_like(pooled, dtype=torch.bool)
        kept[pooled.argsort(stable=True)[: round(fraction * len(pooled))]] = False
        for path, mask in zip(paths, kept.split([ratios[p].numel() for p in paths]), strict=True):
            mask = mask.reshape(ratios[path].shape).to(ratios[path].device, copy=True)
            for layer, name in owners[path]:
                earlier = getattr(layer, f"{name}_mask")
                setattr(layer, f"{name}_mask", mask if earlier is None else mask & earlier)
