"""Encoding new rows. Each kind of column has one writer, which reads a cell at a time.

So a row's features do not depend on the other rows, nor on whether it came in a record or a frame.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import groupby
from math import isnan, nan
from typing import Any, NoReturn

import numpy as np
import pandas as pd
import pyarrow as pa

from banditlab.data.encoding.bags import ListColumn, TextColumn
from banditlab.data.encoding.features import CategoryColumn, FittedColumn, NumberColumn
from banditlab.data.reading.cells import (
    Decimal,
    cell_number,
    cell_text,
    level_key,
    match_level,
    simplified,
)
from banditlab.data.reading.numbers import missing_codes, not_a_number, too_large
from banditlab.data.reading.records import LISTS, as_vector, flattened, holds, vector_name
from banditlab.errors import UsageError
from banditlab.limits import LARGEST

Place = tuple[str | None, int | None]
"""The label of a column's cell, if there is one, and its position if that cell is a vector."""
Complaint = Callable[[str, Any], object]
"""It is given the name and the cell of a column that cannot be read."""
_FEW = 16  # numbers, which are quicker to write one by one


class Transformer:
    """Threads may share it."""

    def __init__(
        self,
        columns: Sequence[FittedColumn],
        missing: Collection[str],
        decimal: Decimal,
        optional: Collection[str],
    ) -> None:
        self._optional, self._names = frozenset(optional), [column.name for column in columns]
        self._writers: list[_NumberWriter | _CategoryWriter | _BagWriter] = []
        self._missing, self._decimal, start = missing, decimal, 0
        for column in columns:
            if isinstance(column, NumberColumn):
                self._writers.append(_NumberWriter(column, start, missing, decimal))
            elif isinstance(column, CategoryColumn):
                self._writers.append(_CategoryWriter(column, start, missing))
            else:
                self._writers.append(_BagWriter(column, start))
            start += len(column.feature_names)
        self.width = start or 1
        self._places = lru_cache(maxsize=64)(self._find_places)

    def __call__(self, rows: Any) -> np.ndarray:
        if isinstance(rows, Mapping | pd.Series):
            rows = [rows]
        if isinstance(rows, list | tuple) and all(isinstance(x, Mapping | pd.Series) for x in rows):
            return self._from_records([x if isinstance(x, Mapping) else _record(x) for x in rows])
        if hasattr(rows, "__arrow_c_stream__") and not isinstance(rows, pd.DataFrame):
            rows = pa.table(rows).to_pandas()
        frame = pd.DataFrame(rows)
        if len(frame) == 1 or any(holds(x, (Mapping, *LISTS)) for _, x in frame.items()):
            cells = zip(*(_cells(column) for _, column in frame.items()), strict=True)
            records = [dict(zip(frame.columns, row, strict=True)) for row in cells]
            return self._from_records(records or [{}] * len(frame))
        return self._from_frame(frame)

    def tolerantly(self, records: Sequence[Mapping], complain: Complaint) -> np.ndarray:
        """What a record lacks, or has and cannot be read, is missing."""
        return self._encoded(list(map(flattened, records)), lambda x, y, _: complain(x, y))

    def _encoded(
        self, records: list[dict], complain: Callable[[str, Any, int], object]
    ) -> np.ndarray:
        """Neighbours that have the same fields are written together, a column at a time."""
        features, start = np.zeros((len(records), self.width), np.float32), 0
        for labels, alike in groupby(records, tuple):
            some, vectors = list(alike), dict[str, list[list]]()
            block = features[start : start + len(some)]
            rows = [row.data for row in block]  # quicker to set one at a time than an array
            for name, writer, (label, at) in zip(
                self._names, self._writers, self._places(labels), strict=True
            ):
                if label is None or at is None:
                    cells = [record.get(label) for record in some]
                else:
                    if label not in vectors:
                        vectors[label] = [
                            _elements(x[label], label, row, complain)
                            for row, x in enumerate(some, start)
                        ]
                    cells = [x[at] if at < len(x) else None for x in vectors[label]]
                if len(cells) > _FEW and isinstance(writer, _NumberWriter) and _are_usable(cells):
                    writer.write_all(np.array(cells, float), block)
                    continue
                for row, cell in enumerate(cells):
                    if not writer.write(cell, rows[row]):
                        complain(name, cell, start + row)
                        writer.write(None, rows[row])
            start += len(some)
        return features

    def _from_records(self, records: Sequence[Any]) -> np.ndarray:
        flat = list(map(flattened, records))
        absent = [x for x in self._names if x not in self._optional] if records else []
        for record in flat:
            if not (absent := absent and self._lacking(absent, record)):
                break
        if absent:
            _refuse_absent(absent[0], dict.fromkeys(x for record in flat for x in record))
        return self._encoded(flat, self._refuse)

    def _from_frame(self, frame: pd.DataFrame) -> np.ndarray:
        """Equal cells are read once, and numbers need no reading."""
        features = np.zeros((len(frame), self.width), np.float32)
        labels = list(map(str, frame.columns))
        places = self._places(tuple(labels))
        for name, writer, (label, at) in zip(self._names, self._writers, places, strict=True):
            if (label is None or at is not None) and name not in self._optional:
                _refuse_absent(name, labels)
            given = pd.Series(None, frame.index, object)
            if label is not None and at is None:
                if labels.count(label) > 1:
                    _refuse_absent(name, labels)
                given = frame.iloc[:, labels.index(label)]
            if isinstance(writer, _NumberWriter) and given.dtype.kind in "iufb":
                writer.write_all(given.to_numpy(float, na_value=nan), features)
                continue
            codes = np.arange(len(given))
            if given.dtype != object:  # among objects, 1 would be taken for True
                codes, distinct = pd.factorize(given, use_na_sentinel=False)
                given = pd.Series(distinct)
            row, own = np.zeros(self.width, np.float32), []
            for code, cell in enumerate(_cells(given)):
                if not writer.write(cell, row.data):
                    self._refuse(name, cell, int((codes == code).argmax()))
                own.append(row[writer.span].copy())
                row[writer.span] = 0
            if own:
                features[:, writer.span] = np.array(own)[codes]
        return features

    def _find_places(self, labels: tuple[str, ...]) -> list[Place]:
        """Names are matched in any letter case or spacing, unless another column has that one."""
        exact, taken = set(labels), {*self._names, *map(vector_name, self._names)}
        loose = {simplified(x): x for x in reversed(labels) if x not in taken}

        def find(name: str) -> str | None:
            return name if name in exact else loose.get(simplified(name)) if loose else None

        places: list[Place] = []
        for name in self._names:
            whole = vector_name(name)
            if (label := find(name)) is None and whole != name:
                places.append((find(whole), int(name[len(whole) + 1 : -1])))
            else:
                places.append((label, None))
        return places

    def _lacking(self, names: list[str], record: dict[str, Any]) -> list[str]:
        has = {
            name
            for name, (label, at) in zip(self._names, self._places(tuple(record)), strict=True)
            if label is not None and (at is None or not 0 < _length(record[label]) <= at)
        }
        return [name for name in names if name not in has]

    def _refuse(self, name: str, cell: Any, row: int) -> NoReturn:
        if (value := cell_number(cell, self._missing, self._decimal)) is None:
            raise not_a_number(name, cell_text(cell, ()), row)
        if name not in self._names:
            raise UsageError(f"{name!r} should be a list of numbers in data row {row + 1}")
        raise too_large(name, value, row)


