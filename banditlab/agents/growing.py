"""Carrying what an agent has learned over to one that has one more arm."""

from dataclasses import is_dataclass, replace
from typing import Any

import numpy as np

from banditlab.agents.models.networks.network import NetworkState
from banditlab.agents.state import GROWING, REPEATED, repeated, saved_fields
from banditlab.errors import UsageError


def grown(old: Any, fresh: Any, with_logit: int = 0) -> Any:
    """The part `old`, with what it lacks for the last arm taken from the untrained `fresh`.

    Args:
        with_logit: The old length of a network's outputs, if a halting logit is the last of them.
    """
    if isinstance(old, NetworkState):  # Adam starts again, since a fresh one has no moments
        tensors, anchors = (
            {name: _longer(own[name], new[name], with_logit) for name in new}
            for own, new in ((old.tensors, fresh.tensors), (old.anchors, fresh.anchors))
        )
        return NetworkState(tensors, anchors, adam={})
    if hasattr(old, "grown"):
        return old.grown(fresh)
    if is_dataclass(old):
        parts = {field.name: getattr(old, field.name) for field in saved_fields(old)}
        for field in saved_fields(old):
            own, new = parts[field.name], getattr(fresh, field.name)
            if field.metadata != GROWING:
                new = repeated(new, len(own)) if field.metadata == REPEATED else new
                parts[field.name] = grown(own, new, with_logit)
        return replace(fresh, **parts)
    if hasattr(old, "state"):
        fresh.state = grown(old.state, fresh.state, with_logit)
        return fresh
    if isinstance(old, list):
        kept = [grown(own, new, with_logit) for own, new in zip(old, fresh, strict=False)]
        return kept + fresh[len(old) :]
    return _longer(old, fresh, 0) if isinstance(old, np.ndarray) else old


def _longer(old: np.ndarray, fresh: np.ndarray, with_logit: int) -> np.ndarray:
    gaps = np.subtract(fresh.shape, old.shape)
    if not gaps.any():
        return old
    if np.abs(gaps).sum() != 1:
        raise UsageError("with one more arm its model would have another form, so it cannot grow")
    axis = int(gaps.argmax())
    at = old.shape[axis] - (old.shape[axis] == with_logit)
    return np.insert(old, [at], fresh.take([at], axis), axis)
