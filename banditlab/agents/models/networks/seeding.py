"""Seeding a user's layers without disturbing torch's own generator."""

from functools import cache
from typing import Any

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode


def new_generator(rng: np.random.Generator) -> torch.Generator:
    return torch.Generator().manual_seed(int(rng.integers(2**63)))


class DrawingFrom(TorchDispatchMode):
    """In this thread, a user's layers draw from `generator` in place of torch's global one."""

    def __init__(self, generator: torch.Generator) -> None:
        super().__init__()
        self.generator, self.was_used = generator, False

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or its first use would spend seconds importing the compiler

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if (seeded := _with_generator(op)) and kwargs.get("generator") is None:
            device = kwargs.get("device") or getattr(args[0], "device", torch.device("cpu"))
            self.was_used = True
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
