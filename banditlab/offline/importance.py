"""Which columns an agent's choices rest on: permutation importance (Breiman 2001)."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from banditlab.agents.base import Agent
from banditlab.offline.decisions import NewRows, table_agent
from banditlab.offline.log import Log
from banditlab.offline.pairing import Pairing
from banditlab.threads import one_thread

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_ROWS, _COLUMNS_SHOWN = 3000, 20


class Explanation:
    """What `explain` returns. The constructor is not public."""

    def __init__(self, table: pd.DataFrame) -> None:
        self._table = table

    def summary(self) -> pd.DataFrame:
        """A row for each column, the most important first.

        With the column shuffled, `choices_changed` is the share of rows whose best arm changes,
        and `reward_lost` is what that costs a row, by the agent's own predictions.
        """
        return self._table.copy()

    def plot(self, *, ax: "Axes | None" = None) -> "Axes":
        """`reward_lost`, for the first 20 columns."""
        from banditlab.display.drawing import draw_sizes

        sizes = self._table.set_index("column")["reward_lost"][:_COLUMNS_SHOWN]
        return draw_sizes(sizes, ax, x="Predicted reward lost a row, if shuffled", y="Column")

    def save_plot(self, path: str | Path) -> None:
        """Write `plot` to a file."""
        from banditlab.display.drawing import saved_panels

        with saved_panels(1, Path(path)) as (ax,):
            self.plot(ax=ax)

    def __repr__(self) -> str:
        return self._table.to_string(index=False)


def explain(agent: Any, rows: Log | pd.DataFrame | str | Path, **options: Any) -> Explanation:
    """Shuffle each column in turn, on up to 3,000 rows, and see how the agent's choices change.

    Args:
        agent: One from `fit` or from a table, or its file.
        rows: A log, or a table with the agent's columns.
        options: For reading a file, such as `separator`.
    """
    agent, rng = table_agent(agent), np.random.default_rng(0)
    source = Pairing(agent, rows) if isinstance(rows, Log) else NewRows(agent, rows, options)
    contexts = source.contexts(np.sort(rng.permutation(len(source))[:_ROWS]))
    with one_thread():
        found = list(_importances(agent, contexts, rng))
    table = pd.DataFrame(found, columns=["column", "reward_lost", "choices_changed"])
    return Explanation(table.sort_values("reward_lost", ascending=False, ignore_index=True))


def _importances(
    agent: Agent, contexts: np.ndarray, rng: np.random.Generator
) -> Iterator[tuple[str, float, float]]:
    means, order, start = agent._mean(contexts), rng.permutation(len(contexts)), 0
    for column in agent.encoder.columns:
        own = slice(start, start := start + len(column.feature_names))
        shuffled = contexts.copy()
        shuffled[:, own] = contexts[order, own]
        chosen = agent._mean(shuffled).argmax(axis=1)
        lost = means.max(axis=1) - means[np.arange(len(chosen)), chosen]
        yield column.name, lost.mean(), (lost > 0).mean()
