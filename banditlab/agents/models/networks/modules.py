"""Making torch modules, and seeding them without disturbing torch's own generator."""

import copy
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

from banditlab.errors import UsageError
from banditlab.nn import fixed_sample


def new_generator(rng: np.random.Generator) -> torch.Generator:
    return torch.Generator().manual_seed(int(rng.integers(2**63)))


class DrawingFrom(TorchDispatchMode):
    """In this thread, a user's layers draw from `generator` in place of torch's global one."""

    def __init__(self, generator: torch.Generator) -> None:
        super().__init__()
        self.generator = generator

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or its first use would spend seconds importing the compiler

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if (seeded := _with_generator(op)) and kwargs.get("generator") is None:
            device = kwargs.get("device") or getattr(args[0], "device", torch.device("cpu"))
            if device.type == "cpu":
                return seeded(*args, **kwargs | {"generator": self.generator})
        return op(*args, **kwargs)


@cache
def _with_generator(op: Any) -> Any:
    """The overload of a random operation that takes the same arguments, and a generator."""

    def arguments(overload: Any) -> dict[str, str]:
        return {argument.name: str(argument.type) for argument in overload._schema.arguments}

    wanted = arguments(op) | {"generator": "Optional[Generator]"}
    overloads = (getattr(op.overloadpacket, name) for name in op.overloadpacket.overloads())
    return next((overload for overload in overloads if arguments(overload) == wanted), None)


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
    with DrawingFrom(generator := new_generator(rng)), torch.no_grad():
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
