"""What an agent has learned, as plain values.

A part is a dataclass of arrays, numbers and other parts, or has such a dataclass as its `state`.
A field called `config` follows from the options, and is not saved. A part may have the methods
`as_saved` and `restored`, to give its fields another form.
"""

import copy
from dataclasses import Field, fields, is_dataclass, replace
from typing import Any

import numpy as np

GROWING = {"growing": True}
"""Marks a field whose length does not follow from the options."""
REPEATED = {"repeated": True}
"""Marks a list of one or two parts of the same kind, of which a new agent has one."""


def saved_fields(part: Any) -> list[Field]:
    return [field for field in fields(part) if field.init and field.name != "config"]


def to_plain(part: Any) -> Any:
    """Nested dictionaries, which share the part's arrays."""
    if is_dataclass(part):
        plain = {field.name: to_plain(getattr(part, field.name)) for field in saved_fields(part)}
        return part.as_saved(plain) if hasattr(part, "as_saved") else plain
    if hasattr(part, "state"):
        return to_plain(part.state)
    return list(map(to_plain, part)) if isinstance(part, list) else part


def from_plain(like: Any, plain: Any, grows: bool = False) -> Any:
    """The part that `plain` holds, checked against `like`, a new one with the same options.

    Compiled code does not check bounds, so an array that does not fit is refused here.
    None stands for a part that is as new.
    """
    if plain is None:
        return like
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
    found = {}
    for field in saved_fields(like):
        own, saved = getattr(like, field.name), plain[field.name]
        own = repeated(own, len(saved)) if field.metadata == REPEATED else own
        found[field.name] = from_plain(own, saved, field.metadata == GROWING)
    return replace(like, **found)


def repeated(parts: list[Any], count: int) -> list[Any]:
    return parts + copy.deepcopy(parts) if count > 1 else parts


def require_array(array: np.ndarray, shape: tuple[int, ...], dtype: Any) -> None:
    if (array.shape, array.dtype) != (shape, dtype):
        raise ValueError(f"an array has shape {array.shape}, where {shape} is needed")
