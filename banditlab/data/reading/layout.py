"""Working out how a delimited text file is laid out."""

import codecs
import csv
import io
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa

from banditlab.data.reading import header
from banditlab.data.reading.options import ReadingOptions
from banditlab.data.reading.text import encoding_of
from banditlab.data.reading.writing import CODECS
from banditlab.errors import UsageError

_SEPARATORS = ",;\t|"
_HEAD_BYTES = 1 << 22


@dataclass(frozen=True)
class Layout:
    encoding: str
    separator: str
    header: header.Header
    size: int
    """In bytes, unpacked."""


def open_bytes(path: Path) -> Any:
    return pa.input_stream(path, compression=CODECS.get(path.suffix.lower()))


def find_layout(path: Path, wanted: Sequence[str], options: ReadingOptions) -> Layout:
    head, encoding, size, has_quotes = _scan(path, options.encoding)
    try:
        text = codecs.getincrementaldecoder(encoding)().decode(head).removeprefix("\ufeff")
    except (LookupError, UnicodeError) as error:
        raise UsageError(f"it is not {encoding} text ({error}); set the option encoding") from None
    if not text.strip():
        raise UsageError("it is empty")
    if re.match(r"\s*(<\?xml.*?>\s*)?<(!doctype html|html|head|body|table)\b", text, re.I):
        raise UsageError(
            "it is a web page, and not a table; the download or export may have failed"
        )
    if len(head) == _HEAD_BYTES:
        text = re.sub(r"(?<=[\r\n])[^\r\n]*\Z", "", text, count=1)  # the last line is cut short
    parses = {mark: _rows(text, mark) for mark in options.separator or _SEPARATORS}
    widest = max(parses, key=lambda mark: _evenness(parses[mark]))
    if options.header is False:
        layout = Layout(encoding, widest, header.no_header(parses[widest]), size)
    else:
        layout = Layout(encoding, *_with_header(parses, widest, wanted, options), size)
    if has_quotes:
        _require_closed_quotes(path, layout)
    return layout


def _with_header(
    parses: dict[str, header.Rows], widest: str, wanted: Sequence[str], options: ReadingOptions
) -> tuple[str, header.Header]:
    """The separator under which the header has most cells, and that header."""
    indices = {mark: header.header_index(rows, wanted) for mark, rows in parses.items()}
    found = [(mark, index) for mark, index in indices.items() if index is not None]
    if not found:
        raise header.header_error(parses[widest], wanted)
    mark, index = max(found, key=lambda pair: len(parses[pair[0]][pair[1]][1]))
    return mark, header.read_header(parses[mark], index, wanted, is_sure=bool(options.header))


def _require_closed_quotes(path: Path, layout: Layout) -> None:
    """A quote left open takes in whole rows, up to the next one that was meant to open a cell."""
    above = layout.header.lines_above_data
    with io.TextIOWrapper(open_bytes(path), layout.encoding, "replace", newline="") as file:
        lines = (x if '"' in x else x[:1] for x in islice(file, above, None))  # to save time
        reader = csv.reader(lines, delimiter=layout.separator, skipinitialspace=True, strict=True)
        row = 1
        while True:
            first = reader.line_num + 1
            try:
                row += bool(next(reader))
            except StopIteration:
                return
            except csv.Error as error:
                if reader.line_num > first and "field limit" not in str(error):
                    raise UsageError(
                        f"a quote opened in data row {row}, on line {above + first}, is not closed"
                    ) from None
                row += 1


def line_of(path: Path, layout: Layout, row: int) -> int:
    """On which a data row starts, counting those from 0 and lines from 1, as an editor does."""
    above, width = layout.header.lines_above_data, len(layout.header.names)
    with io.TextIOWrapper(open_bytes(path), layout.encoding, "replace", newline="") as file:
        reader, line = csv.reader(islice(file, above, None), delimiter=layout.separator), 1
        with suppress(csv.Error):
            for cells in reader:
                if len(cells) == width and (row := row - 1) < 0:  # any other row is blank
                    break
                line = reader.line_num + 1
    return above + line + max(row, 0)


def _evenness(rows: header.Rows) -> tuple[int, bool]:
    """Cells that the first row and the usual one both have. Decimal commas split rows unevenly."""
    width = header.usual_width(rows)
    return (len(rows[0][1]) * width if rows else 0), all(len(row) == width for _, row in rows)


def _rows(text: str, separator: str) -> header.Rows:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    try:
        rows = ((reader.line_num, [cell.strip() for cell in row]) for row in reader)
        return list(islice((row for row in rows if any(row[1])), header.HEAD_ROWS))
    except csv.Error:
        return []


def _scan(path: Path, encoding: str | None) -> tuple[bytes, str, int, bool]:
    """Its start, its encoding, its unpacked size, and whether it has quotes."""
    with open_bytes(path) as stream:
        telling = head = stream.read(_HEAD_BYTES)
        size, has_quotes = len(head), b'"' in head
        while block := stream.read(_HEAD_BYTES):
            size, has_quotes = size + len(block), has_quotes or b'"' in block
            telling = block if telling.isascii() and b"\0" not in head else telling
    if len(telling) == _HEAD_BYTES and b"\0" not in head:
        telling = telling.rpartition(b"\n")[0] or telling  # not in the middle of a character
    return head, encoding or encoding_of(telling), size, has_quotes
