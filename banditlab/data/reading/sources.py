"""A user's table, served a few columns at a time so that a large one fits in memory."""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from banditlab.data.reading.cells import Column, simplified
from banditlab.data.reading.layout import find_layout, line_of, open_bytes
from banditlab.data.reading.options import ReadingOptions
from banditlab.data.reading.records import LISTS, frame_of, holds
from banditlab.data.reading.sparse import Field, fields_of, too_rare
from banditlab.data.reading.writing import arrow_table
from banditlab.errors import UsageError
from banditlab.files import FORMULA_START

RARE = "too rare"
_BYTES_AT_A_TIME = 175_000_000
_WHOLE = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}  # too long for a float
_AN_INDEX, _SAVED_INDEX = "pandas' index", re.compile(r"Unnamed: 0(\.\d+)?")


def data_row(row: int) -> str:
    return f"data row {row + 1}"


class Source(ABC):
    names: list[str]
    separator: str | None = None
    how_read: str = ""
    is_laid_out = False
    """Whether it was made to be looked at, and so may have rows that are no data."""
    has_types = False
    """Whether it holds numbers as such, so that digits which it holds as text are codes."""
    is_strict = True
    """Whether its owner can correct it. If not, what cannot be read counts as missing."""
    left_out: dict[str, str]
    """Why some columns are no features, unless they are asked for."""
    parts: Collection[str] = ()
    """The columns that are an element of a vector, or a field of an object."""
    optional: Collection[str] = ()
    """Those that another table of the same kind may lack, as records may lack a field."""

    place_of: Callable[[int], str] = staticmethod(data_row)
    """Where its user would look for a row."""

    def mark_index(self, schema: pa.Schema) -> None:
        saved = (schema.pandas_metadata or {}).get("index_columns", [])
        self.left_out |= {name: _AN_INDEX for name in saved if isinstance(name, str)}

    @abstractmethod
    def columns(self, positions: Sequence[int]) -> Iterator[Column]: ...

    def as_given(self) -> pa.Table:
        """Every column, whole and with its own type."""
        columns = list(self.columns(range(len(self.names))))
        return pa.table(columns, names=self.names)


@contextmanager
def naming(table: object) -> Iterator[None]:
    """Put a file's name in front of whatever goes wrong in reading it."""
    try:
        yield
    except (UsageError, OSError, UnicodeError, pa.ArrowException) as error:
        if not isinstance(table, str | PathLike):
            raise
        raise UsageError(f"{table}: {error}") from None


class FieldSource(Source):
    """Columns that are made only when they are asked for."""

    def __init__(self, found: list[Field], rare: Collection[str]) -> None:
        self.found, self.names = found, [field.name for field in found]
        self.left_out = dict.fromkeys(rare, RARE)
        self.left_out |= {name: _AN_INDEX for name in self.names if _SAVED_INDEX.fullmatch(name)}

    def columns(self, positions: Sequence[int]) -> Iterator[Column]:
        return (self.found[position].column() for position in positions)

    def add(self, name: str, values: Any) -> None:
        self.found.append(Field(name, len(values), partial(pd.Series, values)))
        self.names.append(name)


class RecordSource(FieldSource):
    def __init__(self, records: Iterable[Mapping], wanted: Sequence[str] = ()) -> None:
        """The fields `wanted` stay whole, even if they hold vectors."""
        found, self.rows = fields_of(records, set(map(simplified, wanted)))
        super().__init__(found, too_rare(found, self.rows))
        self.given, self.parts = records, set(self.names)
        self.optional = {x.name for x in found if x.times < self.rows or "." in x.name}
        self.has_types = any(x.column().dtype.kind in "iuf" for x in found if x.times == self.rows)

    def as_given(self) -> pa.Table:
        return arrow_table(frame_of(self.given))


class FrameSource(FieldSource):
    def __init__(self, frame: pd.DataFrame, wanted: Sequence[str] = ()) -> None:
        """The columns `wanted` stay whole, even if they hold objects or vectors."""
        whole, found, rows = set(map(simplified, wanted)), list[Field](), len(frame)
        for name, column in frame.items():
            own = [Field(str(name), rows, partial(column.reset_index, drop=True))]
            if simplified(name) not in whole and holds(column, (Mapping, *LISTS)):
                cells = zip(column, column.isna(), strict=True)
                own, _ = fields_of(({} if is_gap else {name: x} for x, is_gap in cells), whole)
            found += own
        super().__init__(found, too_rare(found, rows))
        self.given, self.parts = frame, set(self.names) - set(map(str, frame.columns))
        self.optional = {
            x.name for x in found if x.name in self.parts and (x.times < rows or "." in x.name)
        }
        self.has_types = any(dtype.kind in "iuf" for dtype in frame.dtypes)

    def as_given(self) -> pa.Table:
        return arrow_table(self.given)


