"""Laying out panels, labels and legends. Nothing here changes matplotlib's global settings."""

import io
import math
import re
import textwrap
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import rc_context, rcParams
from matplotlib.axes import Axes
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.ticker import ScalarFormatter

from banditlab.errors import UsageError, unknown
from banditlab.files import write_file

Panel = Callable[[Axes], object]
"""Draws on the axes that it is given."""

PANEL_INCHES = (7.0, 4.4)
_LARGEST_INCHES, _SMALL_POINTS = 100, 7
_LETTER_WIDTH = 0.6 / 72  # in inches, for each point of a font's size
_PLAIN_LEGEND: dict[str, Any] = {"frameon": False, "handlelength": 3}


def finish_panel(
    ax: Axes, legend: dict[str, Any], *, x: str, y: str, title: str = "", is_full: bool = False
) -> Axes:
    """Label it. Every label is drawn as it was typed, dollar signs included.

    A panel that `is_full` of colour has no room for its legend, which goes beside it.
    """
    width, height = ax.bbox.width / ax.figure.dpi, ax.bbox.height / ax.figure.dpi
    ax.set_xlabel(x, parse_math=False)
    ax.set_ylabel(_wrapped(y, max(height, 1.6), ax.yaxis.label), parse_math=False)
    ax.set_title(_wrapped(title, width, ax.title), parse_math=False)
    for label, artist in legend.items():
        artist.set_label(label)
    for axis in (ax.xaxis, ax.yaxis):
        if type(axis.get_major_formatter()) is ScalarFormatter:
            axis.set_major_formatter(_Thousands(useOffset=False))
    figure: Any = ax.figure.figure
    # Only a layout engine makes room for long labels, and for a legend beside the panel.
    if (is_beside := len(figure.axes) == 1 or is_full) and not figure.get_layout_engine():
        figure.set_layout_engine("tight")
    if legend and (is_beside or (figure.get_layout_engine() and width > 4)):
        ems = sum(1.2 * _broken(label, 24).count("\n") + 1.7 for label in legend)  # its height
        points = min(0.833 * rcParams["font.size"], max(0.7 * 72 * figure.get_figheight() / ems, 5))
        _legend(ax, legend, 24, fontsize=points, loc="upper left", bbox_to_anchor=(1, 1))
    elif legend:
        _legend(ax, legend, 60, fontsize="small")
    ax.grid(alpha=0.3)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def new_panel() -> Axes:
    import matplotlib.pyplot as plt  # late, since a picture that is only saved needs no screen

    return plt.subplots(figsize=PANEL_INCHES, layout="constrained")[1]


def offscreen_panels(count: int, size: Any = None) -> tuple[Figure, list[Axes]]:
    """Two to a row, or more in a wide figure. The last panel has the rest of its row."""
    columns = min(count, 2)
    if size is None:
        size = (PANEL_INCHES[0] * columns, PANEL_INCHES[1] * math.ceil(count / columns))
    elif np.shape(size) != (2,) or not all(1 <= inches <= _LARGEST_INCHES for inches in size):
        raise UsageError(f"size must be a width and a height from 1 to {_LARGEST_INCHES} inches")
    else:  # as near as can be to panels half as wide again as they are high
        columns = min(max(round(math.sqrt(count * size[0] / size[1] / 1.5)), 1), count)
    rows = math.ceil(count / columns)
    figure = Figure(figsize=tuple(size), layout="constrained")
    places: list[Any] = [*range(1, count), (count, rows * columns)]
    panels = [figure.add_subplot(rows, columns, place) for place in places]
    if size[0] / columns < 4 or size[1] / rows < 3.5:
        for ax in panels:
            ax.tick_params(labelsize=_SMALL_POINTS)
            for text in (ax.xaxis.label, ax.yaxis.label):
                text.set_fontsize(_SMALL_POINTS + 1)
    return figure, panels


