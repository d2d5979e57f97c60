"""Encoding new rows: a column at a time for many, and a cell at a time for one.

A call to Arrow or pandas costs more than a whole row in plain Python, so one row has a path of its
own. That path takes the usual cells, and leaves a row with any other cell to the general path,
which alone raises errors. Either way a cell's features do not depend on the other rows.
"""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from math import isnan, nan
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from banditlab.data.encoding.bags import ListColumn, TextColumn, encode_cells
from banditlab.data.encoding.features import CategoryColumn, FittedColumn, NumberColumn
from banditlab.data.reading import cells
from banditlab.data.reading.cells import level_key
from banditlab.data.reading.numbers import NumberReader, missing_codes
from banditlab.data.reading.records import fields, flattened
from banditlab.data.reading.vectors import spread, vector_name
from banditlab.errors import UsageError
from banditlab.limits import LARGEST

_FLOATS = frozenset([float, np.float64, np.float32])
_INTEGERS = frozenset([int, np.int64, np.int32, np.int16, np.int8, np.uint8])
_REALS = _FLOATS | _INTEGERS
_BOOLEANS = frozenset([bool, np.bool_])


class _UnusualCell(Exception):
    """It sends a single row down the general path."""


class Transformer:
    """Nothing in it changes once it is built, so threads may share it."""

    def __init__(
        self,
        columns: Sequence[FittedColumn],
        missing: Collection[str],
        decimal: cells.Decimal,
        optional: Collection[str],
    ) -> None:
        self._optional = frozenset(optional)
        self._names = tuple(column.name for column in columns)
        self._has_vectors = any(name != vector_name(name) for name in self._names)
        self._writers: list[_NumberWriter | _CategoryWriter | _BagWriter] = []
        self._width = 0
        for column in columns:
            if isinstance(column, NumberColumn):
                self._writers.append(_NumberWriter(column, self._width, missing, decimal))
            elif isinstance(column, CategoryColumn):
                self._writers.append(_CategoryWriter(column, self._width, missing))
            else:
                self._writers.append(_BagWriter(column, self._width))
            self._width += len(column.feature_names)
        self._width = self._width or 1

    def __call__(self, rows: Any) -> np.ndarray:
        if isinstance(rows, Mapping | pd.Series):
            rows = [rows]
        single = _single_row(rows)
        if single is not None:
            with suppress(_UnusualCell, UsageError):
                return self._one(*single)
        frame = flattened(_as_frame(rows), self._names) if self._optional else _as_frame(rows)
        return self._many(spread(frame, self._names) if self._has_vectors else frame)

    def _one(self, labels: list[Any], row: list[Any]) -> np.ndarray:
        features = np.zeros((1, self._width), np.float32)
        slots = features.data.cast("B").cast("f")  # quicker to set one at a time than an array
        if self._optional:
            record = dict(fields(dict(zip(labels, row, strict=True))))
            labels, row = list(record), list(record.values())
        positions = _positions(self._names, tuple(map(str, labels)))
        for writer, position in zip(self._writers, positions, strict=True):
            writer.write_cell(row[position], slots)
        return features

    def _many(self, frame: pd.DataFrame) -> np.ndarray:
        features = np.zeros((len(frame), self._width), np.float32)
        labels = list(frame.columns)
        absent = self._optional - set(labels)
        absent -= {x for x in absent if cells.simplified(x) in map(cells.simplified, labels)}
        for name, writer in zip(self._names, self._writers, strict=True):
            if name in absent:
                writer.write_column(pd.Series([None] * len(frame)), features)
                continue
            try:
                label = cells.find_column(name, labels)
            except UsageError:
                raise UsageError(f"the rows need one column {name!r}, and have {labels}") from None
            writer.write_column(frame[label], features)
        return features


class _NumberWriter:
    def __init__(
        self, column: NumberColumn, start: int, missing: Collection[str], decimal: cells.Decimal
    ) -> None:
        self._column, self._start = column, start
        self._missing, self._codes, self._decimal = missing, missing_codes(missing), decimal

    def write_cell(self, cell: Any, features: Any) -> None:
        value = float(cell) if type(cell) in _REALS else self._cell_value(cell)
        if isnan(value) or value in self._codes:
            features[self._start] = self._column.median
            if self._column.flags_gaps:
                features[self._start + 1] = 1
        elif -LARGEST <= value <= LARGEST:
            features[self._start] = value
        else:
            raise _UnusualCell

    def write_column(self, given: pd.Series, features: np.ndarray) -> None:
        values = self._column_values(given)
        values = np.where(np.isin(values, self._codes), nan, values)
        for position, feature in enumerate(self._column.encode(values), self._start):
            features[:, position] = feature

    def _cell_value(self, cell: Any) -> float:
        if cell is None or cell is pd.NA:
            return nan
        if type(cell) is str:
            text = cells.cell_text(cell, self._missing)
            value = nan if text is None else cells.cell_number(text, self._decimal)
            if value is not None:
                return value
        raise _UnusualCell

    def _column_values(self, given: pd.Series) -> np.ndarray:
        if isinstance(given.dtype, pd.CategoricalDtype) or "decimal" in str(given.dtype):
            given = given.astype(object)
        if given.dtype.kind in "iufb":
            return given.to_numpy(float, na_value=nan)
        values = np.full(len(given), nan)
        if given.dtype == object:  # real numbers are taken as they are, whatever the decimal mark
            real = cells.are_real(given) | given.map(type).isin(_BOOLEANS).to_numpy()
            values[real] = given.to_numpy()[real]
            given = given.mask(real, None)
        text = _column_text(given, self._missing)
        if not pc.all(cells.is_number(text, self._decimal), min_count=0).as_py():
            raise NumberReader(self._missing, self._decimal).refusal(self._column.name, text)
        return np.where(np.isnan(values), cells.as_numbers(text, self._decimal), values)


