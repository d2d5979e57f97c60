"""Each agent's mean running total, with a 95% band, and ticks where it noticed a change."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes

from banditlab.display.drawing import draw_bands, mark_rounds, start_at_zero
from banditlab.display.figures import Panel
from banditlab.harness.results.run_set import RunSet, axis_name


def panels(runs: RunSet, env: str) -> list[Panel]:
    return [partial(draw, runs, env)] if runs.on(env) else []


def draw(
    runs: RunSet,
    env: str,
    ax: Axes | None,
    *,
    metric: str | None = None,
    log: bool = False,
    per_round: bool = False,
) -> Axes:
    used = runs.metric(metric, env)
    y = axis_name(used, per_round) + " (regret is unknown)" * (not runs.knows_regret(env))
    curves = runs.by_agent(env, lambda run: run.curve(used, per_round))
    least, styles = (
        0 if used == "regret" and not runs.budgets(env) else -np.inf,
        runs.styles(curves),
    )
    ax = draw_bands(curves, ax, x="Round", y=y, title=env, log=log, least=least, styles=styles)
    changes = runs.by_agent(env, lambda run: run.digest.changes).values()
    mark_rounds(ax, [[step for seed in seeds for step in seed] for seeds in changes], styles)
    return start_at_zero(ax) if least == 0 and not log else ax
