"""UCI classification sets as bandits (Riquelme, Tucker and Snoek 2018, arXiv:1802.09127).

Observation: the raw features, unscaled, with categories one-hot.
Actions: the classes, in sorted order.
Rewards: 1 for the right class and 0 otherwise.
"""

from typing import Any, ClassVar

from pydantic import PositiveInt

from banditlab.data.datasets import suite
from banditlab.data.datasets.uci import DownloadOptions
from banditlab.envs.rows import OrderOptions
from banditlab.envs.table import TableEnv


class SuiteOptions(OrderOptions, DownloadOptions):
    pass


class UciOptions(SuiteOptions):
    dataset: PositiveInt
    """The set's id in the UCI repository."""


class UciEnv(TableEnv):
    """Any UCI classification set, by its id."""

    options_type: Any = UciOptions
    dataset: ClassVar[int | None] = None

    def __init__(self, **options: Any) -> None:
        chosen = self.options_type.parse(options)
        table = suite.classification_table(
            self.dataset or chosen.dataset, chosen.timeout, chosen.retries
        )
        super().__init__(table, label=table.columns[-1], order=chosen.order)

    def caution(self, steps: int) -> None:
        """None: published results on these sets draw rows with replacement too."""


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
