"""Carrying what an agent has learned over to one that has one more arm."""

from dataclasses import fields, is_dataclass, replace
from typing import Any

import numpy as np

from banditlab.agents.models.networks.network import NetworkState
from banditlab.errors import UsageError


def grown(old: Any, fresh: Any, spare_outputs: int = 0) -> Any:
    """The state `old`, with what it lacks for the last arm taken from the untrained `fresh`.

    Args:
        spare_outputs: How many of a network's outputs follow those of the arms.
    """
    if isinstance(old, NetworkState):  # Adam starts again, since a fresh one has no moments
        tensors, anchors = (
            {name: _longer(own[name], new[name], spare_outputs) for name in new}
            for own, new in ((old.tensors, fresh.tensors), (old.anchors, fresh.anchors))
        )
        return NetworkState(tensors, anchors, adam={})
    if is_dataclass(old):
        parts = {
            part.name: grown(getattr(old, part.name), getattr(fresh, part.name), spare_outputs)
            for part in fields(old)
            if not part.metadata
        }
        return replace(old, **parts)  # type: ignore[type-var]
    if isinstance(old, list):
        return [grown(own, new, spare_outputs) for own, new in zip(old, fresh, strict=True)]
    return _longer(old, fresh, 0) if isinstance(old, np.ndarray) else old


def _longer(old: np.ndarray, fresh: np.ndarray, spare: int) -> np.ndarray:
    gaps = np.subtract(fresh.shape, old.shape)
    if not gaps.any():
        return old
    if np.abs(gaps).sum() != 1:
        raise UsageError("with one more arm its model would have another form, so it cannot grow")
    axis = int(gaps.argmax())
    at = old.shape[axis] - spare
    return np.insert(old, [at], fresh.take([at], axis), axis)
