"""Each agent's mean running total, with a 95% band, and ticks where it noticed a change."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes

from banditlab.display.drawing import draw_bands, line_styles, mark_rounds, start_at_zero
from banditlab.display.figures import Panel
from banditlab.harness.results.run_set import METRICS, RunSet


def panels(runs: RunSet, env: str) -> list[Panel]:
    return [partial(draw, runs, env)] if runs.on(env) else []


def draw(
    runs: RunSet, env: str, ax: Axes | None, *, metric: str | None = None, log: bool = False
) -> Axes:
    used = runs.metric(metric, env)
    y = METRICS[used] if runs.knows_regret(env) else f"{METRICS[used]} (regret is unknown)"
    curves = runs.by_agent(env, lambda run: run.digest.curves[used])
    # An agent looks the same in every panel, even if some lack others.
    looks = dict(zip(runs.agents, line_styles(len(runs.agents)), strict=True))
    styles = [looks[agent] for own, agent in runs.planned_seeds if own == env]
    least = 0 if used == "regret" else -np.inf
    ax = draw_bands(curves, ax, x="Round", y=y, title=env, log=log, least=least, styles=styles)
    changes = runs.by_agent(env, lambda run: run.digest.changes).values()
    mark_rounds(ax, [[step for seed in seeds for step in seed] for seeds in changes], styles)
    return start_at_zero(ax) if used == "regret" and not log else ax
