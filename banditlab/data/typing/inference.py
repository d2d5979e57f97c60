"""Working out what each of a table's columns is, and encoding it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from banditlab.data.encoding.bags import ListColumn, TextColumn, encode_cells
from banditlab.data.encoding.encoder import Encoder
from banditlab.data.encoding.features import (
    MOST_LEVELS,
    CategoryColumn,
    EncodedRows,
    FittedColumn,
    NumberColumn,
)
from banditlab.data.reading.cells import Column, as_text, cell_number
from banditlab.data.reading.numbers import Readings
from banditlab.data.reading.selection import Selection
from banditlab.data.reading.sources import FieldSource
from banditlab.data.typing import columns as kinds
from banditlab.data.typing.encoded import AS_ASKED, DATES, NO_ROOM, Features
from banditlab.errors import UsageError
from banditlab.limits import LARGEST, MOST_FEATURES


def infer_features(
    table: Selection,
    numbers: Sequence[str] = (),
    left_out: Mapping[str, str] = {},
) -> tuple[Features, list[np.ndarray]]:
    """The features, from every column but the targets, and the values of the columns `numbers`.

    They are read together because any column may prove the decimal mark for the others.
    """
    named = [table.source.names[position] for position in table.positions(numbers)]
    given = [table.targets[x] if x in table.targets else next(table.columns([x])) for x in named]
    readings = list(map(table.readings, named, given))
    inference = _Inference(table, left_out)
    values = list(map(table.number_reader.settle, named, readings))
    return inference.features(), values


class _Inference:
    def __init__(self, table: Selection, left_out: Mapping[str, str]) -> None:
        self.table, options, names = table, table.options, table.source.names
        self.as_categories, self.as_numbers, self.as_text = map(
            table.positions, (options.categories, options.numbers, options.text)
        )
        asked = {names[p] for p in (*self.as_categories, *self.as_numbers, *self.as_text)}
        dropped = {names[position]: AS_ASKED for position in table.positions(options.drop)}
        for name, reason in (table.source.left_out | dict(left_out)).items():
            if name not in asked:
                dropped.setdefault(name, reason)
        self.dropped = {name: why for name, why in dropped.items() if name not in table.targets}
        self.notes, self.width = list[str](), 0
        self.fitted: dict[int, tuple[FittedColumn, Any]] = {}
        self.in_doubt: dict[int, Readings] = {}

        others = [p for p, x in enumerate(names) if x not in table.targets and x not in dropped]
        if isinstance(source := table.source, FieldSource) and not source.is_strict:
            others.sort(key=lambda position: -source.found[position].times)  # they get room first
        else:
            _require_width(len(others))
        for position, whole in zip(others, table.source.columns(others), strict=True):
            self._consider(position, table.kept(whole))
        for position in list(self.in_doubt):  # by now other columns may have proved the mark
            values = table.number_reader.settle(names[position], self.in_doubt.pop(position))
            self._consider_numbers(position, values, position in self.as_numbers)

    def features(self) -> Features:
        table, mark = self.table, self.table.number_reader.mark
        columns = tuple(self.fitted[position][0] for position in sorted(self.fitted))
        encoded = [self.fitted.pop(position)[1] for position in sorted(self.fitted)]
        pa.default_memory_pool().release_unused()  # or it would add to the peak that comes next
        optional = tuple(column.name for column in columns if column.name in table.source.optional)
        encoder = Encoder(columns, table.missing, mark, optional)
        notes = table.notes + self.notes + ["the decimal mark is a comma"] * (mark == ",")
        rows = EncodedRows(columns, encoded, len(table))
        notes += table.number_reader.notes
        return Features(encoder, rows, self.dropped, notes, [])

    def _consider(self, position: int, column: Column) -> None:
        table, forced = self.table, position in self.as_numbers
        name, is_typed = table.source.names[position], isinstance(column, pd.Series)
        is_declared = is_typed and isinstance(column.dtype, pd.CategoricalDtype)
        if position in self.as_text:
            self._add_bag(position, TextColumn(name), column if is_typed else column.to_pylist())
        elif position in self.as_categories or (is_declared and not forced):
            self._add_category(position, as_text(column, table.missing))
        elif is_typed and column.dtype.kind in "mM":
            self.dropped[name] = DATES
        elif is_typed and not forced and kinds.are_lists(column):
            self._add_bag(position, ListColumn.fit(name, column), column)
        elif not forced and table.source.has_types and kinds.are_codes(column, table.missing):
            self._add_category(position, as_text(column, table.missing))
        else:
            found = table.readings(name, column) if forced else table.number_reader.read(column)
            if not isinstance(found, dict):
                self._consider_text(position, column, found)
            elif len(found) == 1:
                self._consider_numbers(position, table.number_reader.settle(name, found), forced)
            else:
                self.in_doubt[position] = found

    def _add_bag(self, position: int, column: TextColumn | ListColumn, cells: Any) -> None:
        if column.feature_names:
            self._add(position, column, encode_cells(column, cells).T)
        else:
            self.dropped[column.name] = "empty"

    def _consider_numbers(self, position: int, values: np.ndarray, forced: bool) -> None:
        name = self.table.source.names[position]
        if not self.table.source.is_strict:
            values = np.where(np.abs(values) > LARGEST, np.nan, values)
        if reason := None if forced else kinds.why_useless_numbers(name, values):
            if name or reason != "empty":  # a separator at the end of each line is no column
                self.dropped[name or f"column {position + 1}"] = reason
            return
        merged = kinds.merged_by_rounding(values)
        is_code = (merged is not None and len(merged) <= MOST_LEVELS) or kinds.is_named_code(
            name, values
        )
        if is_code and not forced:
            (given,) = self.table.columns([name])
            self._add_category(position, as_text(given, self.table.missing))
            return
        column = NumberColumn.fit(name, values, is_centred=merged is not None)
        self._add(position, column, column.encode(values))

    def _consider_text(self, position: int, column: Column, text: pa.Array) -> None:
        table, name = self.table, self.table.source.names[position]
        if not table.source.is_strict and kinds.is_mostly_numbers(text, by_rows=True):
            cells = [cell_number(x, table.missing, table.number_reader.mark) for x in column]
            self._consider_numbers(position, np.array(cells, float), forced=False)
            return
        if table.source.is_strict and kinds.is_mostly_numbers(text):
            raise table.number_reader.refusal(
                name, text, ", or name the column in categories or drop"
            )
        if table.source.is_strict and (unit := kinds.common_unit(text)):
            raise UsageError(
                f"column {name!r} holds numbers with the unit {unit!r}. Remove the unit from its "
                "cells, or name the column in categories or drop"
            )
        if kinds.are_all_dates(text):
            self.dropped[name or f"column {position + 1}"] = DATES
        elif reason := kinds.why_useless_text(text):
            self.dropped[name or f"column {position + 1}"] = reason
        else:
            self._add_category(position, text)

    def _add_category(self, position: int, text: pa.Array) -> None:
        column = CategoryColumn.fit(self.table.source.names[position], text)
        levels = [level.casefold().rstrip(".") for level in column.levels if level]
        if len(set(levels)) < len(levels):
            self.notes.append(
                f"{column.name} has levels that differ only in letter case or a full stop"
            )
        self._add(position, column, column.encode(text))

    def _add(self, position: int, column: FittedColumn, encoded: Any) -> None:
        if position == 0 and not column.name:
            self.dropped["column 1"] = "unnamed, so taken as an index"
            return
        if not column.name:
            raise UsageError(
                f"column {position + 1} has values but no name, so the header may not line up with "
                "the rows. Name every column, and put quotes around numbers with decimal commas"
            )
        width = self.width + len(column.feature_names)
        if width > MOST_FEATURES and not self.table.source.is_strict:
            self.dropped[column.name] = NO_ROOM
            return
        _require_width(width)
        self.width = width
        self.fitted[position] = column, encoded


def _require_width(width: int) -> None:
    if width > MOST_FEATURES:
        raise UsageError(
            f"it would have at least {width:,} features, and the limit is {MOST_FEATURES:,}; "
            "leave out columns with the option drop"
        )
