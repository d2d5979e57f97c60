"""Working out how a delimited text file is laid out."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import pyarrow as pa

from banditlab.data.cells import find_column, simplified
from banditlab.errors import UsageError

_SEPARATORS = ",;\t|"
_HEAD_BYTES, _HEAD_ROWS = 1 << 22, 200
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


@dataclass(frozen=True)
class Layout:
    encoding: str
    separator: str
    lines_above_data: int
    names: list[str]
    """One for each cell of a row; empty where the header gives none."""
    size: int
    """In bytes, unpacked."""


def find_layout(
    path: Path, wanted: Sequence[str], separator: str | None, encoding: str | None
) -> Layout:
    """The header is the first full row that names every `wanted` column."""
    with pa.input_stream(path) as stream:
        head = stream.read(_HEAD_BYTES)
    if head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise UsageError("it is a workbook or an archive; save the table as CSV or Parquet")
    size, is_utf8 = _scan(path)
    encoding = encoding or _guess_encoding(head, is_utf8)
    try:
        text = codecs.getincrementaldecoder(encoding)().decode(head).removeprefix("\ufeff")
    except (LookupError, UnicodeError) as error:
        raise UsageError(f"it is not {encoding} text ({error}); set the option encoding") from None
    if not text.strip():
        raise UsageError("it is empty")
    if len(head) == _HEAD_BYTES:
        text = re.sub(r"(?<=[\r\n])[^\r\n]*\Z", "", text, count=1)  # the last line is cut short
    parses = {mark: _rows(text, mark) for mark in separator or _SEPARATORS}
    headers = [(mark, _header(rows, wanted)) for mark, rows in parses.items()]
    found = [(mark, index) for mark, index in headers if index is not None]
    if not found:
        raise _no_header(parses, wanted)
    mark, index = max(found, key=lambda pair: len(parses[pair[0]][pair[1]][1]))
    lines, names = parses[mark][index]
    width = _usual_width(parses[mark][index + 1 :])
    if not width:
        raise UsageError("it has no row below its header")
    if any(names[width:]):
        width = len(names)
    return Layout(encoding, mark, lines, (names + [""] * width)[:width], size)


Rows = list[tuple[int, list[str]]]
"""The rows that are not blank, each with the number of its last line."""


def _rows(text: str, separator: str) -> Rows:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    try:
        rows = ((reader.line_num, [cell.strip() for cell in row]) for row in reader)
        return list(islice((row for row in rows if any(row[1])), _HEAD_ROWS))
    except csv.Error:
        return []


def _header(rows: Rows, wanted: Sequence[str]) -> int | None:
    filled = [sum(map(bool, cells)) for _, cells in rows]
    for index, (_, cells) in enumerate(rows):
        is_full = filled[index] > max(1, max(filled) / 2)
        if is_full and set(map(simplified, wanted)) <= set(map(simplified, cells)):
            return index
    return None


def _usual_width(rows: Rows) -> int:
    return Counter(len(cells) for _, cells in rows).most_common(1)[0][0] if rows else 0


def _no_header(parses: dict[str, Rows], wanted: Sequence[str]) -> UsageError:
    rows = max(
        parses.values(), key=lambda rows: len(rows[0][1]) * _usual_width(rows) if rows else 0
    )
    index = _header(rows, [])
    if index is None:
        return UsageError("it seems to have one column or none; set the option separator")
    line, names = rows[index]
    try:
        for name in wanted:
            find_column(name, names)
    except UsageError as error:
        return UsageError(f"{error} (line {line} was taken as the header, which the file needs)")
    return UsageError("its header row could not be found")


def _guess_encoding(head: bytes, is_utf8: bool) -> str:
    for mark, encoding in _MARKS.items():
        if head.startswith(mark):
            return encoding
    if head[:200].count(0) > len(head[:200]) / 4:
        return "utf-16-be" if head[:200:2].count(0) > head[1:200:2].count(0) else "utf-16-le"
    return "utf-8" if is_utf8 else "cp1252"


def _scan(path: Path) -> tuple[int, bool]:
    """The unpacked size, and whether all of the file is UTF-8."""
    size, is_utf8, decoder = 0, True, codecs.getincrementaldecoder("utf-8")()
    with pa.input_stream(path) as stream:
        while block := stream.read(_HEAD_BYTES):
            size += len(block)
            try:
                decoder.decode(block)
            except UnicodeError:
                is_utf8 = False
    return size, is_utf8
