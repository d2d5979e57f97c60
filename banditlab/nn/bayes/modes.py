"""Sampling modes. Outside both, each forward pass draws afresh; when nested, the inner wins."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import nn

from banditlab.nn.bayes.module import BayesModule, Mode, bayes_layers, gaussians


@contextmanager
def posterior_mean(model: nn.Module) -> Iterator[None]:
    """Run `model` with every weight at its mean."""
    with _restoring_modes(model) as layers:
        for layer in layers:
            layer.mode = Mode(use_mean=True)
        yield


@contextmanager
def fixed_sample(model: nn.Module, generator: torch.Generator | None = None) -> Iterator[None]:
    """Hold one draw of the weights for every forward pass and KL, whatever the estimator."""
    with _restoring_modes(model) as layers:
        for layer in layers:
            layer.mode = Mode()
        for owners in gaussians(model).values():
            _hold_noise(owners, generator)
        yield


@contextmanager
def training_sample(model: nn.Module, generator: torch.Generator | None) -> Iterator[None]:
    """One draw, and one computation of σ, for a forward pass and its KL.

    A layer that gives each example its own noise goes on doing so, and an enclosing mode stands.
    """
    with _restoring_modes(model) as layers:
        free = [layer for layer in layers if not (layer.mode.use_mean or layer.mode.noises)]
        for layer in free:
            layer.mode = Mode(generator=generator)
            layer.mode.sigmas.update({name: layer.sigma(name) for name in layer.gaussian_names})
        for owners in gaussians(model).values():
            if owners[0][0] in free and owners[0][0].estimator == "weight":
                _hold_noise(owners, generator)
        yield


def _hold_noise(owners: list[tuple[BayesModule, str]], generator: torch.Generator | None) -> None:
    first, name = owners[0]
    noise = first.random(torch.randn, first.parameter(name, "mu"), generator)
    for layer, name in owners:
        layer.mode.noises[name] = noise


@contextmanager
def _restoring_modes(model: nn.Module) -> Iterator[list[BayesModule]]:
    before = {layer: layer.mode for layer in bayes_layers(model)}
    try:
        yield list(before)
    finally:
        for layer, mode in before.items():
            layer.mode = mode
