"""What an agent has learned, as plain values.

A part is a dataclass of arrays, numbers and other parts, or has such a dataclass as its `state`.
The fields' names are the saved agent's format, which docs/formats.md specifies. A field called
`config` follows from the options, and is not saved.
"""

from dataclasses import Field, fields, is_dataclass, replace
from typing import Any

import numpy as np

GROWING = {"growing": True}
"""Marks a field whose length does not follow from the options."""


def saved_fields(part: Any) -> list[Field]:
    return [field for field in fields(part) if field.init and field.name != "config"]


def to_plain(part: Any) -> Any:
    """Nested dictionaries, which share the part's arrays."""
    if is_dataclass(part):
        return {field.name: to_plain(getattr(part, field.name)) for field in saved_fields(part)}
    if hasattr(part, "state"):
        return to_plain(part.state)
    return list(map(to_plain, part)) if isinstance(part, list) else part


def from_plain(like: Any, plain: Any, grows: bool = False) -> Any:
    """The part that `plain` holds, checked against `like`, a new one with the same options.

    Compiled code does not check bounds, so an array that does not fit is refused here.
    """
    if hasattr(like, "restored"):
        return like.restored(plain)
    if is_dataclass(like):
        return fields_from_plain(like, plain)
    if hasattr(like, "state"):
        like.state = from_plain(like.state, plain)
        return like
    if isinstance(like, list):
        return list(plain) if grows else [from_plain(*x) for x in zip(like, plain, strict=True)]
    if isinstance(like, np.ndarray):
        require_array(plain, (len(plain), *like.shape[1:]) if grows else like.shape, like.dtype)
        return np.ascontiguousarray(plain)
    if not isinstance(plain, int | float if isinstance(like, int | float) else type(like)):
        raise ValueError(f"it has {plain!r} in place of a {type(like).__name__}")
    return plain


def fields_from_plain(like: Any, plain: dict[str, Any]) -> Any:
    found = {
        field.name: from_plain(getattr(like, field.name), plain[field.name], bool(field.metadata))
        for field in saved_fields(like)
    }
    return replace(like, **found)


def require_array(array: np.ndarray, shape: tuple[int, ...], dtype: Any) -> None:
    if (array.shape, array.dtype) != (shape, dtype):
        raise ValueError(f"an array has shape {array.shape}, where {shape} is needed")
