"""The plots that the report shows and a run folder holds.

To add one, write a module beside this with `panels(runs, env)`, and give it a line in `PLOTS`.
"""

from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from banditlab.display.figures import Panel, saved_panels
from banditlab.harness.results.run_set import RunSet


class Plot(NamedTuple):
    name: str
    """Of its module, and of its picture in a run folder."""
    heading: str | None = None
    """Of its own section in the report. Without one, it follows the summary."""
    in_folder: bool = True

    def panels(self, runs: RunSet, env: str) -> list[Panel]:
        """There are none where the plot does not apply."""
        return import_module(f"{__package__}.{self.name}").panels(runs, env)


PLOTS = [
    Plot("regret"),
    Plot("spending"),
    Plot("compute"),
    Plot("arms", heading="Share of each arm", in_folder=False),
]


def save_plots(runs: RunSet, folder: Path) -> None:
    """A picture for each plot, with the panels of every environment."""
    for plot in PLOTS:
        if not plot.in_folder:
            continue
        panels = [panel for env in runs.envs for panel in plot.panels(runs, env)]
        if panels:
            with saved_panels(len(panels), folder / f"{plot.name}.png") as axes:
                for draw, ax in zip(panels, axes, strict=True):
                    draw(ax)
