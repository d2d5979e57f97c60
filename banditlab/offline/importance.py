"""Which columns an agent's choices rest on: permutation importance (Breiman 2001)."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from banditlab.offline.decisions import NewRows, table_agent
from banditlab.offline.items import knows_arm_features
from banditlab.offline.log import Log
from banditlab.offline.pairing import Pairing
from banditlab.threads import one_thread

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_ROWS, _ROWS_WITH_ARM_FEATURES, _COLUMNS_SHOWN = 3000, 300, 20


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
    count = _ROWS_WITH_ARM_FEATURES if knows_arm_features(agent) else _ROWS
    contexts = source.contexts(np.sort(rng.permutation(len(source))[:count]))
    shuffled = _each_side_shuffled if knows_arm_features(agent) else _shuffled
    with one_thread():
        means, found = agent.predict(contexts)[0], []
        for name, changed in shuffled(agent.encoder, contexts, rng):
            chosen = agent.predict(changed)[0].argmax(axis=1)
            lost = means.max(axis=1) - means[np.arange(len(chosen)), chosen]
            found.append((name, lost.mean(), (lost > 0).mean()))
    table = pd.DataFrame(found, columns=["column", "reward_lost", "choices_changed"])
    return Explanation(table.sort_values("reward_lost", ascending=False, ignore_index=True))


def _shuffled(
    encoder: Any, features: np.ndarray, rng: np.random.Generator
) -> Iterator[tuple[str, Any]]:
    """Each column's name, and the features with that column's shuffled."""
    cycle, start = rng.permutation(len(features)), 0
    order = np.roll(cycle, 1)[cycle.argsort()]  # no row keeps its own, even among two arms
    for column in encoder.columns:
        own = slice(start, start := start + len(column.feature_names))
        shuffled = features.copy()
        shuffled[:, own] = features[order, own]
        yield column.name, shuffled


def _each_side_shuffled(
    encoder: Any, observations: Any, rng: np.random.Generator
) -> Iterator[tuple[str, Any]]:
    contexts = np.array([seen["context"] for seen in observations])
    for name, shuffled in _shuffled(encoder.context, contexts, rng):
        yield name, encoder.offering_all(shuffled)
    for name, arms in _shuffled(encoder.arms, encoder.lasting, rng):
        yield name, replace(encoder, lasting=arms).offering_all(contexts)
