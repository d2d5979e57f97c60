"""Choosing the library that reads a table."""

import json
import re
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from zipfile import BadZipFile

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from banditlab.data import header
from banditlab.data.options import ReadingOptions
from banditlab.data.sources import FrameSource, ParquetSource, Source, TextSource
from banditlab.errors import UsageError

_JSON = {".json", ".jsonl", ".ndjson"}


def open_source(table: object, wanted: Sequence[str], options: ReadingOptions) -> Source:
    """`wanted` has columns by which the header of a text file or a sheet is known."""
    if isinstance(table, pd.DataFrame):
        return FrameSource(table)
    if hasattr(table, "__arrow_c_stream__"):
        return _arrow(pa.table(table))
    if not isinstance(table, str | PathLike):
        raise UsageError(f"a table is a file's path or a DataFrame, not a {type(table).__name__}")
    path = Path(table).expanduser()
    if path.is_dir():
        if not any(path.rglob("*.parquet")):
            raise UsageError("it is a folder with no Parquet file in it")
        return _arrow(pq.read_table(path))
    if not path.is_file():
        raise UsageError(f"there is no such file; paths are taken from {Path.cwd()}")
    with path.open("rb") as file:
        start = file.read(4)
    if start == b"PAR1":
        is_flat = not any(map(pa.types.is_nested, pq.read_schema(path).types))
        return ParquetSource(path) if is_flat else _arrow(pq.read_table(path))
    if start == b"ARRO":
        return _arrow(pa.ipc.open_file(path).read_all())
    if start == b"PK\x03\x04":
        return _workbook(path, wanted, options)
    if start == b"\xd0\xcf\x11\xe0":
        raise UsageError("it is an old or a locked workbook; save it as .xlsx or CSV")
    return _json(path) if _JSON & set(path.suffixes[-2:]) else TextSource(path, wanted, options)


def _arrow(table: pa.Table) -> Source:
    source = FrameSource(table.to_pandas(ignore_metadata=True))
    source.mark_index(table.schema)
    return source


def _json(path: Path) -> Source:
    with pa.input_stream(path) as stream:
        text = stream.read().decode("utf-8-sig").strip()
    has_lines = text[:1] == "{" and re.search(r"}\s*\n\s*{", text)
    try:
        lines = filter(str.strip, text.split("\n"))
        frame = pd.DataFrame(list(map(json.loads, lines)) if has_lines else json.loads(text))
    except (ValueError, TypeError, RecursionError) as error:
        raise UsageError(f"it is not JSON with an object for each row ({error})") from None
    return FrameSource(frame)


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
        source.how_read, source.is_laid_out = f"the sheet {name!r}, {found.note}", True
        return source
    raise header.header_error(max(heads.values(), key=len), wanted)


def _head(sheet: pd.DataFrame) -> header.Rows:
    rows = ([str(cell).strip() for cell in row] for row in sheet[: header.HEAD_ROWS].to_numpy())
    return [(line, cells) for line, cells in enumerate(rows, 1) if any(cells)]
