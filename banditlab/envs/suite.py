"""UCI classification sets as bandits (Riquelme, Tucker and Snoek 2018, arXiv:1802.09127).

Observation: the raw features, unscaled, with categories one-hot.
Actions: the classes, in sorted order.
Rewards: 1 for the right class and 0 otherwise.
"""

import warnings
from typing import Any, ClassVar

import pandas as pd
from pydantic import PositiveInt

from banditlab.data.datasets import suite
from banditlab.data.datasets.uci import DownloadOptions, targets_of
from banditlab.data.reading.cells import find_column, simplified
from banditlab.data.reading.options import Name, ReadingOptions
from banditlab.envs.rows import OrderOptions
from banditlab.envs.table import TableEnv
from banditlab.errors import UsageError


class SuiteOptions(OrderOptions, DownloadOptions):
    pass


class UciOptions(SuiteOptions, ReadingOptions):
    dataset: PositiveInt
    """The set's id in the UCI repository."""
    label: Name | None = None
    """The column of classes, if the set has several targets. The others are left out."""


class UciEnv(TableEnv):
    """Any UCI classification set, by its id."""

    options_type: Any = UciOptions
    dataset: ClassVar[int | None] = None

    def __init__(self, **options: Any) -> None:
        chosen = self.options_type.parse(options)
        table = suite.classification_table(
            self.dataset or chosen.dataset, chosen.timeout, chosen.retries
        )
        label = _label(table, getattr(chosen, "label", None))
        reading = chosen.model_dump(include=set(ReadingOptions.model_fields))
        others = [name for name in targets_of(table) if name != label]
        reading["drop"] = [*reading.get("drop", ()), *others]
        super().__init__(table, label=label, order=chosen.order, **reading)

    def caution(self, steps: int) -> None:
        """None: published results on these sets draw rows with replacement too."""


def _label(table: pd.DataFrame, asked: str | None) -> str:
    """In a SPEC, `label` also names the runs, and so need not be a column."""
    targets = targets_of(table)
    if asked is not None and simplified(asked) in map(simplified, table.columns):
        return find_column(asked, table.columns)
    if len(targets) != 1:
        raise UsageError(f"its targets are {targets}; name the column of classes with label=")
    if asked is not None:
        warnings.warn(f"it has no column {asked!r}, so {targets[0]!r} is the class", stacklevel=3)
    return targets[0]


class ShuttleEnv(UciEnv):
    """Statlog Shuttle: 9 integers and 7 classes, one of which is 79% of the rows."""

    options_type, dataset = SuiteOptions, suite.SHUTTLE


class CovertypeEnv(UciEnv):
    """Forest cover type: 54 integers and 7 classes."""

    options_type, dataset = SuiteOptions, suite.COVERTYPE


class AdultEnv(UciEnv):
    """Adult: whether a person's income is above $50,000, from 14 census columns."""

    options_type, dataset = SuiteOptions, suite.ADULT


class MagicEnv(UciEnv):
    """MAGIC gamma telescope: 10 reals and 2 classes."""

    options_type, dataset = SuiteOptions, suite.MAGIC
