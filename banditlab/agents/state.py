"""What an agent has learned: dataclasses of arrays and numbers, with no caches.

Each part has a property `state`, or is such a dataclass itself. The fields' names are the saved
agent's format, which docs/formats.md specifies.
"""

from dataclasses import fields, is_dataclass, replace
from typing import Any

import numpy as np

GROWING = {"growing": True}
"""Marks an array field whose number of rows does not follow from the options."""


def to_plain(state: Any) -> Any:
    """Nested dictionaries, which share the state's arrays."""
    if is_dataclass(state):
        return {part.name: to_plain(getattr(state, part.name)) for part in fields(state)}
    return list(map(to_plain, state)) if isinstance(state, list) else state


def from_plain(like: Any, plain: Any, grows: bool = False) -> Any:
    """The state that `plain` holds, checked against one from a part with the same options.

    Compiled code does not check bounds, so an array that does not fit is refused here.
    """
    found: Any = plain
    if is_dataclass(like):
        parts = {
            part.name: from_plain(getattr(like, part.name), plain[part.name], bool(part.metadata))
            for part in fields(like)
        }
        found = replace(like, **parts)  # type: ignore[type-var]
    elif isinstance(like, list):
        found = [from_plain(*pair) for pair in zip(like, plain, strict=True)]
    elif isinstance(like, np.ndarray):
        shape = (len(plain), *like.shape[1:]) if grows else like.shape
        require_array(plain, shape, like.dtype)
    elif like is not None and not isinstance(
        plain, type(like) if isinstance(like, str | dict) else int | float
    ):
        raise ValueError(f"it has {plain!r} in place of a {type(like).__name__}")
    return found


def require_array(array: np.ndarray, shape: tuple[int, ...], dtype: Any) -> None:
    if (array.shape, array.dtype) != (shape, dtype):
        raise ValueError(f"an array has shape {array.shape}, where {shape} is needed")
