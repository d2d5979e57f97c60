"""Finding the header among a table's first rows."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from banditlab.data.reading.cells import MISSING, find_column, simplified
from banditlab.errors import UsageError

HEAD_ROWS = 200
Rows = list[tuple[int, list[str]]]
"""The rows that are not blank, each with the number of its last line."""

_NUMBER = re.compile(r"[-+$€£]?\d[\d.,]*(e[-+]?\d+)?%?", re.I)
_BY_POSITION = "If it has none, set the option header=false, and name columns by position, from 0"


class Header(NamedTuple):
    names: list[str]
    """One for each cell of a row; empty where the header gives none."""
    lines_above_data: int
    note: str


def header_index(rows: Rows, wanted: Sequence[str]) -> int | None:
    """The first full row that names every `wanted` column."""
    filled = [sum(map(bool, cells)) for _, cells in rows]
    is_one_column = len(wanted) == 1 and usual_width(rows) == 1
    for index, (_, cells) in enumerate(rows):
        is_full = filled[index] > max(1, max(filled) / 2) or is_one_column
        if is_full and set(map(simplified, wanted)) <= set(map(simplified, cells)):
            return index
    return None


def read_header(rows: Rows, index: int, wanted: Sequence[str], is_sure: bool) -> Header:
    (line, names), below = rows[index], rows[index + 1 :]
    if not (width := usual_width(below)):
        raise UsageError("it has no row below its header")
    if not is_sure and _looks_like_data(rows, index, wanted):
        raise UsageError(
            f"line {line} would be its header, but looks like data: {', '.join(names)[:80]}. "
            f"{_BY_POSITION}; if that is the header, set header=true"
        )
    if any(names[width:]):
        width = len(names)
    names, note = (names + [""] * width)[:width], f"header on line {line}"
    if _starts_with_units(below, names, wanted):
        return Header(names, below[0][0], f"{note}, skipping a row of units below it")
    return Header(names, line, note)


def no_header(rows: Rows) -> Header:
    return Header([str(position) for position in range(usual_width(rows))], 0, "with no header")


def header_error(rows: Rows, wanted: Sequence[str]) -> UsageError:
    index = header_index(rows, [])
    if index is None:
        return UsageError("it seems to have one column or none; set the option separator")
    line, names = rows[index]
    try:
        for name in wanted:
            find_column(name, names)
    except UsageError as error:
        return UsageError(f"{error} (line {line} was taken as the header. {_BY_POSITION})")
    return UsageError("its header row could not be found")


def usual_width(rows: Rows) -> int:
    return Counter(len(cells) for _, cells in rows).most_common(1)[0][0] if rows else 0


def _numeric(cells: list[str]) -> list[bool]:
    return [bool(_NUMBER.fullmatch(cell)) for cell in cells]


def _looks_like_data(rows: Rows, index: int, wanted: Sequence[str]) -> bool:
    """It has numbers where its neighbours do. Years or positions in order are a real header."""
    cells, pattern = rows[index][1], _numeric(rows[index][1])
    if not any(pattern) or pattern != _numeric(rows[index + 1][1]):
        return False
    if index and pattern == _numeric(rows[index - 1][1]):
        return True
    numbers = [float(re.findall(r"\d+\.?\d*", x)[0]) for x in cells if _NUMBER.fullmatch(x)]
    is_by_position = bool(wanted) and all(map(str.isdigit, wanted))
    if (len(wanted) == 1 or is_by_position) and sorted(set(numbers)) not in (
        numbers,
        numbers[::-1],
    ):
        return True
    words = [(at, cell) for at, cell in enumerate(cells) if cell and not pattern[at]]
    others = [row for _, row in rows[index + 1 :] if row != cells]
    return any(row[at : at + 1] == [cell] for at, cell in words for row in others)


def _starts_with_units(rows: Rows, names: list[str], wanted: Sequence[str]) -> bool:
    """The first row has words in every column of numbers, and no class that comes again."""
    first, *rest = (cells for _, cells in rows if len(cells) == len(names))
    if len(rest) < 3 or first is not rows[0][1]:
        return False
    has_unit = set(first) <= {"", "-", "–"}
    for name, cell, column in zip(names, first, zip(*rest, strict=True), strict=True):
        values = [value for value in column if value.lower() not in MISSING]
        if simplified(name) in map(simplified, wanted) and cell in values:
            return False
        if values and all(_numeric(values)) and cell.lower() not in MISSING:
            if re.match(r"[^\w(\[]*\d", cell) or not re.search(r"[^\d\s().,-]", cell):
                return False
            has_unit = True
    return has_unit
