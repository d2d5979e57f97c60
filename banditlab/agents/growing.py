"""Carrying what an agent has learned over to one that has one more arm."""

import copy
from dataclasses import fields, is_dataclass, replace
from typing import Any

import numpy as np
from gymnasium import spaces

from banditlab.agents.inputs import Inputs
from banditlab.agents.models.networks.network import NetworkState
from banditlab.errors import UsageError


def with_another_arm(agent: Any, name: str | None) -> Any:
    """A copy, so that a failure leaves `agent` as it was."""
    if agent._inputs.crossing:
        raise UsageError("arms have features here, so just pass the new one as a candidate")
    if (name is None) != (agent.arm_names is None):
        raise UsageError("give the arm a name if, and only if, the agent has arm_names")
    if agent.arm_names and str(name) in agent.arm_names:
        raise UsageError(f"there is an arm called {name!r} already")
    larger = copy.deepcopy(agent)
    widen(larger, 1)
    larger._learned = grown(agent._learned, larger._learned, agent._spare_outputs)
    larger._refit_soon()
    larger.arm_names = agent.arm_names and [*agent.arm_names, str(name)]
    return larger


def widen(agent: Any, added: int) -> None:
    """Start it afresh with more arms, and with the sizes that it has now."""
    old = agent._inputs
    agent.action_space = spaces.Discrete(old.arms + added, start=old.first_action)
    agent._inputs = Inputs(agent.observation_space, agent.action_space)
    agent._inputs.columns, agent._inputs.sized_for = old.columns, old.sized_for
    agent._build(agent._learning)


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
