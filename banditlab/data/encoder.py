"""From a table's columns to an agent's features."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from banditlab.data.cells import Decimal
from banditlab.data.features import CategoryColumn, NumberColumn
from banditlab.data.transformer import Transformer


@dataclass(frozen=True)
class Encoder:
    """A fitted encoding, which also takes rows that it has not seen."""

    columns: tuple[NumberColumn | CategoryColumn, ...]
    missing: Collection[str]
    decimal: Decimal

    @property
    def feature_names(self) -> list[str]:
        return [name for column in self.columns for name in column.feature_names] or ["constant"]

    def describe(self) -> dict[str, Any]:
        """Plain values, from which `rebuild` makes it again."""
        columns = [asdict(column) for column in self.columns]
        return {"columns": columns, "missing": sorted(self.missing), "decimal": self.decimal}

    @classmethod
    def rebuild(cls, described: dict[str, Any]) -> Self:
        columns = tuple(
            CategoryColumn(**column | {"levels": tuple(column["levels"])})
            if "levels" in column
            else NumberColumn(**column)
            for column in described["columns"]
        )
        return cls(columns, frozenset(described["missing"]), described["decimal"])

    def transform(self, rows: pd.DataFrame | pd.Series | Mapping | Sequence[Mapping]) -> np.ndarray:
        """Rows × features. Columns are matched by name; others are ignored."""
        return self._transformer(rows)

    @cached_property
    def _transformer(self) -> Transformer:
        return Transformer(self.columns, self.missing, self.decimal)

    def __getstate__(self) -> dict[str, Any]:
        """Without the transformer, so that use changes neither its pickle nor its digest."""
        return {field.name: getattr(self, field.name) for field in fields(self)}
