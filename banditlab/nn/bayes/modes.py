"""Sampling modes. Outside both, each forward pass draws afresh; when nested, the inner wins."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import torch
from torch import nn
from torch.overrides import BaseTorchFunctionMode

from banditlab.nn.bayes.module import BayesModule, Mode, bayes_layers, gaussians


@contextmanager
def posterior_mean(model: nn.Module) -> Iterator[None]:
    """Run `model` with every weight at its mean."""
    with holding({layer: Mode(use_mean=True) for layer in bayes_layers(model)}):
        yield


@contextmanager
def fixed_sample(model: nn.Module, generator: torch.Generator | None = None) -> Iterator[None]:
    """Hold one draw of the weights for every forward pass and KL, whatever the estimator."""
    with holding(modes := {layer: Mode() for layer in bayes_layers(model)}):
        for owners in gaussians(model).values():
            _hold_noise(owners, modes, generator)
        yield


@contextmanager
def training_sample(model: nn.Module, generator: torch.Generator | None) -> Iterator[None]:
    """One draw, and one computation of σ, for a forward pass and its KL.

    A layer that gives each example its own noise goes on doing so, and an enclosing mode stands.
    """
    free = (x for x in bayes_layers(model) if not (x.mode.use_mean or x.mode.noises))
    with holding(modes := {layer: Mode(generator=generator) for layer in free}):
        for layer, mode in modes.items():
            mode.sigmas.update({name: layer.sigma(name) for name in layer.gaussian_names})
        for owners in gaussians(model).values():
            if owners[0][0] in modes and owners[0][0].estimator == "weight":
                _hold_noise(owners, modes, generator)
        yield


@torch.no_grad()
def one_draw(model: nn.Module, generator: torch.Generator | None) -> dict[BayesModule, Mode]:
    """For `holding`, as often as is wanted. The weights are worked out once, with no gradient."""
    with fixed_sample(model, generator):
        return {
            layer: Mode(draws={name: layer.draw(name) for name in layer.gaussian_names})
            for layer in bayes_layers(model)
        }


def without_fast_path(model: nn.Module) -> AbstractContextManager:
    """When it evaluates, torch's Transformer layer has a shortcut that reads a float mask as
    booleans. It does not take it while any function mode is on in this thread."""
    has_one = any(isinstance(part, nn.TransformerEncoderLayer) for part in model.modules())
    return BaseTorchFunctionMode() if has_one else nullcontext()


def differentiable(model: nn.Module) -> AbstractContextManager:
    """For gradients in evaluation mode, which cuDNN's recurrent layers do not have."""
    is_on_cuda = next(model.parameters()).is_cuda
    return torch.backends.cudnn.flags(enabled=False) if is_on_cuda else nullcontext()


def _hold_noise(
    owners: list[tuple[BayesModule, str]],
    modes: dict[BayesModule, Mode],
    generator: torch.Generator | None,
) -> None:
    first, name = owners[0]
    noise = first.random(torch.randn, first.parameter(name, "mu"), generator)
    for layer, name in owners:
        if layer in modes:
            modes[layer].noises[name] = noise


@contextmanager
def holding(modes: dict[BayesModule, Mode]) -> Iterator[None]:
    """Each takes away its own mode, so none is left behind in whatever order threads finish."""
    for layer, mode in modes.items():
        layer.modes.append(mode)
    try:
        yield
    finally:
        for layer, mode in modes.items():
            layer.modes.remove(mode)