def share_labels(figure: Figure) -> None:
    """Give the figure one legend and one of each axis label, where its panels agree on them."""
    panels, points = figure.axes, figure.axes[0].xaxis.label.get_fontsize()
    for ax in panels:
        ax.title.set_fontsize(points)
    if len({ax.get_xlabel() for ax in panels}) == 1:
        for ax in panels:
            ax.xaxis.label.set_visible(ax.get_subplotspec().is_last_row())  # type: ignore[union-attr]
    if len(panels) > 1 and len({ax.get_ylabel() for ax in panels}) == 1:
        figure.supylabel(panels[0].get_ylabel(), fontsize=points, parse_math=False)
        for ax in panels:
            ax.yaxis.label.set_visible(False)
    if not (entries := _shared_entries(panels)):
        return
    for ax in panels:
        if own := ax.get_legend():
            own.remove()
    renderer, inches = FigureCanvasAgg(figure).get_renderer(), figure.get_figwidth()
    settings = {"loc": "outside lower center", "fontsize": 0.88 * float(points), "columnspacing": 1}
    for rows in range(1, len(entries) + 1):
        columns = math.ceil(len(entries) / rows)
        letters = int((inches / min(len(entries), 2) - 0.6) / _LETTER_WIDTH / float(points))
        shared = _legend(figure, entries, max(letters, 10), ncols=columns, **settings)
        if columns == 1 or shared.get_window_extent(renderer).width < 0.98 * figure.bbox.width:
            return
        shared.remove()


def picture(figure: Figure, file_type: str = "png") -> bytes:
    buffer, dpi = io.BytesIO(), 200 if figure.get_figwidth() < PANEL_INCHES[0] else 110
    with rc_context({"pdf.fonttype": 42, "ps.fonttype": 42}):  # TrueType, as publishers ask
        figure.savefig(buffer, format=file_type, dpi=dpi)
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
    share_labels(figure)
    write_file(path, picture(figure, file_type))


class _Thousands(ScalarFormatter):
    """As in 20k. Long numbers would run into each other, and a power of ten into the title."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        largest = max(map(abs, self.axis.get_view_interval()))  # type: ignore[union-attr]
        for size, sign in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
            if largest >= 5 * size:
                return self.fix_minus(f"{x / size:g}{sign * bool(x)}")
        return self.fix_minus(f"{x:g}") if largest < 1e-3 else super().__call__(x, pos)

    def get_offset(self) -> str:
        return ""


def _legend(owner: Any, entries: dict[str, Any], letters: int, **settings: Any) -> Legend:
    """Matplotlib would leave out a label that starts with _, and read $ as mathematics."""
    shown = owner.legend(entries.values(), ["-"] * len(entries), **_PLAIN_LEGEND, **settings)
    for text, label in zip(shown.get_texts(), entries, strict=True):
        text.set(text=_broken(label, letters), parse_math=False)
    shown.entries = entries
    return shown


def _broken(label: str, letters: int) -> str:
    """Into lines, at spaces or after a SPEC's commas."""
    spaced = re.sub(r",(?! )", ", ", label) if len(label) > letters else label
    return textwrap.fill(spaced, letters, break_on_hyphens=False)


def _shared_entries(panels: list[Axes]) -> dict[str, Any]:
    """None are shared if a colour stands for one thing here, and for another there."""
    entries: dict[str, Any] = {}
    meanings: dict[str, str] = {}
    for ax in panels:
        for label, artist in getattr(ax.get_legend(), "entries", {}).items():
            name, look = label.partition(" (")[0], _look(entries.setdefault(label, artist))
            if _look(artist) != look or meanings.setdefault(look, name) != name:
                return {}
    return entries


def _look(artist: Any) -> str:
    first = artist[0] if isinstance(artist, tuple) else artist  # bars, or a point and its whiskers
    colour = first.get_color() if hasattr(first, "get_color") else first.get_facecolor()
    return str(to_rgba_array(colour)[:1].round(3).tolist())


def _wrapped(text: str, inches: float, style: Any) -> str:
    points = min(style.get_fontsize(), rcParams["font.size"])
    return textwrap.fill(text, max(int(inches / _LETTER_WIDTH / points), 20))
