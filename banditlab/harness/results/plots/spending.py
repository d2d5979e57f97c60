"""Reward against spending. A line joins agents that differ only in their budgets."""

import re
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from banditlab.display.drawing import GREY, line_styles
from banditlab.display.figures import Panel, finish_panel, new_panel
from banditlab.display.statistics import mean_and_interval
from banditlab.errors import UsageError
from banditlab.harness.results.run_set import RunSet, axis_name, pick

_BUDGET = re.compile(r",\s*budget=\{[^}]*\}")


def panels(runs: RunSet, env: str) -> list[Panel]:
    limited = {name for budget in runs.budgets(env).values() for name in budget}
    return [partial(draw, runs, env, x) for x in runs.outcomes(env) if x in limited or not limited]


def draw(runs: RunSet, env: str, outcome: str | None, ax: Axes | None) -> Axes:
    if not runs.outcomes(env):
        raise UsageError(f'{env!r} reports no info["outcomes"], so nothing is spent')
    limited = [name for budget in runs.budgets(env).values() for name in budget]
    outcome = pick("outcome", outcome, runs.outcomes(env) if outcome or not limited else limited)
    spent, earned = (runs.totals(env, x) / runs.steps for x in (outcome, "reward"))
    families: dict[str, list[str]] = {}
    for agent in spent.columns:
        families.setdefault(
            _BUDGET.sub("", agent) + ", with a budget" * bool(_BUDGET.search(agent)), []
        ).append(agent)
    ax, legend = ax or new_panel(), dict[str, object]()
    for family, agents in families.items():
        colour, dashes = line_styles(len(runs.order))[runs.order.index(agents[0])]
        agents.sort(key=spent.mean().__getitem__)
        mean, low, _ = np.array(
            [mean_and_interval(earned[x].dropna().to_numpy()) for x in agents]
        ).T
        style = {"color": colour, "linestyle": dashes, "marker": "o", "capsize": 3}
        legend[family] = ax.errorbar(spent[agents].mean(), mean, np.nan_to_num(mean - low), **style)
    limits = {budget[outcome] for budget in runs.budgets(env).values() if outcome in budget}
    for limit in limits:
        legend["budget"] = ax.axvline(limit, color=GREY, linestyle=":", linewidth=1)
    if 0 < 20 * min(shown := [*spent.mean(), *limits]) < max(shown):
        ax.set_xscale("log")
    return finish_panel(
        ax, legend, x=axis_name(outcome, True), y=axis_name("reward", True), title=env
    )
