"""Sampling modes. Outside both, each forward pass draws afresh; when nested, the inner wins."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import nn

from banditlab.nn.bayes.module import BayesModule, bayes_layers


@contextmanager
def posterior_mean(model: nn.Module) -> Iterator[None]:
    """Run `model` with every weight at its mean."""
    with _restoring_modes(model) as layers:
        for layer in layers:
            layer.use_mean = True
        yield


@contextmanager
def fixed_sample(model: nn.Module, generator: torch.Generator | None = None) -> Iterator[None]:
    """Hold one draw of the weights' noise for every forward pass and KL in the block."""
    with _restoring_modes(model) as layers:
        for layer in layers:
            layer.use_mean = False
            layer.held_noise = {
                name: layer.fresh_noise(name, generator) for name in layer.gaussian_names
            }
        yield


@contextmanager
def _restoring_modes(model: nn.Module) -> Iterator[list[BayesModule]]:
    before = {layer: (layer.use_mean, layer.held_noise) for layer in bayes_layers(model)}
    try:
        yield list(before)
    finally:
        for layer, mode in before.items():
            layer.use_mean, layer.held_noise = mode
