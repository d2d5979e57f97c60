"""Reading a table: first its target columns, and then all the others as features."""

import textwrap
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from banditlab.data import columns as kinds
from banditlab.data.cells import MISSING, as_text, find_column
from banditlab.data.encoder import Encoder
from banditlab.data.features import CategoryColumn, EncodedRows, NumberColumn, require_usable
from banditlab.data.options import ReadingOptions
from banditlab.data.rows import choose_rows
from banditlab.data.sources import Column, Source
from banditlab.data.vectors import vector_name
from banditlab.errors import UsageError
from banditlab.limits import MOST_FEATURES

AS_ASKED = "as asked"
_TRUTHS = ["false", "true", "no", "yes", "n", "y"]


@dataclass(frozen=True)
class Features:
    encoder: Encoder
    rows: EncodedRows
    dropped: dict[str, str]
    """Why each column was left out."""
    notes: list[str]
    cautions: list[str]

    def describe(
        self, arm_names: Sequence[str], notes: Sequence[str] = (), choices: str = ""
    ) -> str:
        numbers = [c.name for c in self.encoder.columns if isinstance(c, NumberColumn)]
        categories = [
            f"{c.name} ({len(c.levels)} levels{' and the rest as one' if c.has_other else ''})"
            for c in self.encoder.columns
            if isinstance(c, CategoryColumn)
        ]
        lists = {
            "arms": arm_names,
            "numbers": numbers,
            "categories": categories,
            "dropped": [f"{name} ({reason})" for name, reason in self.dropped.items()],
        }
        lines = [f"{title}: {', '.join(items)}" for title, items in lists.items() if items]
        width = f"{self.rows.width} features" if self.encoder.columns else "no context"
        size = f"{len(self.rows):,} rows, {choices or f'{len(arm_names)} arms'}, {width}"
        indents: Any = {"initial_indent": "  ", "subsequent_indent": "    "}
        lines += [*notes, *self.notes]
        return "\n".join([size, *(textwrap.fill(x, 100, max_lines=8, **indents) for x in lines)])


