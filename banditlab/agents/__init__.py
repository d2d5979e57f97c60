"""Agents: they act and update, and know nothing of a problem but its two spaces."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gymnasium import Space

from banditlab.errors import UsageError, unknown

if TYPE_CHECKING:
    from banditlab.agents.base import Agent

AGENTS = {
    "bbb-thompson": "bbb:BBBThompson",
    "bbb-paper": "bbb:BBBPaper",
    "eps-greedy": "greedy:EpsGreedy",
    "greedy": "greedy:Greedy",
    "lin-ucb": "linear:LinUCB",
    "lin-ts": "linear:LinTS",
    "neural-linear": "linear:NeuralLinear",
    "bootstrap": "randomised:Bootstrap",
    "dropout": "randomised:Dropout",
    "ponder-thompson": "ponder:PonderThompson",
    "ponder-greedy": "ponder:PonderGreedy",
    "uniform": "uniform:Uniform",
}


def agent_class(name: str) -> "type[Agent]":
    if name not in AGENTS:
        raise UsageError(unknown("agent", name, AGENTS))
    module, _, cls = AGENTS[name].partition(":")
    return getattr(import_module(f"{__name__}.{module}"), cls)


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