class _CategoryWriter:
    def __init__(self, column: CategoryColumn, start: int, missing: Collection[str]) -> None:
        self._missing = missing
        self._levels = dict.fromkeys(level for level in column.levels if level is not None)
        self._positions = {
            level and level_key(level): start + index for index, level in enumerate(column.levels)
        }
        self._in_any_case = {x.casefold(): self._positions[level_key(x)] for x in self._levels}
        self._other = start + len(column.levels) if column.has_other else -1
        self._usual = {
            level: self._position(cells.cell_text(level, missing)) for level in self._levels
        }

    def write_cell(self, cell: Any, features: Any) -> None:
        text = cell if type(cell) is str else _spelled(cell)
        if text in self._usual:
            position = self._usual[text]
        else:
            position = self._position(
                None if text is None else cells.cell_text(text, self._missing)
            )
        if position >= 0:
            features[position] = 1

    def write_column(self, given: pd.Series, features: np.ndarray) -> None:
        coded = _column_text(given, self._missing).dictionary_encode(null_encoding="encode")
        distinct = np.array([self._position(text) for text in coded.dictionary.to_pylist()], int)
        positions = distinct[coded.indices.to_numpy()]
        rows = np.flatnonzero(positions >= 0)
        features[rows, positions[rows]] = 1

    def _position(self, text: str | None) -> int:
        """Of the feature that `text` sets, or -1."""
        if text is None:
            return self._positions.get(None, self._other)
        key = level_key(cells.match_level(text, self._levels))
        if key in self._positions or self._other >= 0:  # it may be a rare level that was seen
            return self._positions.get(key, self._other)
        return self._in_any_case.get(key.casefold(), -1)


class _BagWriter:
    def __init__(self, column: TextColumn | ListColumn, start: int) -> None:
        self._column, self._span = column, slice(start, start + len(column.feature_names))

    def write_cell(self, cell: Any, features: Any) -> None:
        np.asarray(features)[self._span] = self._column.features(cell)

    def write_column(self, given: pd.Series, features: np.ndarray) -> None:
        features[:, self._span] = encode_cells(self._column, given)


def _spelled(cell: Any) -> str | None:
    """A cell that is not a string, as Arrow would write it."""
    kind = type(cell)
    if kind in _INTEGERS:
        return str(cell)
    if kind in _BOOLEANS:
        return "true" if cell else "false"
    if cell is None or cell is pd.NA or (kind in _FLOATS and isnan(cell)):
        return None
    if kind in _FLOATS:
        text = f"{cell:.7g}"  # so few digits are written alike at any precision
        if "e" not in text and float(text) == float(cell):
            return text
    raise _UnusualCell


def _column_text(column: pd.Series, missing: Collection[str]) -> pa.Array:
    """Each type is converted apart, or a cell's spelling would depend on its neighbours."""
    if column.dtype != object:
        return cells.as_text(column, missing)
    text = pa.nulls(len(column), pa.large_string())
    for _, rows in cells.by_type(column):
        text = pc.replace_with_mask(text, pa.array(rows), cells.as_text(column[rows], missing))
    return text


def _single_row(rows: Any) -> tuple[list[Any], list[Any]] | None:
    """The labels and the cells, if there is exactly one row."""
    if isinstance(rows, list | tuple) and len(rows) == 1:
        (row,) = rows
        if isinstance(row, Mapping):
            return list(row), list(row.values())
        if isinstance(row, pd.Series):
            return row.index.tolist(), row.tolist()
    elif isinstance(rows, pd.DataFrame) and len(rows) == 1:
        return rows.columns.tolist(), rows.iloc[0].tolist()
    return None


def _as_frame(rows: Any) -> pd.DataFrame:
    if isinstance(rows, pd.DataFrame):
        return rows
    if hasattr(rows, "__arrow_c_stream__"):
        return pa.table(rows).to_pandas()
    if not isinstance(rows, list | tuple):
        return pd.DataFrame(rows)
    records = [dict(row) if isinstance(row, pd.Series) else row for row in rows]
    return pd.DataFrame(records, dtype=object)  # as given: one gap would turn integers to floats


@lru_cache(maxsize=64)
def _positions(names: tuple[str, ...], labels: tuple[str, ...]) -> tuple[int, ...]:
    return tuple(labels.index(cells.find_column(name, labels)) for name in names)