class TableReader:
    def __init__(self, source: Source, options: ReadingOptions) -> None:
        repeated = [name for name, count in Counter(source.names).items() if name and count > 1]
        if repeated:
            raise UsageError(f"several columns are named {repeated[0]!r}; rename all but one")
        self.source, self.options = source, options
        self.missing = options.spellings(MISSING)
        self.number_reader = kinds.NumberReader(self.missing, options.decimal, source.separator)
        self.notes = [f"read as {source.how_read}"] if source.how_read else []
        self.dropped = {source.names[p]: AS_ASKED for p in self._positions(options.drop)}
        asked = self._positions([*options.categories, *options.numbers])
        for name, reason in source.left_out.items():
            if source.names.index(name) not in asked:
                self.dropped.setdefault(name, reason)
        self.cautions: list[str] = []
        self.fitted: dict[int, tuple[NumberColumn | CategoryColumn, Any]] = {}
        self.width, self.keep, self._targets = 0, np.ones(0, bool), set[str]()

    @contextmanager
    def numbering_rows(self) -> Iterator[None]:
        """Add to an error that names a row how the rows were counted."""
        try:
            yield
        except UsageError as error:
            if "data row" in str(error) and not self.keep.all():
                skipped = f"Row numbers leave out the {(~self.keep).sum():,} skipped row(s)"
                raise UsageError(f"{error}. {skipped}") from None
            raise

    def targets(self, names: Sequence[str], missing: Collection[str]) -> dict[str, Column]:
        """These columns. They are no features, and a row that has none of them is no data."""
        positions = self._positions(names)
        if len(set(positions)) < len(positions):
            raise UsageError(f"a column is named twice among {', '.join(names)}")
        self._targets = {self.source.names[position] for position in positions}
        self.dropped = {
            name: why for name, why in self.dropped.items() if name not in self._targets
        }
        _require_width(len(self._others()))
        self.keep, columns, notes = choose_rows(self.source, positions, missing)
        self.notes += notes
        return {name: self._kept(column) for name, column in columns.items()}

    def choose_filled_rows(self) -> None:
        """In place of `targets`, for a table that has none."""
        self.keep, _, notes = choose_rows(self.source, [], self.missing)
        self.notes += notes

    def as_given(self) -> pd.DataFrame:
        """Every column, with its cells as they were typed."""
        names = self.source.names
        columns = map(self._kept, self.source.columns(range(len(names))))
        series = (
            x.reset_index(drop=True) if isinstance(x, pd.Series) else _pandas(x) for x in columns
        )
        return pd.DataFrame(dict(enumerate(series)), copy=False).set_axis(names, axis=1)

    def columns_for(self, encoder: Encoder) -> pd.DataFrame:
        """Those that `encoder` reads, with numbers read by this table's own decimal mark."""
        names = [column.name for column in encoder.columns]
        found: dict[str, Any] = {}
        for fitted, column in zip(encoder.columns, self.columns(names), strict=True):
            if isinstance(fitted, NumberColumn):
                found[fitted.name] = self.numbers(fitted.name, column)
            else:
                found[fitted.name] = _pandas(as_text(column, self.missing))
        for name, readings in found.items():
            if isinstance(readings, dict):
                found[name] = self.number_reader.settle(name, readings)
                require_usable(name, found[name])
        return pd.DataFrame(found, index=range(self.keep.sum()), copy=False)

    def frame(self, encoder: Encoder) -> pd.DataFrame:
        """Every named column but the targets, with text read as numbers where `encoder` does."""
        numbers = {column.name for column in encoder.columns if isinstance(column, NumberColumn)}
        names = [name for name in self.source.names if name and name not in self._targets]
        found = {}
        for name, column in zip(names, self.columns(names), strict=True):
            if name in numbers and not (isinstance(column, pd.Series) and column.dtype != object):
                readings = self.numbers(name, column)
                found[name] = readings[encoder.decimal if len(readings) > 1 else min(readings)]
            elif isinstance(column, pd.Series):
                found[name] = column.reset_index(drop=True)
            else:
                found[name] = _pandas(as_text(column, self.missing))
        return pd.DataFrame(found, index=range(self.keep.sum()), copy=False)

    def features(self) -> Features:
        """Call `fit_features` first."""
        columns = tuple(self.fitted[position][0] for position in sorted(self.fitted))
        encoded = [self.fitted.pop(position)[1] for position in sorted(self.fitted)]
        pa.default_memory_pool().release_unused()  # or it would add to the peak that comes next
        rows = EncodedRows(columns, encoded, int(self.keep.sum()))
        if self.number_reader.mark == ",":
            self.notes.append("the decimal mark is a comma")
        encoder = Encoder(columns, self.missing, self.number_reader.mark)
        notes = self.notes + self.number_reader.notes
        return Features(encoder, rows, self.dropped, notes, self.cautions)

    def columns(self, names: Sequence[str]) -> Iterator[Column]:
        return map(self._kept, self.source.columns(self._positions(names)))

    def _others(self) -> list[int]:
        taken = self._targets | set(self.dropped)
        return [position for position, name in enumerate(self.source.names) if name not in taken]

    def fit_features(self) -> None:
        positions = self._others()
        as_categories, as_numbers = map(
            self._positions, (self.options.categories, self.options.numbers)
        )
        in_doubt = {}
        for position, whole in zip(positions, self.source.columns(positions), strict=True):
            name, column = self.source.names[position], self._kept(whole)
            forced = position in as_numbers
            is_declared = isinstance(getattr(column, "dtype", None), pd.CategoricalDtype)
            if position in as_categories or (is_declared and not forced):
                self._add_category(position, as_text(column, self.missing))
            elif isinstance(column, pd.Series) and column.dtype.kind in "mM":
                self.dropped[name] = "dates; derive numbers from them"
            else:
                found = self.numbers(name, column) if forced else self.number_reader.read(column)
                if not isinstance(found, dict):
                    self._consider_text(position, found)
                elif len(found) == 1:
                    self._consider_numbers(position, self.number_reader.settle(name, found), forced)
                else:
                    in_doubt[position] = found
        for position in list(in_doubt):  # by now other columns may have proved the decimal mark
            values = self.number_reader.settle(self.source.names[position], in_doubt.pop(position))
            self._consider_numbers(position, values, position in as_numbers)

    def _consider_numbers(self, position: int, values: np.ndarray, forced: bool) -> None:
        name = self.source.names[position]
        if reason := None if forced else kinds.why_useless_numbers(name, values):
            if name or reason != "empty":  # a separator at the end of each line is no column
                self.dropped[name or f"column {position + 1}"] = reason
            return
        merged = kinds.merged_by_rounding(values)
        if merged is not None and len(merged) <= kinds.MOST_LEVELS and not forced:
            (given,) = self.columns([name])
            self._add_category(position, as_text(given, self.missing))
            return
        column = NumberColumn.fit(name, values)
        self._add(position, column, column.encode(values))
        if merged is not None:
            self.cautions.append(
                f"the values of {name!r} differ beyond the seven digits that a feature keeps, so "
                "many become alike. Subtract what they share, or name the column in categories"
            )

    def _consider_text(self, position: int, text: pa.Array) -> None:
        name = self.source.names[position]
        if kinds.is_mostly_numbers(text):
            raise self.number_reader.refusal(
                name, text, ", or name the column in categories or drop"
            )
        if unit := kinds.common_unit(text):
            raise UsageError(
                f"column {name!r} holds numbers with the unit {unit!r}. Remove the unit from its "
                "cells, or name the column in categories or drop"
            )
        if reason := kinds.why_useless_text(text):
            self.dropped[name or f"column {position + 1}"] = reason
        else:
            self._add_category(position, text)

    def _add_category(self, position: int, text: pa.Array) -> None:
        column = CategoryColumn.fit(self.source.names[position], text)
        levels = [level.casefold().rstrip(".") for level in column.levels if level]
        if len(set(levels)) < len(levels):
            self.notes.append(
                f"{column.name} has levels that differ only in letter case or a full stop"
            )
        self._add(position, column, column.encode(text))

    def _add(self, position: int, column: NumberColumn | CategoryColumn, encoded: Any) -> None:
        if position == 0 and not column.name:
            self.dropped["column 1"] = "unnamed, so taken as an index"
            return
        if not column.name:
            raise UsageError(
                f"column {position + 1} has values but no name, so the header may not line up with "
                "the rows. Name every column, and put quotes around numbers with decimal commas"
            )
        self.width += len(column.feature_names)
        _require_width(self.width)
        self.fitted[position] = column, encoded

    def numbers(self, name: str, column: Column) -> dict:
        found = self.number_reader.read(column)
        if not isinstance(found, dict):
            truths = pc.index_in(pc.utf8_lower(found), pa.array(_TRUTHS))
            if truths.null_count == found.null_count:
                return {".": truths.cast(pa.float64()).to_numpy(zero_copy_only=False) % 2}
            raise self.number_reader.refusal(name, found)
        return found

    def settled(self, name: str, readings: dict) -> np.ndarray:
        """A column of `numbers` with no gaps. Fit the features first: they may prove the mark."""
        values = self.number_reader.settle(name, readings)
        require_usable(name, values)
        if (gaps := np.isnan(values)).any():
            raise UsageError(
                f"{name!r} is missing in data row {gaps.argmax() + 1}, and in {gaps.sum():,} "
                "row(s) in all. Fill it in, or remove those rows if only chance left them empty"
            )
        return values

    def _kept(self, column: Column) -> Column:
        if self.keep.all():
            return column
        return column[self.keep] if isinstance(column, pd.Series) else column.filter(self.keep)

    def _positions(self, names: Sequence[str]) -> list[int]:
        """The name of a vector stands for all its elements."""
        known, positions = self.source.names, list[int]()
        for name in names:
            whole = [] if name in known else [x for x in known if vector_name(x) == name]
            positions += map(known.index, whole or [find_column(name, known)])
        return positions


def _pandas(text: pa.Array | pa.ChunkedArray) -> pd.Series:
    return pd.Series(text, dtype=pd.StringDtype("pyarrow", np.nan))


def _require_width(width: int) -> None:
    if width > MOST_FEATURES:
        raise UsageError(
            f"it would have at least {width:,} features, and the limit is {MOST_FEATURES:,}; "
            "leave out columns with the option drop"
        )
