"""From a table's columns to an agent's features."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from banditlab.data.encoding.bags import ListColumn, TextColumn
from banditlab.data.encoding.features import CategoryColumn, FittedColumn, NumberColumn
from banditlab.data.encoding.transformer import Complaint, Transformer
from banditlab.data.reading.cells import Decimal


@dataclass(frozen=True)
class Encoder:
    """A fitted encoding, which also takes rows that it has not seen."""

    columns: tuple[FittedColumn, ...]
    missing: Collection[str]
    decimal: Decimal
    optional: tuple[str, ...] = ()
    """Columns that were fields of records, which a record may leave out."""

    @property
    def feature_names(self) -> list[str]:
        return [name for column in self.columns for name in column.feature_names] or ["constant"]

    def describe(self) -> dict[str, Any]:
        """Plain values, from which `rebuild` makes it again."""
        columns = [asdict(column) for column in self.columns]
        spellings = {"missing": sorted(self.missing), "decimal": self.decimal}
        return {"columns": columns, **spellings, "optional": list(self.optional)}

    @classmethod
    def rebuild(cls, described: dict[str, Any]) -> Self:
        columns = tuple(map(_rebuilt_column, described["columns"]))
        optional = tuple(described.get("optional", ()))  # before version 3 there were none
        return cls(columns, frozenset(described["missing"]), described["decimal"], optional)

    def transform(self, rows: pd.DataFrame | pd.Series | Mapping | Sequence[Mapping]) -> np.ndarray:
        """Rows × features. Columns are matched by name; others are ignored."""
        return self._transformer(rows)

    def transform_requests(
        self, records: Sequence[Mapping], complain: Complaint = lambda name, cell: None
    ) -> np.ndarray:
        """The same for records that cannot be refused: what cannot be read counts as missing."""
        return self._transformer.tolerantly(records, complain)

    @cached_property
    def _transformer(self) -> Transformer:
        return Transformer(self.columns, self.missing, self.decimal, self.optional)

    def __getstate__(self) -> dict[str, Any]:
        """Without the transformer, so that use changes neither its pickle nor its digest."""
        return {name: value for name, value in vars(self).items() if name != "_transformer"}


def _rebuilt_column(described: dict[str, Any]) -> FittedColumn:
    kinds: Any = {"levels": CategoryColumn, "items": ListColumn, "buckets": TextColumn}
    kind: Any = next((kind for key, kind in kinds.items() if key in described), NumberColumn)
    return kind(**{k: tuple(v) if isinstance(v, list) else v for k, v in described.items()})
