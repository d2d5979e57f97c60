"""A user's table, served a few columns at a time so that a large one fits in memory."""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from banditlab.data.layout import find_layout
from banditlab.data.options import ReadingOptions
from banditlab.errors import UsageError
from banditlab.files import FORMULA_START

Column: TypeAlias = pd.Series | pa.ChunkedArray
_BYTES_AT_A_TIME = 200_000_000


class Source(ABC):
    names: list[str]
    separator: str | None = None
    how_read: str = ""

    @abstractmethod
    def columns(self, positions: Sequence[int]) -> Iterator[Column]: ...


@contextmanager
def naming(table: object) -> Iterator[None]:
    """Put a file's name in front of whatever goes wrong in reading it."""
    try:
        yield
    except (UsageError, OSError, UnicodeError, pa.ArrowException) as error:
        if not isinstance(table, str | Path):
            raise
        raise UsageError(f"{table}: {error}") from None


def open_source(table: object, wanted: Sequence[str], options: ReadingOptions) -> Source:
    """`wanted` has columns by which the header of a text file is known."""
    if isinstance(table, pd.DataFrame):
        return FrameSource(table)
    if not isinstance(table, str | Path):
        raise UsageError(f"a table is a file's path or a DataFrame, not a {type(table).__name__}")
    return _open_file(Path(table).expanduser(), wanted, options.separator, options.encoding)


def _open_file(
    path: Path, wanted: Sequence[str], separator: str | None, encoding: str | None
) -> Source:
    if not path.is_file():
        raise UsageError(f"there is no such file; paths are taken from {Path.cwd()}")
    with path.open("rb") as file:
        is_parquet = file.read(4) == b"PAR1"
    return ParquetSource(path) if is_parquet else TextSource(path, wanted, separator, encoding)


class FrameSource(Source):
    def __init__(self, frame: pd.DataFrame) -> None:
        self.frame, self.names = frame, [str(name) for name in frame.columns]

    def columns(self, positions: Sequence[int]) -> Iterator[Column]:
        return (self.frame.iloc[:, position] for position in positions)


class ParquetSource(Source):
    def __init__(self, path: Path) -> None:
        self.file = pq.ParquetFile(path)
        names = self.file.schema_arrow.names
        self.names = [name for name in names if not name.startswith("__index_level_")]

    def columns(self, positions: Sequence[int]) -> Iterator[Column]:
        return (self.file.read([self.names[position]])[0].to_pandas() for position in positions)


class TextSource(Source):
    def __init__(
        self, path: Path, wanted: Sequence[str], separator: str | None, encoding: str | None
    ) -> None:
        self.path, self.layout = path, find_layout(path, wanted, separator, encoding)
        self.names, self.separator = self.layout.names, self.layout.separator
        self.how_read = (
            f"{self.layout.encoding}, separated by {self.separator!r}, "
            f"header on line {self.layout.lines_above_data}"
        )

    def columns(self, positions: Sequence[int]) -> Iterator[Column]:
        group = math.ceil(len(self.names) * min(1, _BYTES_AT_A_TIME / self.layout.size))
        for start in range(0, len(positions), group):
            columns = self._read([str(position) for position in positions[start : start + group]])
            while columns:
                yield _unquoted(self._without_swallowed_rows(columns.pop(0)))

    def _without_swallowed_rows(self, column: pa.ChunkedArray) -> pa.ChunkedArray:
        """A quote left open in the last column takes in the following rows with no other sign."""
        mark = re.escape(self.layout.separator)
        cell = rf"[^\r\n{mark}]*"
        if pc.any(
            pc.or_(pc.match_substring(column, "\n"), pc.match_substring(column, "\r"))
        ).as_py():
            whole_row = rf"[\r\n]({cell}{mark}){{{min(len(self.names) - 1, 1000)}}}{cell}[\r\n]"
            row = pc.index(pc.match_substring_regex(column, whole_row), True).as_py()
            if row >= 0:
                raise UsageError(f"a quote opened in data row {row + 1} seems not to be closed")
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
                self.path,
                pyarrow.csv.ReadOptions(
                    column_names=names,
                    skip_rows=layout.lines_above_data,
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
