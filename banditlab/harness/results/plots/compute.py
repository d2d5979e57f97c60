"""Which plots of compute an experiment's results allow."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from banditlab.harness.results.results import Results, diagnostics_of


def compute_panels(results: Results, env: str) -> list[Callable[..., object]]:
    """Functions that each draw one panel on `ax=`."""
    diagnostics = diagnostics_of(results._on(env))
    if "ponder_steps" not in diagnostics:
        return []
    by = "difficulty" if "difficulty" in diagnostics else "step"
    return [
        partial(results.plot_compute, env=env),
        partial(results.plot_diagnostic, by=by, env=env),
    ]


def save_compute_plot(results: Results, path: Path) -> None:
    from banditlab.harness.results.plots.drawing import saved_panels

    if drawers := [draw for env in results._envs() for draw in compute_panels(results, env)]:
        with saved_panels(len(drawers), path) as panels:
            for draw, ax in zip(drawers, panels, strict=True):
                draw(ax=ax)
