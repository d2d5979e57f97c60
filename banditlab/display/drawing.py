"""Drawing means with 95% bands. Nothing here changes matplotlib's global settings.

seaborn and pyplot are imported only where they are needed, since a run folder's plots need neither
and seaborn takes longer to import than they take to draw.
"""

import io
import math
import textwrap
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from banditlab.display.statistics import FEW_SEEDS, mean_and_interval
from banditlab.errors import UsageError, unknown
from banditlab.files import write_file

Panel = Callable[[Axes], object]
"""Draws on the axes that it is given."""

PANEL_INCHES = (7.0, 4.4)
# seaborn's "colorblind", in an order that keeps its two oranges and its brown far apart.
_COLOURS = (
    *("#0173B2", "#DE8F05", "#029E73", "#CC78BC", "#949494"),
    *("#56B4E9", "#D55E00", "#CA9161", "#ECE133", "#FBAFE4"),
)
# So that a figure reads in greyscale too.
DASHES: list[Any] = ["-", "--", ":", "-.", (0, (8, 2)), (0, (4, 1, 1, 1, 1, 1)), (0, (1, 3))]
_SHAPES, _HATCHES = "osD^vP*X", ["", "//", "..", "\\\\", "xx", "--"]
_LARGEST_INCHES, _LETTERS_AN_INCH = 100, 11
GREY = "#606060"
_MARKERS: dict[str, Any] = {"marker": "o", "markeredgecolor": "white", "markeredgewidth": 0.75}


def draw_bands(
    curves: dict[str, list[pd.Series]],
    ax: Axes | None,
    *,
    x: str,
    y: str,
    title: str = "",
    log: bool = False,
    least: float = -np.inf,
) -> Axes:
    """Draw, for each label, the mean of its seeds' curves. No band goes below `least`."""
    ax = ax or new_panel()
    lines, heights = [], []
    for seeds, colour, dashes in zip(curves.values(), palette(len(curves)), cycle(DASHES)):
        if not seeds:  # every run is missing, which the legend still says
            lines += ax.plot([], [], color=colour)
            continue
        by_seed = pd.concat(seeds, axis=1).sort_index()
        mean, low, high = mean_and_interval(by_seed.to_numpy(float).T)
        markers = _MARKERS if len(mean) <= 20 else {}
        known = np.isfinite(mean)  # the line bridges gaps
        lines += ax.plot(
            by_seed.index[known], mean[known], color=colour, linestyle=dashes, **markers
        )
        low = np.maximum(low, least)
        ax.fill_between(by_seed.index, low, high, color=colour, alpha=0.2, linewidth=0)
        if 1 < len(seeds) <= FEW_SEEDS:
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


def mark_rounds(ax: Axes, rounds: list[list[int]]) -> None:
    """Ticks along the foot of the panel, in the colour of each of its curves."""
    for own, colour in zip(rounds, palette(len(rounds)), strict=True):
        if own:
            ax.vlines(own, 0, 0.04, colors=[colour], transform=ax.get_xaxis_transform())


def draw_lines(table: pd.DataFrame, x: str, y: str, label: str, ax: Axes) -> Axes:
    """`draw_bands` for a tidy table that has a column `seed`."""
    curves = {
        str(name): [seed.groupby(x)[y].mean() for _, seed in rows.groupby("seed")]
        for name, rows in table.groupby(label, sort=False)
    }
    return draw_bands(curves, ax, x=x.capitalize(), y=y.capitalize())


def draw_bars(table: pd.DataFrame, x: str, y: str, label: str, ax: Axes) -> Axes:
    """Each label's mean in each category of `x`. Whiskers span the seeds."""
    import seaborn as sns

    labels = list(table[label].unique())
    style: dict[str, Any] = {"palette": palette(len(labels)), "saturation": 1, "legend": False}
    sns.barplot(table, x=x, y=y, hue=label, errorbar=("pi", 100), ax=ax, **style)
    ax.margins(y=0.2)  # room for the legend
    legend = dict(zip(labels, ax.containers, strict=True))
    return finish_panel(ax, legend, x=x.capitalize(), y=y.capitalize())


