"""What `evaluate` found, as a verdict, tables, plots and a page."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from banditlab.display.numbers import estimate_cells
from banditlab.errors import UsageError
from banditlab.files import write_file
from banditlab.offline.wording import Units

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_ARMS_SHOWN = 8


@dataclass(frozen=True, kw_only=True)
class Findings:
    table: pd.DataFrame
    policies: int
    """How many of the table's first rows are the user's."""
    outcomes: list[str]
    baseline: str
    verdict: list[str]
    flaws: list[str]
    """They are part of the verdict."""
    cautions: list[str]
    method: str
    subject: str
    units: Units
    by: str
    segments: pd.DataFrame | None
    over_time: pd.DataFrame | None
    log: str

    @property
    def shown(self) -> pd.DataFrame:
        """Of many single arms, the best."""
        first, arms = self.table[: self.policies + 2], self.table[self.policies + 2 :]
        return pd.concat([first, arms.nlargest(_ARMS_SHOWN, "value")])

    @property
    def caption(self) -> str:
        baseline = "the logged policy" if self.baseline == "logged" else self.baseline
        return f"{self.method} The lift is over {baseline}."

    def cells(self, table: pd.DataFrame) -> list[list[str]]:
        """The headings, and then the lines."""
        keys = {"policy": "Policy"} | ({"segment": self.by} if "segment" in table else {})
        headings = [*keys.values(), "Value", "95% interval", "Lift", "95% interval"]
        outcomes = [name for name in self.outcomes if f"{name}_mean" in table]
        lines = [[*headings, "Verdict", *outcomes, "Effective rows", "Top weight"]]
        width = (table["high"] - table["low"]).min()
        for row in table.dropna(subset="low").to_dict("records"):
            lift = estimate_cells(row["lift"], row["lift_low"], row["lift_high"], width, sign="+")
            lines.append(
                [
                    *(str(row[key]) for key in keys),
                    *estimate_cells(row["value"], row["low"], row["high"], width),
                    *(
                        ["", "", ""]
                        if row["lift_low"] == row["lift_high"]
                        else [*lift, row["verdict"]]
                    ),
                    *(_outcome_cell(row, table, name) for name in outcomes),
                    f"{row['effective_rows']:,.0f}",
                    f"{row['largest_weight']:,.1f}",
                ]
            )
        return lines

    @property
    def segment_cells(self) -> list[list[str]]:
        """Those of the user's policies, if there are any."""
        if self.segments is None:
            return []
        labels = self.table["policy"][: self.policies or None]
        return self.cells(self.segments[self.segments["policy"].isin(labels)])


class Evaluation:
    """What `evaluate` returns. The constructor is not public.

    Attributes:
        verdict: In plain words, what the log shows and what it cannot tell.
        cautions: What only you can check or put right. Each was also a warning.
    """

    def __init__(self, found: Findings) -> None:
        self._found, self.cautions = found, found.flaws + found.cautions
        self.verdict = "\n".join([*found.verdict, *(f"Caution: {x}." for x in found.cautions)])

    def summary(self) -> pd.DataFrame:
        """A row for each policy: yours, the logged one, uniform play, and each single arm.

        `lift` is over the baseline, and `lift_over_arm` over the best single arm. `verdict` is
        `more`, `less`, `unclear` or `invalid`, against the baseline. Each of the log's outcomes has
        `NAME_mean`, `NAME_low` and `NAME_high`, for a row.
        """
        return self._found.table.copy()

    def segments(self) -> pd.DataFrame:
        """`summary` for each value of `by`, which is in the column `segment`.

        The intervals are widened, so that a policy's hold in all the segments together.
        """
        if self._found.segments is None:
            raise UsageError("there are no segments; give evaluate a column, as in by='city'")
        return self._found.segments.copy()

    def plot(self, *, ax: "Axes | None" = None) -> "Axes":
        """Each policy's value and interval. Of many single arms, it shows the best."""
        from banditlab.display.estimates import draw_estimates

        found, units = self._found, self._found.units
        table = found.shown.set_index("policy")[["value", "low", "high"]] * units.rows
        baseline = found.table.set_index("policy")["value"][found.baseline] * units.rows
        label = f"{units.outcome} {units.per}, with 95% intervals"
        return draw_estimates(table, found.policies, baseline, label[0].upper() + label[1:], ax)

    def plot_over_time(self, *, ax: "Axes | None" = None) -> "Axes":
        """Each policy's lift in up to 12 periods, with its interval. The log needs a `time`."""
        from banditlab.display.estimates import draw_over_time

        table, units = self._found.over_time, self._found.units
        if table is None:
            raise UsageError("the log has no time; name its column, as in read_log(time='when')")
        scaled = table.assign(**{x: table[x] * units.rows for x in ("lift", "low", "high")})
        return draw_over_time(scaled, f"Lift in {units.outcome} {units.per}", ax)

    def save_plot(self, path: str | Path) -> None:
        """Write `plot` to a file, beside `plot_over_time` if the log has a `time`."""
        from banditlab.display.figures import saved_panels

        with saved_panels(len(self._plots), Path(path)) as panels:
            for plot, ax in zip(self._plots, panels, strict=True):
                plot(ax=ax)

    def save_report(self, path: str | Path) -> None:
        """Write one HTML page with the verdict, the cautions, the plots and the tables."""
        from banditlab.display.page import image, render_page

        images = [image(lambda ax, plot=plot: plot(ax=ax)) for plot in self._plots]  # type: ignore[misc]
        page = render_page(
            "offline/report.html", title="What this log says", found=self._found, images=images
        )
        write_file(Path(path), page)

    def __repr__(self) -> str:
        found = self._found
        tables = (
            pd.DataFrame(cells[1:], columns=cells[0]).to_string(index=False)
            for cells in (found.cells(found.shown), found.segment_cells)
            if cells
        )
        return "\n\n".join([f"{found.subject}\n{self.verdict}", found.caption, *tables])

    @property
    def _plots(self) -> list:
        return [self.plot] + [self.plot_over_time] * (self._found.over_time is not None)


def findings_of(report: Evaluation) -> Findings:
    return report._found


def _outcome_cell(row: Any, table: pd.DataFrame, name: str) -> str:
    """With the decimals that the largest in its column needs."""
    precision = table[f"{name}_mean"].abs().max() / 10
    return estimate_cells(row[f"{name}_mean"], 0, 0, precision)[0]
