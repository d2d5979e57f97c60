"""Making torch modules, and seeding them without disturbing torch's own generator."""

import copy
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import nn

from banditlab.errors import UsageError
from banditlab.nn import fixed_sample

_GENERATOR_LOCK = threading.RLock()  # agents in different threads borrow the same generator


@contextmanager
def seeded_torch(rng: np.random.Generator) -> Iterator[torch.Generator]:
    """Lend torch's global CPU generator, which a user's layers draw on, and put it back after."""
    with _GENERATOR_LOCK:
        generator = torch.default_generator
        before = generator.get_state()
        try:
            yield generator.manual_seed(int(rng.integers(2**63)))
        finally:
            generator.set_state(before)


def default_module(layers: list[np.ndarray]) -> nn.Module:
    modules: list[nn.Module] = []
    for layer in layers:
        linear = nn.Linear(len(layer) - 1, layer.shape[1], device="meta")
        linear.weight = nn.Parameter(torch.tensor(layer[:-1].T.copy()))
        linear.bias = nn.Parameter(torch.tensor(layer[-1]))
        modules += [linear, nn.ReLU()]
    return nn.Sequential(*modules[:-1])


def users_module(
    given: Callable[..., Any], inputs: int | tuple[int, ...], outputs: int, rng: np.random.Generator
) -> nn.Module:
    shape = (inputs,) if isinstance(inputs, int) else inputs
    wanted = f"network must map rows × {' × '.join(map(str, shape))} to rows × {outputs}"
    with seeded_torch(rng) as generator, torch.no_grad():
        module = copy.deepcopy(given) if isinstance(given, nn.Module) else given(inputs, outputs)
        if not isinstance(module, nn.Module) or not list(module.parameters()):
            raise UsageError(f"{wanted} as a torch.nn.Module with parameters")
        try:
            with fixed_sample(module, generator):
                result = module.eval()(torch.zeros(2, *shape).to(next(module.parameters())))
        except RuntimeError as error:
            raise UsageError(f"{wanted}, but it failed: {error}") from None
    if getattr(result, "shape", None) != (2, outputs):
        raise UsageError(f"{wanted}, but 2 rows gave {getattr(result, 'shape', type(result))}")
    return module
