"""Making the torch module that an agent trains."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import nn

from banditlab.agents.flattening import AsGiven
from banditlab.agents.models.networks.runner import Runner
from banditlab.agents.models.networks.seeding import DrawingFrom, new_generator
from banditlab.errors import UsageError


def default_module(layers: list[np.ndarray]) -> nn.Module:
    modules: list[nn.Module] = []
    for layer in layers:
        linear = nn.Linear(len(layer) - 1, layer.shape[1], device="meta")
        linear.weight = nn.Parameter(torch.tensor(layer[:-1].T.copy()))
        linear.bias = nn.Parameter(torch.tensor(layer[-1]))
        modules += [linear, nn.ReLU()]
    return nn.Sequential(*modules[:-1])


def users_module(
    given: Callable[..., Any], inputs: Any, outputs: int, rng: np.random.Generator, name: str
) -> nn.Module:
    with DrawingFrom(new_generator(rng)), torch.no_grad():
        module = copy.deepcopy(given) if isinstance(given, nn.Module) else given(inputs, outputs)
    if not isinstance(module, nn.Module):
        raise UsageError(
            f"{name} must be a torch.nn.Module, or a function (inputs, outputs) that makes one"
        )
    return module


def runner_for(module: nn.Module, inputs: int | AsGiven, outputs: int, device: str) -> Runner:
    layout = layout_of(inputs)
    shapes = layout.shapes
    is_array = isinstance(layout.space, spaces.Box)
    reads = " × ".join(map(str, ["rows", *shapes])) if is_array else f"rows of {shapes}"
    wanted = f"network must map {reads} to rows × {outputs}"
    if not any(weight.requires_grad for weight in module.parameters()):
        raise UsageError("network has no parameters to train; pass a frozen module as backbone=")
    try:
        module = module.to(device)
    except (RuntimeError, AssertionError, ImportError) as error:
        raise UsageError(f"device={device!r} cannot be used: {error}") from None
    if (runner := Runner(module, layout, wanted)).shape != (outputs,):
        raise UsageError(f"{wanted}, but 2 rows gave {(2, *runner.shape)}")
    return runner


def layout_of(inputs: int | AsGiven) -> AsGiven:
    return AsGiven(spaces.Box(-np.inf, np.inf, (inputs,))) if isinstance(inputs, int) else inputs


def sizes_of(inputs: int | AsGiven) -> Any:
    """What a user's function is told: the number of features, or the observation's shapes."""
    return inputs if isinstance(inputs, int) else inputs.shapes
