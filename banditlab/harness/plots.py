"""Drawing curves with bands. Nothing here changes matplotlib's global settings."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from banditlab.errors import UsageError, unknown
from banditlab.files import atomic
from banditlab.harness.statistics import mean_and_interval

PANEL_INCHES = (7.0, 4.4)
_AXIS_LABELS = {
    "regret": "Cumulative regret",
    "realised_regret": "Cumulative realised regret",
    "reward": "Cumulative reward",
}


def draw_curves(
    curves: dict[str, list[pd.DataFrame]],
    title: str,
    metric: str | None,
    log: bool,
    ax: Axes | None,
) -> Axes:
    """Draw, for each label, the mean of its seeds' curves."""
    known = all(seed["regret"].notna().all() for seeds in curves.values() for seed in seeds)
    metric = metric or ("regret" if known else "reward")
    if metric not in _AXIS_LABELS:
        raise UsageError(unknown("metric", metric, _AXIS_LABELS))
    if metric != "reward" and not known:
        raise UsageError(f"regret is unknown: {title!r} does not report expected_rewards")
    if ax is None:
        _, ax = plt.subplots(figsize=PANEL_INCHES, layout="constrained")
    colours = sns.color_palette("colorblind" if len(curves) <= 10 else "husl", len(curves))
    lines, heights = [], []
    for seeds, colour in zip(curves.values(), colours, strict=True):
        by_seed = pd.concat([seed[metric] for seed in seeds], axis=1)
        mean, low, high = mean_and_interval(by_seed.to_numpy().T)
        sns.lineplot(x=by_seed.index, y=mean, color=colour, estimator=None, ax=ax)
        lines.append(ax.lines[-1])
        ax.fill_between(by_seed.index, low, high, color=colour, alpha=0.2, linewidth=0)
        # A log axis ignores the first hundredth of a run, which would take half its height.
        heights += list(mean[(mean > 0) & (by_seed.index >= by_seed.index[-1] / 100)])
    if log:
        ax.set_yscale("log")
        ax.set_ylim(bottom=min(heights, default=1) / 2)
    ax.set(xlabel="Round", ylabel=_AXIS_LABELS[metric] + ("" if known else " (regret is unknown)"))
    ax.set_title(title, parse_math=False)
    for text in ax.legend(lines, list(curves), frameon=False).get_texts():
        text.set_parse_math(False)
    ax.margins(x=0)
    ax.grid(alpha=0.3)
    sns.despine(ax=ax)
    return ax


@contextmanager
def saved_panels(count: int, path: Path) -> Iterator[list[Axes]]:
    """Yield `count` panels of a figure that needs no screen, then write it to `path`."""
    columns = min(count, 2)
    rows = math.ceil(count / columns)
    size = (PANEL_INCHES[0] * columns, PANEL_INCHES[1] * rows)
    figure = Figure(figsize=size, layout="constrained")
    file_type, types = path.suffix[1:].lower(), figure.canvas.get_supported_filetypes()
    if file_type not in types:
        raise UsageError(f"{path}: {unknown('picture type', file_type, types)}")
    yield [figure.add_subplot(rows, columns, index + 1) for index in range(count)]
    with atomic(path) as scratch:
        figure.savefig(scratch, format=file_type, dpi=130)
