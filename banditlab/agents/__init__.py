"""Agents: they act and update, and know nothing of a problem but its two spaces."""

from typing import TYPE_CHECKING, Any

from gymnasium import Space

from banditlab.agents.registry import AGENTS, agent_class
from banditlab.errors import UsageError

if TYPE_CHECKING:
    from banditlab.agents.base import Agent

__all__ = ["AGENTS", "agent_class", "make_agent"]


def make_agent(
    name: str,
    observation_space: Space,
    action_space: Space,
    *,
    seed: int | None = None,
    **options: Any,
) -> "Agent":
    """Build a built-in agent. `banditlab list` shows the names and their options."""
    if "," in str(name):
        raise UsageError(f"give make_agent the name alone and options as keywords, not {name!r}")
    return agent_class(name)(observation_space, action_space, seed=seed, **options)
