"""The one place that finds out which parts of the contract an agent has."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any, Protocol, cast

import gymnasium
import numpy as np

from banditlab.errors import UsageError
from banditlab.plugins.calls import accepts, blaming, check_call, copy_instance
from banditlab.plugins.contract import (
    HasDiagnostics,
    PluginAgent,
    Ranks,
    Reseedable,
    TakesMask,
    TakesOutcomes,
)
from banditlab.plugins.imports import find_agent
from banditlab.plugins.spec import Spec

NEEDS_MASK = "the environment masks arms, so the agent needs act(context, mask=None)"


class HasSpaces(Protocol):
    """An environment, or a log."""

    @property
    def observation_space(self) -> gymnasium.Space: ...

    @property
    def action_space(self) -> gymnasium.Space: ...


class Adapter:
    """Evens out the optional parts of the contract. It probes once, and not in each round."""

    def __init__(self, agent: PluginAgent) -> None:
        self.agent = agent
        self.takes_mask = accepts(agent.act, "mask")
        self.takes_outcomes = accepts(agent.update, "outcomes")
        self.has_diagnostics = _has_method(agent, "diagnostics")

    def act(self, context: Any, mask: np.ndarray | None = None) -> int:
        if mask is None:
            return self.agent.act(context)
        if not self.takes_mask:
            raise UsageError(NEEDS_MASK)
        # A copy, since the round is judged by the mask as the environment gave it.
        return cast(TakesMask, self.agent).act(context, mask=mask.copy())

    def update(self, context: Any, action: int, reward: float, outcomes: Any = None) -> None:
        if outcomes is None or not self.takes_outcomes:
            return self.agent.update(context, action, reward)
        return cast(TakesOutcomes, self.agent).update(context, action, reward, outcomes=outcomes)

    def require_rank(self, is_masked: bool) -> None:
        rank = getattr(self.agent, "rank", None)
        if not callable(rank) or (is_masked and not accepts(rank, "mask")):
            raise UsageError("to show several arms, the agent needs rank(context, k, mask=None)")

    def rank(self, context: Any, k: int, mask: np.ndarray | None = None) -> Sequence[int]:
        agent = cast(Ranks, self.agent)
        return agent.rank(context, k) if mask is None else agent.rank(context, k, mask=mask.copy())

    def diagnostics(self) -> Mapping[str, float]:
        return cast(HasDiagnostics, self.agent).diagnostics() if self.has_diagnostics else {}


def build_agent(spec: Spec, env: HasSpaces, seed: int) -> PluginAgent:
    """A fresh agent for one run, from a class, a factory or an instance."""
    found = find_agent(spec)
    with blaming("agent", spec):
        if spec.drift:
            raise UsageError("drift_at and drift_over are options of an environment")
        if hasattr(found, "act") and not inspect.isclass(found):
            agent = copy_instance(found, spec)
            if _has_method(agent, "reseed"):
                cast(Reseedable, agent).reseed(seed)
        else:
            agent = _construct(found, spec.options, env, seed)
        for method in ("act", "update"):
            if not _has_method(agent, method):
                raise UsageError(f"a {type(agent).__name__} has no {method}() method")
    return agent


def _construct(factory: Any, options: dict[str, Any], env: HasSpaces, seed: int) -> Any:
    if "seed" in options:
        raise UsageError("the harness seeds each run; set the first seed instead")
    if accepts(factory, "seed"):
        options = options | {"seed": seed}
    spaces = (env.observation_space, env.action_space)
    check_call(factory, spaces, options)
    return factory(*spaces, **options)


def _has_method(agent: object, name: str) -> bool:
    """Unlike `isinstance` with a protocol, this sees what a wrapper's `__getattr__` passes on."""
    return callable(getattr(agent, name, None))
