"""Drawing what a log shows: estimates with intervals, and sizes."""

from itertools import cycle
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import PercentFormatter

from banditlab.display.drawing import DASHES, GREY, palette
from banditlab.display.figures import finish_panel, new_panel


def draw_over_time(table: pd.DataFrame, y: str, ax: Axes | None) -> Axes:
    """Each `policy`'s `lift` at each `time`, in a band from `low` to `high`."""
    ax, lines, policies = ax or new_panel(), {}, table.groupby("policy", sort=False)
    ax.axhline(0, color=GREY, linestyle=":")
    for (label, own), colour, dashes in zip(policies, palette(len(policies)), cycle(DASHES)):
        (lines[label],) = ax.plot(
            own["time"], own["lift"], color=colour, linestyle=dashes, marker="."
        )
        ax.fill_between(own["time"], own["low"], own["high"], color=colour, alpha=0.2, linewidth=0)
    if table["time"].dtype.kind == "M":
        ax.xaxis.set_major_formatter(ConciseDateFormatter(ax.xaxis.get_major_locator()))
    return finish_panel(ax, lines, x="Time", y=y)


def draw_estimates(
    table: pd.DataFrame, own: int, reference: float, x: str, ax: Axes | None
) -> Axes:
    """A line for each row's `value`, `low` and `high`. The first `own` rows stand out."""
    ax = ax or new_panel()
    ax.axvline(reference, color=GREY, linestyle=":")
    for place, (value, low, high) in enumerate(table[["value", "low", "high"]].to_numpy()):
        colour, marker = (palette(1)[0], "o") if place < own else (GREY, "s")
        ax.plot([low, high], [place, place], color=colour)
        ax.plot(value, place, marker, color=colour)
    _name_rows(ax, table.index)
    return finish_panel(ax, {}, x=x, y="Policy")


def draw_sizes(sizes: pd.Series, ax: Axes | None, **names: Any) -> Axes:
    """A bar for each, the first at the top."""
    ax = ax or new_panel()
    ax.barh(range(len(sizes)), sizes, color=palette(1)[0])
    _name_rows(ax, sizes.index)
    return finish_panel(ax, {}, **names)


def _name_rows(ax: Axes, names: pd.Index) -> None:
    shown = [name if len(name) <= 40 else f"{name[:39]}…" for name in names]
    ax.set_yticks(range(len(names)), shown, parse_math=False)
    ax.set_ylim(len(names) - 0.5, -0.5)


def draw_periods(table: pd.DataFrame, y: str, title: str, ax: Axes, is_share: bool = False) -> Axes:
    """A line for each column, against the evenly spaced times in the index. A gap breaks it."""
    lines = {}
    for name, colour, dashes in zip(table, palette(table.shape[1]), cycle(DASHES)):
        (lines[name],) = ax.plot(table[name], color=colour, linestyle=dashes, marker=".")
    margin = max((table.index[-1] - table.index[0]) / 40, pd.Timedelta(minutes=2))
    ax.set_xlim(table.index[0] - margin, table.index[-1] + margin)
    ax.xaxis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=8))
    ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    ax.update_datalim([(0, 0)], updatex=False)
    ax.autoscale_view(scalex=False)
    if is_share:
        ax.yaxis.set_major_formatter(PercentFormatter(1, 0))
    return finish_panel(ax, lines if len(lines) > 1 else {}, x="Time (UTC)", y=y, title=title)
