"""Choosing the library that reads a table."""

import re
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from urllib.parse import unquote
from zipfile import BadZipFile

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from banditlab.data.reading import header
from banditlab.data.reading.layout import open_bytes
from banditlab.data.reading.options import ReadingOptions
from banditlab.data.reading.records import frame_of, parse_json
from banditlab.data.reading.sources import (
    ArrowSource,
    FrameSource,
    ParquetSource,
    RecordSource,
    Source,
    TextSource,
)
from banditlab.data.reading.text import decoded
from banditlab.errors import UsageError
from banditlab.files import is_database

_JSON = {".json", ".jsonl", ".ndjson"}
_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def open_source(table: object, wanted: Sequence[str], options: ReadingOptions) -> Source:
    """`wanted` has columns by which the header of a text file or a sheet is known."""
    if isinstance(table, pd.DataFrame):
        return FrameSource(table, wanted)
    if hasattr(table, "__arrow_c_stream__"):
        return ArrowSource(pa.table(table), wanted)
    if (path := existing_path(table)).is_dir():
        return ArrowSource(_parquet_folder(path), wanted)
    with path.open("rb") as file:
        start = file.read(4)
    if start == b"PAR1":
        is_flat = not any(map(pa.types.is_nested, pq.read_schema(path).types))
        return ParquetSource(path) if is_flat else ArrowSource(pq.ParquetFile(path).read(), wanted)
    if start == b"ARRO":
        return ArrowSource(pa.ipc.open_file(path).read_all(), wanted)
    if start == b"PK\x03\x04":
        return _workbook(path, wanted, options)
    if start == b"\xd0\xcf\x11\xe0":
        raise UsageError("it is an old or a locked workbook; save it as .xlsx or CSV")
    if _JSON & _endings(path):
        return _json(path, wanted, options)
    return TextSource(path, wanted, options)


def existing_path(table: object) -> Path:
    if not isinstance(table, str | PathLike):
        raise UsageError(f"a table is a file's path or a DataFrame, not a {type(table).__name__}")
    if is_database(table):
        raise UsageError("it is a database. A service's store is a log, so read it with read_log")
    if not (path := Path(table).expanduser()).exists():
        raise UsageError(f"there is no such file; paths are taken from {Path.cwd()}")
    return path


def read_lines(path: Path, options: ReadingOptions) -> list[str]:
    with open_bytes(path) as stream:
        return re.split(r"\r\n?|\n", decoded(stream.read(), options.encoding))


def _endings(path: Path) -> set[str]:
    return {suffix.lower() for suffix in path.suffixes[-2:]}


def _parquet_folder(folder: Path) -> pa.Table:
    """With every file's columns, and a column for each `key=value` among the folders' names."""
    tables = []
    for path in sorted(folder.rglob("*")):
        parts = path.relative_to(folder).parts
        is_hidden = any(part[0] in "._" and "=" not in part for part in parts)
        if path.suffix.lower() == ".parquet" and path.is_file() and not is_hidden:
            table = pq.ParquetFile(path).read()
            for key, value in (map(unquote, x.split("=", 1)) for x in parts[:-1] if "=" in x):
                if key not in table.column_names:
                    cell = pa.scalar(None if value == _NO_PARTITION else value, pa.string())
                    table = table.append_column(
                        key, pa.repeat(cell, len(table)).dictionary_encode()
                    )
            tables.append(table)
    if not tables:
        raise UsageError("it is a folder with no Parquet file in it")
    return pa.concat_tables(tables, promote_options="permissive")


def _json(path: Path, wanted: Sequence[str], options: ReadingOptions) -> Source:
    lines = read_lines(path, options)
    text = "\n".join(lines).strip()
    if text[:1] == "{" and (re.search(r"}\s*\n\s*{", text) or ".json" not in _endings(path)):
        numbers = [number for number, line in enumerate(lines, 1) if line.strip()]
        source = RecordSource([_record(lines[number - 1], number) for number in numbers], wanted)
        source.place_of = lambda row: f"line {numbers[row]}"
        return source
    records = parse_json(text)
    if isinstance(records, list) and records and all(isinstance(x, dict) for x in records):
        return RecordSource(records, wanted)
    try:
        frame = frame_of(records)
    except (ValueError, TypeError) as error:
        raise UsageError(f"it is not JSON with an object for each row ({error})") from None
    return FrameSource(frame, wanted)


def _record(line: str, number: int) -> dict:
    try:
        if not isinstance(record := parse_json(line), dict):
            raise UsageError("it is not a JSON object")
    except UsageError as error:
        raise UsageError(f"line {number}: {error}") from None
    return record


def _workbook(path: Path, wanted: Sequence[str], options: ReadingOptions) -> Source:
    """The first sheet that has the `wanted` columns."""
    try:
        sheets = pd.read_excel(
            path, None, header=None, dtype=object, na_filter=False, engine="openpyxl"
        )
    except (BadZipFile, KeyError, OSError, ValueError, SyntaxError):
        raise UsageError("it is an archive or a damaged workbook; save the table as CSV") from None
    heads = {name: _head(sheet) for name, sheet in sheets.items()}
    for name, rows in heads.items():
        if options.header is False and rows:
            found = header.no_header(rows)
        elif (index := header.header_index(rows, wanted)) is not None:
            found = header.read_header(rows, index, wanted, is_sure=bool(options.header))
        else:
            continue
        cells = sheets[name].iloc[found.lines_above_data :]
        source = FrameSource(cells.mask(cells == "").infer_objects().set_axis(found.names, axis=1))
        source.how_read = f"the sheet {name!r}, {found.note}"
        source.place_of = lambda row, above=found.lines_above_data: f"row {above + row + 1}"  # type: ignore[misc]
        source.is_laid_out, source.has_types = True, False
        return source
    raise header.header_error(max(heads.values(), key=len), wanted)


def _head(sheet: pd.DataFrame) -> header.Rows:
    rows = ([str(cell).strip() for cell in row] for row in sheet[: header.HEAD_ROWS].to_numpy())
    return [(line, cells) for line, cells in enumerate(rows, 1) if any(cells)]
