"""Fitted columns, and the features that they give."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress, pairwise
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from banditlab.data.encoding.bags import ListColumn, TextColumn
from banditlab.data.reading.cells import category_text, level_key
from banditlab.data.reading.numbers import require_usable

MOST_LEVELS = 50


@dataclass(frozen=True)
class NumberColumn:
    """One feature, unscaled. A gap takes the median and, if fitting saw gaps, raises a flag."""

    name: str
    median: float
    flags_gaps: bool
    origin: float = 0.0
    """It is taken off values that differ only beyond the seven digits which a feature keeps."""

    @classmethod
    def fit(cls, name: str, values: np.ndarray, is_centred: bool = False) -> Self:
        gaps = np.isnan(values)
        median = 0.0 if gaps.all() else float(np.median(values[~gaps]))
        return cls(name, median, bool(gaps.any()), median * is_centred)

    @property
    def feature_names(self) -> list[str]:
        return [self.name, f"{self.name} is missing"] if self.flags_gaps else [self.name]

    def encode(self, values: np.ndarray) -> list[np.ndarray]:
        require_usable(self.name, values)
        gaps = np.isnan(values)
        filled = (np.where(gaps, self.median, values) - self.origin).astype(np.float32)
        return [filled, gaps] if self.flags_gaps else [filled]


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
        levels = sorted(commonest["values"][:MOST_LEVELS].to_pylist(), key=level_key)
        if text.null_count:
            levels.append(None)
        return cls(name, tuple(levels), len(counts) > MOST_LEVELS)

    @property
    def feature_names(self) -> list[str]:
        names = [
            f"{self.name} is missing" if v is None else f"{self.name}={v}" for v in self.levels
        ]
        return [*names, f"{self.name} is other"] if self.has_other else names

    def encode(self, text: pa.Array) -> np.ndarray:
        """The index of each row's feature, or -1."""
        codes = pc.index_in(category_text(text), pa.array(self.levels, text.type))
        return codes.fill_null(len(self.levels) if self.has_other else -1).to_numpy().astype("i1")


FittedColumn = NumberColumn | CategoryColumn | ListColumn | TextColumn


class EncodedRows:
    """Rows of features, with each category kept as one index until its row is asked for."""

    def __init__(self, columns: Sequence[FittedColumn], encoded: list[Any], rows: int) -> None:
        """Empties `encoded`, which has each column's `encode` result, to free it as it goes."""
        numeric = [not isinstance(column, CategoryColumn) for column in columns]
        starts = np.cumsum([0, *(len(column.feature_names) for column in columns)])
        self.width = int(starts[-1]) or 1  # with no context, an agent sees one constant
        self.number_positions = np.flatnonzero(np.repeat(numeric, np.diff(starts)))
        self.spans = [slice(*ends) for ends in pairwise(starts.tolist())]
        """Each column's features."""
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

    def take(self, rows: np.ndarray | slice) -> np.ndarray:
        """Rows × features."""
        hot = self.hot[rows]
        features = np.zeros((len(hot), self.width + 1), np.float32)
        features[:, self.number_positions] = self.numbers[rows]
        np.put_along_axis(features, hot, 1, axis=1)
        return np.ascontiguousarray(features[:, :-1])

    def only(self, columns: Sequence[FittedColumn], is_kept: Sequence[bool]) -> "EncodedRows":
        """With some of the columns that it was made with."""
        hot, parts = iter(self.hot.T), list[Any]()
        for column, span in zip(columns, self.spans, strict=True):
            if isinstance(column, CategoryColumn):
                codes = next(hot)
                parts.append(np.where(codes == self.width, -1, codes - span.start))
            else:
                first = self.number_positions.searchsorted(span.start)
                parts.append(self.numbers.T[first : first + span.stop - span.start])
        return EncodedRows(
            list(compress(columns, is_kept)), list(compress(parts, is_kept)), len(self)
        )

    def differ(self, others: np.ndarray) -> list[bool]:
        """For each column, whether some row differs there from the row that `others` names."""
        by_number = [(values != values[others]).any() for values in self.numbers.T]
        by_hot = (bool((codes != codes[others]).any()) for codes in self.hot.T)
        changed = set(self.number_positions[np.array(by_number, bool)])
        return [
            not changed.isdisjoint(range(span.start, span.stop))
            if span.start in self.number_positions
            else next(by_hot)
            for span in self.spans
        ]

    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        low, high = np.zeros(self.width, np.float32), np.ones(self.width, np.float32)
        low[self.number_positions] = self.numbers.min(axis=0)
        high[self.number_positions] = self.numbers.max(axis=0)
        return low, high

    def arrays(self) -> Iterator[np.ndarray]:
        yield from (self.number_positions, self.numbers, self.hot)
