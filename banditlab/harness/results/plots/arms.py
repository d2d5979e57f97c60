"""How an agent's plays are shared among the arms as a run goes on."""

from functools import partial

from matplotlib.axes import Axes

from banditlab.display.drawing import draw_shares
from banditlab.display.figures import Panel
from banditlab.harness.results.run_set import RunSet
from banditlab.harness.results.standings import losses

_MOST_AGENTS = 12


def panels(runs: RunSet, env: str) -> list[Panel]:
    return [partial(draw, runs, env, agent) for agent in losses(runs, env).columns[:_MOST_AGENTS]]


def draw(runs: RunSet, env: str | None, agent: str | None, ax: Axes | None) -> Axes:
    key = runs.seeds_of(env, agent)[0].key
    shares, names = runs.arm_shares(env, agent), runs.arm_names[key.env]
    shares = shares.rename(columns=lambda action: names[action] if names else f"action {action}")
    return draw_shares(shares, ax, title=f"{key.agent} on {key.env}")
