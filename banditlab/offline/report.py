"""What `evaluate` found, as a table, a verdict, a plot and a page."""

from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from banditlab.display.numbers import estimate_cells
from banditlab.files import write_file

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_ARMS_SHOWN = 8


class Evaluation:
    """What `evaluate` returns. The constructor is not public.

    Attributes:
        verdict: In plain words, what the log shows and what it cannot tell.
        cautions: The reasons to doubt it, each of which was also a warning.
    """

    def __init__(
        self,
        table: pd.DataFrame,
        policies: int,
        method: str,
        findings: list[str],
        cautions: list[str],
        log: str,
    ) -> None:
        self._table, self._policies, self._method, self._log = table, policies, method, log
        self.cautions = cautions
        doubt = [f"Mind the {len(cautions)} caution(s) before relying on this."] if cautions else []
        self.verdict = "\n".join(findings + doubt)

    def summary(self) -> pd.DataFrame:
        """A row for each policy: yours, the logged one, uniform play, and each single arm.

        `lift` is over the logged policy, and `lift_over_arm` over the best single arm.
        """
        return self._table.copy()

    def plot(self, *, ax: "Axes | None" = None) -> "Axes":
        """Each policy's value and interval. Of many single arms, it shows the best."""
        from banditlab.display.drawing import draw_estimates

        shown = self._shown()
        logged = self._table["value"].iloc[self._policies]
        label = "Reward a row, with its 95% interval"
        return draw_estimates(shown.set_index("policy"), self._policies, logged, label, ax)

    def save_plot(self, path: str | Path) -> None:
        """Write `plot` to a file."""
        from banditlab.display.drawing import saved_panels

        with saved_panels(1, Path(path)) as (ax,):
            self.plot(ax=ax)

    def save_report(self, path: str | Path) -> None:
        """Write one HTML page with the verdict, the table, the plot and what was read."""
        from banditlab.display.page import image, render_page

        page = render_page(
            "offline/report.html",
            title="What this log says",
            report=self,
            cells=self._cells(self._table),
            picture=image(lambda ax: self.plot(ax=ax)),
        )
        write_file(Path(path), page)

    def __repr__(self) -> str:
        headings, *lines = self._cells(self._shown())
        table = pd.DataFrame(lines, columns=headings).to_string(index=False)
        return f"{self._method}\n{table}\n\n{self.verdict}"

    def _shown(self) -> pd.DataFrame:
        first, arms = self._table[: self._policies + 2], self._table[self._policies + 2 :]
        return pd.concat([first, arms.nlargest(_ARMS_SHOWN, "value")])

    def _cells(self, table: pd.DataFrame) -> list[list[str]]:
        headings = ["Policy", "Value", "95% interval", "Lift", "95% interval"]
        lines = [[*headings, "Effective rows", "Top weight"]]
        width = (table["high"] - table["low"]).min()
        for row in table.to_dict("records"):
            lift = estimate_cells(row["lift"], row["lift_low"], row["lift_high"], width, sign="+")
            lines.append(
                [
                    row["policy"],
                    *estimate_cells(row["value"], row["low"], row["high"], width),
                    *(["", ""] if row["lift_low"] == row["lift_high"] else lift),
                    f"{row['effective_rows']:,.0f}",
                    f"{row['largest_weight']:,.1f}",
                ]
            )
        return lines


def brief(found: Evaluation) -> tuple[str, list[list[str]]]:
    """The method, and the cells of the table as it is printed."""
    return found._method, found._cells(found._shown())
