"""From a table's columns to an agent's features."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from banditlab.data.cells import Decimal, as_text, find_column, match_level
from banditlab.data.columns import MOST_LEVELS, NumberReader, category_text
from banditlab.errors import UsageError
from banditlab.limits import LARGEST


@dataclass(frozen=True)
class NumberColumn:
    """One feature, unscaled. A gap takes the median and, if fitting saw gaps, raises a flag."""

    name: str
    median: float
    flags_gaps: bool

    @classmethod
    def fit(cls, name: str, values: np.ndarray) -> Self:
        gaps = np.isnan(values)
        return cls(name, 0.0 if gaps.all() else float(np.median(values[~gaps])), bool(gaps.any()))

    @property
    def feature_names(self) -> list[str]:
        return [self.name, f"{self.name} is missing"][: 1 + self.flags_gaps]

    def encode(self, values: np.ndarray) -> list[np.ndarray]:
        require_usable(self.name, values)
        gaps = np.isnan(values)
        return [np.where(gaps, self.median, values).astype(np.float32), gaps][: 1 + self.flags_gaps]


@dataclass(frozen=True)
class CategoryColumn:
    """One-hot. Rare and unseen levels share the feature "other" if there is one, else have none."""

    name: str
    levels: tuple[str | None, ...]
    has_other: bool

    @classmethod
    def fit(cls, name: str, text: pa.Array) -> Self:
        counts = pc.value_counts(category_text(text).drop_null())
        table = pa.Table.from_struct_array(counts)
        commonest = table.sort_by([("counts", "descending"), ("values", "ascending")])
        levels = sorted(commonest["values"][:MOST_LEVELS].to_pylist())
        return cls(name, (*levels, *[None] * bool(text.null_count)), len(counts) > MOST_LEVELS)

    @property
    def feature_names(self) -> list[str]:
        names = [
            f"{self.name} is missing" if v is None else f"{self.name}={v}" for v in self.levels
        ]
        return names + [f"{self.name} is other"] * self.has_other

    def encode(self, text: pa.Array) -> np.ndarray:
        """The index of each row's feature, or -1."""
        codes = pc.index_in(category_text(text), pa.array(self.levels, text.type))
        return codes.fill_null(len(self.levels) if self.has_other else -1).to_numpy().astype("i1")


class EncodedRows:
    """Rows of features, with each category kept as one index until its row is asked for."""

    def __init__(
        self, columns: Sequence[NumberColumn | CategoryColumn], encoded: list[Any], rows: int
    ) -> None:
        """Empties `encoded`, which has each column's `encode` result, to free it as it goes."""
        numeric = [isinstance(column, NumberColumn) for column in columns]
        starts = np.cumsum([0, *(len(column.feature_names) for column in columns)])
        self.width = int(starts[-1])
        self.number_positions = np.flatnonzero(np.repeat(numeric, np.diff(starts)))
        self.numbers = np.empty((rows, len(self.number_positions)), np.float32)
        self.hot = np.empty((rows, numeric.count(False)), np.int16)
        number_slots, hot_slots = iter(self.numbers.T), iter(self.hot.T)
        for is_numeric, start in zip(numeric, starts, strict=False):
            part = encoded.pop(0)
            if is_numeric:
                for values in part:
                    next(number_slots)[:] = values
            else:
                next(hot_slots)[:] = np.where(part < 0, self.width, start + part)

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, row: int) -> np.ndarray:
        features = np.zeros(self.width + 1, np.float32)  # the spare one takes unseen levels
        features[self.number_positions] = self.numbers[row]
        features[self.hot[row]] = 1
        return features[:-1]

    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        low, high = np.zeros(self.width, np.float32), np.ones(self.width, np.float32)
        low[self.number_positions] = self.numbers.min(axis=0)
        high[self.number_positions] = self.numbers.max(axis=0)
        return low, high

    def arrays(self) -> Iterator[np.ndarray]:
        yield from (self.number_positions, self.numbers, self.hot)


@dataclass(frozen=True)
class Encoder:
    """A fitted encoding, which also takes rows that it has not seen."""

    columns: tuple[NumberColumn | CategoryColumn, ...]
    missing: Collection[str]
    decimal: Decimal

    @property
    def feature_names(self) -> list[str]:
        return [name for column in self.columns for name in column.feature_names]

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
        if isinstance(rows, pd.Series | Mapping):
            rows = [dict(rows)]
        frame = pd.DataFrame(rows)
        reader = NumberReader(self.missing, self.decimal)
        encoded: list[Any] = []
        for column in self.columns:
            try:
                given = frame[find_column(column.name, frame.columns)]
            except UsageError:
                raise UsageError(
                    f"the rows need one column {column.name!r}, and have {list(frame.columns)}"
                ) from None
            if isinstance(column, CategoryColumn):
                levels = [level for level in column.levels if level is not None]
                cells = as_text(given, self.missing).to_pylist()
                cells = [cell and match_level(cell, levels) for cell in cells]
                encoded.append(column.encode(pa.array(cells, pa.string())))
                continue
            found = reader.read(given)
            if not isinstance(found, dict):
                raise reader.refusal(column.name, found)
            encoded.append(column.encode(reader.settle(column.name, found)))
        features = EncodedRows(self.columns, encoded, len(frame))
        return np.array([features[row] for row in range(len(frame))]).reshape(-1, features.width)


def require_usable(name: str, values: np.ndarray) -> None:
    if (too_large := np.abs(values) > LARGEST).any():
        row = int(too_large.argmax())
        raise UsageError(
            f"column {name!r} has {values[row]:g} in data row {row + 1}; numbers must be finite "
            f"and within ±{LARGEST:g}. Correct it, or list it in the option missing"
        )
