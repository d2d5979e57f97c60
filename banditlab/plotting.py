"""A picture of what an agent believes."""

from typing import Any

import numpy as np
from gymnasium import spaces
from matplotlib.axes import Axes

from banditlab.agents import access
from banditlab.agents.base import Agent
from banditlab.display.drawing import line_styles
from banditlab.display.figures import finish_panel, new_panel
from banditlab.errors import UsageError, unknown
from banditlab.options import whole_number

_POINTS, _BAND_DRAWS, _MOST_ROUNDS, _MOST_ARMS = 100, 400, 2000, 10


def plot_posterior(
    agent: Agent,
    contexts: Any = None,
    *,
    feature: int | str = 0,
    draws: int = 3,
    ax: Axes | None = None,
) -> Axes:
    """Each arm's mean reward along one feature: its mean, a 90% band, and a few posterior draws.

    Dots are the latest rounds that the agent remembers, whatever their other features were. Of more
    than ten arms, the ten with the highest means are drawn.

    Args:
        contexts: Rows, a table or a log, which give the feature's range and the medians at which
            the others are held. By default, the rounds that it remembers, or else its space.
        feature: An index; or a name, if the agent was trained on a table or a DataFrame.
        draws: How many to show for each arm, as thin lines.
        ax: Where to draw; by default a new figure.
    """
    if not isinstance(agent, Agent) or access.inputs_of(agent).crossing:
        raise UsageError("plot_posterior needs a built-in agent whose arms have no features")
    inputs, seen = access.inputs_of(agent), access.memory_of(agent)
    names = inputs.columns.encoded or inputs.columns.learned
    if inputs.backbone or not names:
        names = [f"Feature {index}" for index in range(inputs.features)]
    if isinstance(feature, str) and feature not in names:
        raise UsageError(unknown("feature", feature, names))
    at = (
        names.index(feature)
        if isinstance(feature, str)
        else whole_number("feature", feature, least=0)
    )
    if at >= inputs.features:
        raise UsageError(f"feature must be below {inputs.features}, not {at}")
    contexts = getattr(contexts, "contexts", contexts)  # a log's
    if agent.encoder and hasattr(contexts, "columns") and list(contexts.columns) != names:
        contexts = agent.encoder.transform(contexts)
    rows = inputs.contexts(contexts) if contexts is not None else _usual_rows(agent, seen)
    if not len(rows):
        raise UsageError("contexts has no row")
    grid = np.tile(np.median(rows, axis=0), (_POINTS, 1)).astype(np.float32)
    grid[:, at] = x = np.linspace(rows[:, at].min(), rows[:, at].max(), _POINTS)
    draws = whole_number("draws", draws, least=0)
    means, sampled = access.beliefs(agent, grid, max(draws, _BAND_DRAWS))
    low, high = np.quantile(sampled, [0.05, 0.95], axis=0)

    ax, legend = ax or new_panel(), {}
    arms = np.sort(np.argsort(-means.mean(axis=0), kind="stable")[:_MOST_ARMS])
    for arm, (colour, dashes) in zip(arms, line_styles(len(arms)), strict=True):
        name = agent.arm_names[arm] if agent.arm_names else f"arm {inputs.first_action + arm}"
        (legend[name],) = ax.plot(x, means[:, arm], color=colour, linestyle=dashes, linewidth=2)
        ax.fill_between(x, low[:, arm], high[:, arm], color=colour, alpha=0.2, linewidth=0)
        for drawn in sampled[:draws, :, arm]:
            ax.plot(x, drawn, color=colour, linewidth=0.5, alpha=0.7)
        if seen:
            own = seen.take(slice(-_MOST_ROUNDS, None))
            own = own.take(own.arms == arm)
            size = 14 if len(seen.arms) < 200 else 3
            ax.scatter(own.contexts[:, at], own.rewards, size, color=colour, alpha=0.5, linewidth=0)
    title = f"After {access.rounds_learned(agent):,} rounds"
    return finish_panel(ax, legend, x=names[at], y="Reward", title=title)


def _usual_rows(agent: Agent, seen: Any) -> np.ndarray:
    if seen and len(seen.arms) > 1:
        return seen.contexts
    box: Any = spaces.flatten_space(agent.observation_space)
    ends = np.array([box.low, box.high], float)
    return np.where(np.isfinite(ends).all(axis=0), ends, [[-3.0], [3.0]])