class _NumberWriter:
    def __init__(
        self, column: NumberColumn, start: int, missing: Collection[str], decimal: Decimal
    ) -> None:
        self._column, self.span = column, slice(start, start + 1 + column.flags_gaps)
        self._missing, self._codes, self._decimal = missing, missing_codes(missing), decimal

    def write(self, cell: Any, features: Any) -> bool:
        """Return whether the cell could be read."""
        column, start = self._column, self.span.start
        is_plain = type(cell) is float or (type(cell) is int and -LARGEST <= cell <= LARGEST)
        value = cell if is_plain else cell_number(cell, self._missing, self._decimal)
        if value is None or abs(value) > LARGEST:
            return False
        if isnan(value) or value in self._codes:
            value = column.median
            if column.flags_gaps:
                features[start + 1] = 1
        features[start] = value - column.origin
        return True

    def write_all(self, values: np.ndarray, features: np.ndarray) -> None:
        values = np.where(np.isin(values, self._codes), nan, values) if self._codes else values
        features[:, self.span] = np.transpose(self._column.encode(values))


class _CategoryWriter:
    def __init__(self, column: CategoryColumn, start: int, missing: Collection[str]) -> None:
        self._missing, self.span = missing, slice(start, start + len(column.feature_names))
        self._levels = dict.fromkeys(level for level in column.levels if level is not None)
        self._positions = {
            level and level_key(level): start + index for index, level in enumerate(column.levels)
        }
        self._in_any_case = {x.casefold(): self._positions[level_key(x)] for x in self._levels}
        self._other = start + len(column.levels) if column.has_other else -1
        self._usual = {level: self._position(level) for level in self._levels}

    def write(self, cell: Any, features: Any) -> bool:
        is_usual = type(cell) is str and cell in self._usual
        if (position := self._usual[cell] if is_usual else self._position(cell)) >= 0:
            features[position] = 1
        return True

    def _position(self, cell: Any) -> int:
        """Of the feature that it sets, or -1."""
        if (text := cell_text(cell, self._missing)) is None:
            return self._positions.get(None, self._other)
        key = level_key(match_level(text, self._levels))
        if key in self._positions or self._other >= 0:  # it may be a rare level that was seen
            return self._positions.get(key, self._other)
        return self._in_any_case.get(key.casefold(), -1)


class _BagWriter:
    def __init__(self, column: TextColumn | ListColumn, start: int) -> None:
        self._column, self.span = column, slice(start, start + len(column.feature_names))

    def write(self, cell: Any, features: Any) -> bool:
        np.asarray(features)[self.span] = self._column.features(cell)
        return True


def _are_usable(cells: list[Any]) -> bool:
    return {float, int}.issuperset(map(type, cells)) and sum(map(abs, cells)) <= LARGEST


def _elements(cell: Any, label: str, row: int, complain: Callable[[str, Any, int], object]) -> list:
    if (vector := as_vector(cell)) is None and not _is_empty(cell):
        complain(label, cell, row)
    return [] if vector is None else vector.tolist()


def _cells(column: pd.Series) -> Iterable[Any]:
    """A short float keeps its type, by which it is spelled."""
    dtype = getattr(column.dtype, "numpy_dtype", column.dtype)
    return column.to_numpy(dtype, na_value=nan) if dtype == np.float32 else column.tolist()


def _record(row: pd.Series) -> dict:
    return dict(zip(row.index, _cells(row), strict=True))


def _length(cell: Any) -> int:
    return len(cell) if isinstance(cell, LISTS) else 0


def _is_empty(cell: Any) -> bool:
    return not len(cell) if isinstance(cell, LISTS) else cell_text(cell, [""]) is None


def _refuse_absent(name: str, labels: Iterable[str]) -> NoReturn:
    raise UsageError(f"the rows need one column {name!r}, and have {list(labels)}")
