"""From an observation to a flat row of float32, which is how an agent keeps it, and back."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from banditlab.agents.kernels.compiling import kernel
from banditlab.errors import UsageError
from banditlab.limits import LARGEST

NUMERIC_SPACES = (spaces.Box, spaces.MultiBinary)
_LARGEST_WHOLE = 2**24  # that float32 holds exactly


class AsGiven:
    """Rows for a module that reads observations in their own shape and type. None is one-hot."""

    def __init__(self, space: spaces.Space) -> None:
        self.space, boxes = _as_boxes(space), list[spaces.Box]()
        self.shapes = _each_box(self.space, lambda box: box.shape)
        _each_box(self.space, boxes.append)
        are_whole = [box.low.dtype.kind != "f" for box in boxes]
        self._whole = np.flatnonzero(np.repeat(are_whole, [box.low.size for box in boxes]))
        ends = np.hstack([[box.low.ravel(), box.high.ravel()] for box in boxes]).astype(float)
        self._low, self._high = ends[:, self._whole].clip(1 - _LARGEST_WHOLE, _LARGEST_WHOLE - 1)
        self.example = np.clip(0, *ends).astype(np.float32)

    def checked(self, rows: np.ndarray) -> np.ndarray:
        """An id that is out of range would stop every later training of an embedding."""
        values = rows[..., self._whole]
        if (wrong := (values % 1 != 0) | (values < self._low) | (values > self._high)).any():
            at = np.unravel_index(wrong.argmax(), wrong.shape)
            raise UsageError(
                f"feature {self._whole[at[-1]]} of a context must be a whole number from "
                f"{self._low[at[-1]]:.0f} to {self._high[at[-1]]:.0f}, not {values[at]:.10g}"
            )
        return rows

    def unflatten(self, rows: np.ndarray, convert: Callable[[np.ndarray], Any]) -> Any:
        """A batch with the space's own nesting, each array of which has been `convert`ed."""
        start = 0

        def take(box: spaces.Box) -> Any:
            nonlocal start
            part = rows[:, start : (start := start + box.low.size)]
            return convert(part.reshape(len(rows), *box.shape).astype(box.dtype))

        return _each_box(self.space, take)


def _as_boxes(space: Any) -> spaces.Space:
    match space:
        case spaces.Box():
            return space
        case spaces.Discrete():
            return spaces.Box(space.start, space.start + space.n - 1, (), space.dtype)
        case spaces.MultiDiscrete():
            return spaces.Box(space.start, space.start + space.nvec - 1, dtype=space.dtype)
        case spaces.MultiBinary():
            return spaces.Box(0, 1, space.shape, space.dtype)
        case spaces.Dict():
            return spaces.Dict([(key, _as_boxes(part)) for key, part in space.items()])
        case spaces.Tuple():
            return spaces.Tuple(map(_as_boxes, space))
    raise UsageError(
        f"a torch module reads arrays, and not a {type(space).__name__} space; pass a function "
        "that turns one observation into features as backbone="
    )


def _each_box(space: Any, function: Callable[[spaces.Box], Any]) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _each_box(part, function) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_each_box(part, function) for part in space)
    return function(space)


def flatten(space: spaces.Space, value: Any, name: str) -> np.ndarray:
    """Like `gymnasium.spaces.flatten`, which checks nothing; a Box's bounds are not enforced."""
    if isinstance(space, NUMERIC_SPACES):
        return numbers(value, space.shape, name)
    parts: list[tuple[Any, spaces.Space, Any]]
    if isinstance(space, spaces.Dict):
        if not isinstance(value, Mapping) or value.keys() != space.spaces.keys():
            raise UsageError(f"{name} must be a dict with the keys {list(space.spaces)}")
        parts = [(key, part, value[key]) for key, part in space.spaces.items()]
    elif isinstance(space, spaces.Tuple):
        if not isinstance(value, tuple | list | np.ndarray) or len(value) != len(space):
            raise UsageError(f"{name} must be a tuple of {len(space)} parts")
        parts = list(zip(range(len(space)), space.spaces, value, strict=True))
    else:
        if isinstance(space, spaces.MultiDiscrete):
            value = np.asarray(value)
        if not space.contains(value):
            raise UsageError(f"{name} must lie in {space}, not be {value!r}")
        return np.asarray(spaces.flatten(space, value), np.float32)
    return np.concatenate([flatten(part, item, f"{name}[{key!r}]") for key, part, item in parts])


def numbers(value: Any, shape: tuple[int, ...], name: str) -> np.ndarray:
    try:
        array = np.asarray(value)
        if array.dtype.kind not in "fiub":
            array = array.astype(object).astype(float)
    except (TypeError, ValueError, OverflowError):
        raise UsageError(f"{name} must be an array of numbers with shape {shape}") from None
    if array.shape != shape:
        raise UsageError(f"{name} must have shape {shape}, not {array.shape}")
    array = array.ravel()
    if array.dtype != np.float32:
        array = array.astype(float)
    if (worst := first_unusable(array)) >= 0:
        raise UsageError(
            f"{name} must be finite and within ±{LARGEST:g}, but feature {worst} is {array[worst]}"
        )
    return array.astype(np.float32)


@kernel
def first_unusable(values: np.ndarray) -> int:
    for i in range(len(values)):
        if not abs(values[i]) <= LARGEST:  # true for NaN
            return i
    return -1
