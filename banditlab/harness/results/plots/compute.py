"""What agents report in `diagnostics()`, such as the steps that they ponder."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes

from banditlab.display.drawing import draw_bands, draw_points, start_at_zero
from banditlab.display.figures import Panel
from banditlab.harness.results.run_set import RunSet, axis_name
from banditlab.harness.results.runs import Run


def panels(runs: RunSet, env: str) -> list[Panel]:
    diagnostics = runs.diagnostics(env)
    if "ponder_steps" not in diagnostics:
        return []
    by = "difficulty" if "difficulty" in diagnostics else "step"
    return [
        partial(draw_against_regret, runs, env, "ponder_steps"),
        partial(draw_diagnostic, runs, env, "ponder_steps", by),
    ]


def draw_against_regret(runs: RunSet, env: str, diagnostic: str, ax: Axes | None) -> Axes:
    metric = runs.metric(None, env)

    def point(run: Run) -> tuple[float, float]:
        return run.digest.diagnostics[diagnostic], run.digest.curves[metric].iloc[-1]

    points = runs.by_agent(env, point, diagnostic)
    samples = {label: np.array(seeds) for label, seeds in points.items()}
    least = 0 if metric == "regret" and not runs.budgets(env) else -np.inf
    names = {"x": f"Mean {diagnostic}", "y": axis_name(metric), "title": env}
    ax = draw_points(samples, ax, least, runs.styles(points), **names)
    return start_at_zero(ax) if least == 0 else ax


def draw_diagnostic(runs: RunSet, env: str, diagnostic: str, by: str, ax: Axes | None) -> Axes:
    needed = [diagnostic] if by == "step" else [diagnostic, by]
    curves = runs.by_agent(env, lambda run: run.diagnostic_by(diagnostic, by), *needed)
    x = "Round" if by == "step" else f"{by} (second half of the run)"
    least = -np.inf if any((seed < 0).any() for own in curves.values() for seed in own) else 0
    return draw_bands(
        curves, ax, x=x, y=f"Mean {diagnostic}", title=env, least=least, styles=runs.styles(curves)
    )