def draw_points(
    samples: dict[str, np.ndarray], ax: Axes | None, least: float, **names: str
) -> Axes:
    """For each label, the mean of its seeds × 2 array, with an interval each way."""
    ax = ax or new_panel()
    points = {}
    for (label, seeds), colour, shape in zip(
        samples.items(), palette(len(samples)), cycle(_SHAPES)
    ):
        mean, _, high = mean_and_interval(seeds)
        x_error, y_error = np.nan_to_num(high - mean)
        points[label] = ax.errorbar(
            mean[0],
            mean[1],
            [[min(y_error, mean[1] - least)], [y_error]],
            x_error,
            shape,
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
    finish_panel(ax, legend, x="Round", y="Share of plays", title=title)
    ax.get_legend().set_frame_on(True)  # type: ignore[union-attr]
    return ax


def finish_panel(ax: Axes, legend: dict[str, Any], *, x: str, y: str, title: str = "") -> Axes:
    """Label it. Every label is drawn as it was typed, dollar signs included."""
    ax.set_xlabel(x, parse_math=False)
    ax.set_ylabel(y, parse_math=False)
    letters = _LETTERS_AN_INCH * ax.bbox.width / ax.figure.dpi
    ax.set_title(textwrap.fill(title, max(int(letters), 20)), parse_math=False)
    if legend:
        shown = ax.legend(
            legend.values(), ["-"] * len(legend), frameon=False, fontsize="small", handlelength=3
        )
        for text, label in zip(shown.get_texts(), legend, strict=True):
            text.set(text=label, parse_math=False)
    ax.grid(alpha=0.3)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def start_at_zero(ax: Axes) -> Axes:
    ax.set_ylim(bottom=0, auto=None)
    return ax


def new_panel() -> Axes:
    import matplotlib.pyplot as plt

    return plt.subplots(figsize=PANEL_INCHES, layout="constrained")[1]


def offscreen_panels(count: int, size: Any = None) -> tuple[Figure, list[Axes]]:
    """Two to a row. An odd one has the whole of the last."""
    columns = min(count, 2)
    rows = math.ceil(count / columns)
    if size is None:
        size = (PANEL_INCHES[0] * columns, PANEL_INCHES[1] * rows)
    elif np.shape(size) != (2,) or not all(1 <= inches <= _LARGEST_INCHES for inches in size):
        raise UsageError(f"size must be a width and a height from 1 to {_LARGEST_INCHES} inches")
    figure = Figure(figsize=tuple(size), layout="constrained")
    places: list[Any] = [*range(1, count), (count, rows * columns)]
    return figure, [figure.add_subplot(rows, columns, place) for place in places]


def picture(figure: Figure, file_type: str = "png") -> bytes:
    buffer = io.BytesIO()
    with rc_context({"pdf.fonttype": 42, "ps.fonttype": 42}):  # TrueType, as publishers ask
        figure.savefig(buffer, format=file_type, dpi=110)
    return buffer.getvalue()


def picture_type(path: Path) -> str:
    file_type, types = path.suffix[1:].lower(), FigureCanvasBase.get_supported_filetypes()
    if file_type not in types:
        raise UsageError(f"{path}: {unknown('picture type', file_type, types)}")
    return file_type


@contextmanager
def saved_panels(count: int, path: Path, size: Any = None) -> Iterator[list[Axes]]:
    """Yield `count` panels of a figure that needs no screen, then write it to `path`."""
    file_type, (figure, panels) = picture_type(path), offscreen_panels(count, size)
    yield panels
    write_file(path, picture(figure, file_type))


def palette(count: int) -> list[Any]:
    if count > len(_COLOURS):
        import seaborn as sns

        return sns.color_palette("husl", count)
    return [to_rgb(colour) for colour in _COLOURS[:count]]
