"""Drawing means with 95% bands.

seaborn is imported only where it is needed, since that takes longer than a run folder's plots do.
"""

from collections.abc import Mapping
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgb
from matplotlib.ticker import MaxNLocator

from banditlab.display.figures import finish_panel, new_panel
from banditlab.display.statistics import FEW_SEEDS, mean_and_interval

# The first three and the sky blue are Okabe and Ito's. Neighbours differ in lightness too.
_COLOURS = (
    *("#0072B2", "#E69F00", "#009E73", "#C1121F", "#56B4E9"),
    *("#000000", "#E377C2", "#7B3294", "#A0A0A0", "#6B5B00"),
)
# So that a figure reads in greyscale too.
DASHES: list[Any] = [
    *("-", "--", ":", "-.", (0, (8, 2))),
    *((0, (4, 1, 1, 1, 1, 1)), (0, (1, 3)), (0, (3, 3)), (0, (8, 1, 2, 1)), (0, (2, 1))),
]
_SHAPES, _HATCHES = "osD^vP*X<>", ["", "//", "..", "\\\\", "xx", "--"]
Style = tuple[Any, Any]
"""A colour and its dashes."""
GREY = "#606060"
_MARKERS: dict[str, Any] = {"marker": "o", "markeredgecolor": "white", "markeredgewidth": 0.75}


def draw_bands(
    curves: Mapping[Any, list[pd.Series]],
    ax: Axes | None,
    *,
    x: str,
    y: str,
    title: str = "",
    log: bool = False,
    least: float = -np.inf,
    most: float = np.inf,
    styles: list[Style] | None = None,
) -> Axes:
    """Draw, for each label, the mean of its seeds' curves. Bands stop at `least` and `most`."""
    ax = ax or new_panel()
    lines, heights = [], []
    for seeds, (colour, dashes) in zip(
        curves.values(), styles or line_styles(len(curves)), strict=True
    ):
        if not seeds:  # every run is missing, which the legend still says
            lines += ax.plot([], [], color=colour, linestyle=dashes)
            continue
        by_seed = pd.concat(seeds, axis=1).sort_index()
        mean, low, high = mean_and_interval(by_seed.to_numpy(float).T)
        markers = _MARKERS if len(mean) <= 20 else {}
        known = np.isfinite(mean)  # the line bridges gaps
        lines += ax.plot(
            by_seed.index[known], mean[known], color=colour, linestyle=dashes, **markers
        )
        low, high = np.maximum(low, least), np.minimum(high, most)
        limits = ax.dataLim.frozen()
        band = ax.fill_between(by_seed.index, low, high, color=colour, alpha=0.2, linewidth=0)
        if 1 < len(seeds) <= FEW_SEEDS:  # so wide a band would hide the curves, and set the scale
            band.set_alpha(0.06)
            ax.dataLim.set(limits)
            each = [seed.reset_index().to_numpy(float) for seed in seeds]
            ax.add_collection(LineCollection(each, color=colour, linestyle=dashes, linewidth=0.5))
        if log:  # it ignores the first hundredth of a run, which would take half its height
            heights += list(mean[(mean > 0) & (by_seed.index >= by_seed.index[-1] / 100)])
        if by_seed.index.dtype.kind == "i":
            ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    if log:
        ax.set_yscale("log")
        ax.set_ylim(bottom=min(heights, default=1) / 2)
    ax.margins(x=0.01)
    return finish_panel(ax, dict(zip(curves, lines, strict=True)), x=x, y=y, title=title)


def mark_rounds(ax: Axes, rounds: list[list[int]], styles: list[Style]) -> None:
    """Ticks along the foot of the panel, in the colour of each of its curves."""
    for own, (colour, _) in zip(rounds, styles, strict=True):
        if own:
            ax.vlines(own, 0, 0.04, colors=[colour], transform=ax.get_xaxis_transform())


def draw_lines(
    table: pd.DataFrame, x: str, y: str, label: str, ax: Axes, most: float = np.inf
) -> Axes:
    """`draw_bands` for a tidy table that has a column `seed`, and whose `y` is never negative."""
    curves = {
        str(name): [seed.groupby(x)[y].mean() for _, seed in rows.groupby("seed")]
        for name, rows in table.groupby(label, sort=False)
    }
    return draw_bands(curves, ax, x=x.capitalize(), y=y.capitalize(), least=0, most=most)


def draw_bars(table: pd.DataFrame, x: str, y: str, label: str, ax: Axes) -> Axes:
    """Each label's mean in each category of `x`. Whiskers span the seeds."""
    import seaborn as sns

    labels = list(table[label].unique())
    style: dict[str, Any] = {"palette": palette(len(labels)), "saturation": 1, "legend": False}
    sns.barplot(table, x=x, y=y, hue=label, errorbar=("pi", 100), ax=ax, **style)
    legend = dict(zip(labels, ax.containers, strict=True))
    return finish_panel(ax, legend, x=x.capitalize(), y=y.capitalize())


def draw_points(
    samples: Mapping[Any, np.ndarray],
    ax: Axes | None,
    least: float,
    styles: list[Style],
    **names: Any,
) -> Axes:
    """For each label, the mean of its seeds × 2 array, with an interval each way."""
    ax = ax or new_panel()
    points = {}
    for (label, seeds), (colour, dashes) in zip(samples.items(), styles, strict=True):
        mean, _, high = mean_and_interval(seeds)
        x_error, y_error = np.nan_to_num(high - mean)
        points[label] = ax.errorbar(
            mean[0],
            mean[1],
            [[min(y_error, mean[1] - least)], [y_error]],
            x_error,
            _SHAPES[DASHES.index(dashes)],
            color=colour,
            capsize=3,
        )
    ax.update_datalim([(0, 0)])
    ax.autoscale_view()
    return finish_panel(ax, points, **names)


def draw_shares(shares: pd.DataFrame, ax: Axes | None, title: str) -> Axes:
    """Stack the columns of `shares`. Beyond the ten largest, they are drawn as one."""
    largest = shares.mean().nlargest(10).index
    parts = {str(arm): shares[arm] for arm in shares if arm in largest}
    if len(largest) < shares.shape[1]:
        parts["others"] = shares.drop(columns=largest).sum(axis=1)
    ax = ax or new_panel()
    heights = [[part.iloc[0], *part] for part in parts.values()]
    areas = ax.stackplot([0, *shares.index], heights, colors=palette(len(parts)), step="pre")
    for area, hatch in zip(areas, cycle(_HATCHES)):
        area.set(hatch=hatch, edgecolor=(1, 1, 1, 0.6), linewidth=0)
    ax.margins(0)
    legend = dict(zip(parts, areas, strict=True))
    return finish_panel(ax, legend, x="Round", y="Share of plays", title=title, is_full=True)


def start_at_zero(ax: Axes) -> Axes:
    ax.set_ylim(bottom=0, auto=None)
    return ax


def palette(count: int) -> list[Any]:
    if count > len(_COLOURS):
        import seaborn as sns

        return sns.color_palette("husl", count)
    return [to_rgb(colour) for colour in _COLOURS[:count]]


def line_styles(count: int) -> list[Style]:
    return list(zip(palette(count), cycle(DASHES)))