class ArrowSource(FrameSource):
    def __init__(self, table: pa.Table, wanted: Sequence[str]) -> None:
        self.table = table
        frame = table.to_pandas(ignore_metadata=True, integer_object_nulls=True)
        super().__init__(frame, wanted)
        self.mark_index(table.schema)

    def as_given(self) -> pa.Table:
        return self.table.replace_schema_metadata()


class ParquetSource(Source):
    def __init__(self, path: Path) -> None:
        self.file = pq.ParquetFile(path)
        self.names, self.left_out = self.file.schema_arrow.names, {}
        self.mark_index(self.file.schema_arrow)
        types = self.file.schema_arrow.types
        self.has_types = any(pa.types.is_integer(x) or pa.types.is_floating(x) for x in types)

    def columns(self, positions: Sequence[int]) -> Iterator[Column]:
        columns = (self.file.read([self.names[position]])[0] for position in positions)
        return (
            column.to_pandas(types_mapper=_WHOLE.get if column.null_count else None)
            for column in columns
        )

    def as_given(self) -> pa.Table:
        return self.file.read().replace_schema_metadata()


class TextSource(Source):
    is_laid_out = True

    def __init__(self, path: Path, wanted: Sequence[str], options: ReadingOptions) -> None:
        self.path, self.layout = path, find_layout(path, wanted, options)
        self.names, self.separator = self.layout.header.names, self.layout.separator
        self.left_out = {name: _AN_INDEX for name in self.names if _SAVED_INDEX.fullmatch(name)}
        self.place_of = lambda row: f"line {line_of(path, self.layout, row)}"
        self.how_read = (
            f"{self.layout.encoding}, separated by {self.separator!r}, {self.layout.header.note}"
        )

    def columns(self, positions: Sequence[int]) -> Iterator[Column]:
        group = math.ceil(len(self.names) * min(1, _BYTES_AT_A_TIME / self.layout.size))
        passes = max(1, math.ceil(len(positions) / group))
        group = max(1, math.ceil(len(positions) / passes))  # even groups make the peak least
        for start in range(0, len(positions), group):
            chosen = positions[start : start + group]
            columns = self._read(list(map(str, chosen)))
            for position in chosen:
                yield _unquoted(self._without_swallowed_rows(columns.pop(0), position))

    def _without_swallowed_rows(self, column: pa.ChunkedArray, position: int) -> pa.ChunkedArray:
        """A quote left open takes in the rest of its row, and whole rows, with no other sign."""
        mark, after = re.escape(self.layout.separator), len(self.names) - 1 - position

        def cells(separators: int) -> str:
            return rf"([^\r\n{mark}]*{mark}){{{min(separators, 1000)}}}[^\r\n{mark}]*"

        if pc.any(
            pc.or_(pc.match_substring(column, "\n"), pc.match_substring(column, "\r"))
        ).as_py():
            start = rf"^{cells(after)}[^\r\n]*[\r\n]+{cells(after + position)}[\r\n]"
            ends = rf"[\r\n]({cells(position)})?$"
            swallows = pc.and_(*(pc.match_substring_regex(column, x) for x in (start, ends)))
            if (row := pc.index(swallows, True).as_py()) >= 0:
                line = self.layout.header.lines_above_data + row + 1
                raise UsageError(
                    f"a quote opened in data row {row + 1}, at about line {line}, seems "
                    "not to be closed"
                )
        return column

    def _read(self, chosen: list[str]) -> list[pa.ChunkedArray]:
        layout, ragged = self.layout, []

        def on_ragged(row: Any) -> str:
            if re.fullmatch(rf'[\s"\x1a{re.escape(layout.separator)}]*', row.text):
                return "skip"
            ragged.append(row)
            return "error"

        names = [str(position) for position in range(len(self.names))]
        try:
            return pyarrow.csv.read_csv(
                open_bytes(self.path),
                pyarrow.csv.ReadOptions(
                    column_names=names,
                    skip_rows=layout.header.lines_above_data,
                    encoding=layout.encoding,
                    use_threads=False,
                    block_size=1 << 22,
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=layout.separator,
                    newlines_in_values=True,
                    invalid_row_handler=on_ragged,
                ),
                pyarrow.csv.ConvertOptions(
                    include_columns=chosen, column_types=dict.fromkeys(chosen, pa.string())
                ),
            ).columns
        except pa.ArrowInvalid:
            if not ragged:
                raise
            row = ragged[0]
            raise UsageError(
                f"row {row.number} has {row.actual_columns} cells, not {row.expected_columns}: "
                f"{row.text[:80]!r}. Remove the row if it is not data, or put quotes directly "
                f"around cells that contain {layout.separator!r}"
            ) from None


def _unquoted(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """A space before an opening quote makes the parser keep both quotes.

    An apostrophe before a formula is how text is written for a spreadsheet, by us too.
    """
    if pc.any(pc.starts_with(column, "'")).as_py():
        column = pc.replace_substring_regex(column, rf"^'({FORMULA_START})", r"\1")
    if pc.any(pc.match_substring(column, '"')).as_py():
        return pc.replace_substring_regex(column, r'^\s+"(.*)"\s*$', r"\1")
    return column
