"""Which columns an agent's choices rest on: permutation importance (Breiman 2001)."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from banditlab.errors import UsageError
from banditlab.files import is_database
from banditlab.offline.decisions import NewRows, table_agent
from banditlab.offline.items import knows_arm_features
from banditlab.offline.log import Log, contents, read_any
from banditlab.offline.options import LogOptions
from banditlab.offline.pairing import Pairing
from banditlab.offline.rules import rules_table
from banditlab.options import whole_number
from banditlab.threads import one_thread

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_ROWS, _ROWS_WITH_ARM_FEATURES, _COLUMNS_SHOWN = 3000, 300, 20


class Explanation:
    """What `explain` returns. The constructor is not public."""

    def __init__(self, table: pd.DataFrame, rules: pd.DataFrame | None) -> None:
        self._table, self._rules = table, rules

    def summary(self) -> pd.DataFrame:
        """A row for each column, the most important first.

        With the column shuffled, `choices_changed` is the share of rows whose best arm changes,
        and `reward_lost` is what that costs a row, by the agent's own predictions.
        """
        return self._table.copy()

    def rules(self) -> pd.DataFrame:
        """Each `rule`, with its `arm` and its `share` of the rows; and last, all together.

        `value` and `lift` are as in `evaluate`, on rows that the rules were not made from.
        """
        if self._rules is None:
            raise UsageError("there are no rules; ask explain for some, as in rules=4")
        return self._rules.copy()

    def plot(self, *, ax: "Axes | None" = None) -> "Axes":
        """`reward_lost`, for the first 20 columns."""
        from banditlab.display.estimates import draw_sizes

        sizes = self._table.set_index("column")["reward_lost"][:_COLUMNS_SHOWN]
        return draw_sizes(sizes, ax, x="Predicted reward lost a row, if shuffled", y="Column")

    def save_plot(self, path: str | Path) -> None:
        """Write `plot` to a file."""
        from banditlab.display.figures import saved_panels

        with saved_panels(1, Path(path)) as (ax,):
            self.plot(ax=ax)

    def __repr__(self) -> str:
        tables = [self._table] if self._rules is None else [self._table, self._rules]
        return "\n\n".join(table.to_string(index=False) for table in tables)


def explain(
    agent: Any, rows: Log | pd.DataFrame | str | Path, *, rules: int = 0, **options: Any
) -> Explanation:
    """Shuffle each column in turn, on up to 3,000 rows, and see how the agent's choices change.

    Args:
        agent: One from `fit` or from a table, or its file.
        rows: A log, or a table with the agent's columns.
        rules: Up to so many readable rules are made as well. That needs a log.
        options: For reading a file, such as `separator`.
    """
    agent, rng = table_agent(agent), np.random.default_rng(0)
    if is_database(rows):
        rows = Log(read_any(rows, LogOptions.parse(options)))
    if whole_number("rules", rules, least=0) and not isinstance(rows, Log):
        raise UsageError("rules are valued on a log's rewards, so give a log from read_log")
    source = (
        Pairing(agent, contents(rows)) if isinstance(rows, Log) else NewRows(agent, rows, options)
    )
    count = _ROWS_WITH_ARM_FEATURES if knows_arm_features(agent) else _ROWS
    contexts = source.contexts(np.sort(rng.permutation(len(source))[:count]))
    shuffled = _each_side_shuffled if knows_arm_features(agent) else _shuffled
    with one_thread():
        means, found = agent.predict(contexts)[0], []
        for name, changed in shuffled(agent.encoder, contexts, rng):
            chosen = agent.predict(changed)[0].argmax(axis=1)
            lost = means.max(axis=1) - means[np.arange(len(chosen)), chosen]
            found.append((name, lost.mean(), (lost > 0).mean()))
        worded = rules_table(agent, contents(rows), rules) if rules else None
    table = pd.DataFrame(found, columns=["column", "reward_lost", "choices_changed"])
    return Explanation(table.sort_values("reward_lost", ascending=False, ignore_index=True), worded)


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
