"""Reading a column of text: missing values, and numbers as people write them."""

import math
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from decimal import Decimal as Exact
from functools import lru_cache
from numbers import Real
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from banditlab.errors import UsageError, unknown

Column: TypeAlias = pd.Series | pa.ChunkedArray
Decimal = Literal[".", ","]

MISSING_LABELS = frozenset(
    ["", "?", "na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "null", "\\n"]
)
# These also name real classes (the action "none", the sign "-"), so a label keeps them.
MISSING = MISSING_LABELS | {"none", "nil", "missing", "-", "--", "–", "—", "."}

_TRUTHS = {"true", "false", "yes", "no"}
_TRUTH_OF = dict.fromkeys(["true", "yes", "1", "1.0"], True)
_TRUTH_OF |= dict.fromkeys(["false", "no", "0", "0.0"], False)
_PLAIN_NUMBER = re.compile(r"-?\d{1,15}(\.\d+(e\+1[0-4])?)?")
_ORNAMENT = "[$€£¥%]"
_GROUP_MARKS = " '’\u00a0\u202f"
_GROUP = f"[{_GROUP_MARKS}]"
_DATE = (
    r"^(\d{4}[-/.]\d{1,2}[-/.]\d{1,2}|\d{1,2}[-/.]\d{1,2}[-/.]\d{4}"
    r"|\d{1,2}[-/]\d{1,2}[-/]\d\d|\d\d\.\d\d\.\d\d"  # but 2.1.10 is a version
    r"|\d{1,2}[- ][A-Za-z]{3,9}[- ]\d{2,4}|[A-Za-z]{3,9} \d{1,2}, \d{4})([ T]\d.*)?$"
)


def simplified(name: object) -> str:
    """A column's name without what people vary: letter case and the spacing of its words."""
    return re.sub(r"[\s_]+", " ", str(name)).strip().casefold()


def find_column(name: object, columns: Iterable[Any]) -> Any:
    columns = list(columns)
    exact = [column for column in columns if str(column) == str(name)]
    matches = exact or [column for column in columns if simplified(column) == simplified(name)]
    if not matches:
        raise UsageError(unknown("column", name, columns))
    if len(matches) > 1:
        raise UsageError(f"{len(matches)} columns are named {name!r}; rename all but one")
    return matches[0]


def as_text(column: pd.Series | pa.ChunkedArray, missing: Collection[str]) -> pa.Array:
    """Trimmed strings, with null for each spelling in `missing`. Both 1 and 1.0 become "1"."""
    if isinstance(column, pd.Series) and column.dtype == object:
        spelled = pa.nulls(len(column), pa.large_string())
        for _, rows in by_type(column):  # or a cell's spelling would depend on its neighbours
            spelled = pc.replace_with_mask(spelled, pa.array(rows), _spelled(column[rows]))
        column = spelled
    elif isinstance(column, pd.Series):
        column = _spelled(column)
    text = pc.utf8_trim_whitespace(column)
    absent = pc.is_in(pc.utf8_lower(text), pa.array(list(missing), text.type))
    text = pc.if_else(absent, None, text)
    return text.combine_chunks() if isinstance(text, pa.ChunkedArray) else text


def _spelled(column: pd.Series) -> pa.Array:
    with suppress(pa.ArrowException, OverflowError):
        cells = pa.array(column, from_pandas=True)
        cells = cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
        if pa.types.is_floating(cells.type):
            return _floats_as_text(cells)
        if not isinstance(cells.type, pa.BaseExtensionType):  # such as UUIDs, which are bytes
            return cells.cast(pa.large_string())
    text = column.astype(object).map(str, na_action="ignore").astype(object)
    return pa.array(text, pa.large_string(), from_pandas=True)


def _floats_as_text(numbers: pa.Array) -> pa.Array:
    """A gap turns a column of long codes into floats, which would be written with exponents."""
    wide = numbers.cast(pa.float64())
    is_whole = pc.and_(pc.equal(pc.floor(wide), wide), pc.less(pc.abs(wide), 2.0**53))
    whole = pc.if_else(is_whole, wide, None).cast(pa.int64()).cast(pa.large_string())
    return pc.coalesce(whole, numbers.cast(pa.large_string()))


def cell_text(cell: Any, missing: Collection[str]) -> str | None:
    """`as_text` for one cell. A call to Arrow costs more than a whole row, so the usual cells
    do without."""
    if cell is None:
        return None
    if type(cell) not in (str, int, bool):
        return as_text(pd.Series([cell], dtype=object), missing)[0].as_py()
    text = str(cell).lower() if type(cell) is bool else str(cell).strip()
    # Arrow lowers a letter at a time, where Python looks at its neighbours.
    lower = text.lower() if text.isascii() else "".join([letter.lower()[0] for letter in text])
    return None if lower in missing else text


def by_type(column: pd.Series) -> Iterator[tuple[type, np.ndarray]]:
    """Each type among the cells of a column of objects, and which rows have it."""
    codes, types = pd.factorize(np.frompyfunc(type, 1, 1)(column.to_numpy()))
    for code, kind in enumerate(types):
        yield kind, codes == code


def are_real(column: pd.Series) -> np.ndarray:
    """Which cells of a column of objects are numbers already."""
    real = np.zeros(len(column), bool)
    for kind, rows in by_type(column):
        if issubclass(kind, Real | Exact) and kind is not bool:
            real |= rows
    return real


def match_level(value: str, levels: Collection[str]) -> str:
    """`value`, or the level that means the same: pandas reads 01234 as 1234, and 1 may be true."""
    if value not in levels and len(levels) == 2 and value.lower() in _TRUTH_OF:
        by_truth = {_TRUTH_OF.get(level.lower()): level for level in levels}
        if set(by_truth) == {False, True}:
            return by_truth[_TRUTH_OF[value.lower()]]
    if value in levels or not _PLAIN_NUMBER.fullmatch(value):
        return value
    return _levels_by_number(tuple(levels)).get(float(value), value)


@lru_cache(maxsize=1024)
def _levels_by_number(levels: tuple[str, ...]) -> dict[float, str]:
    """Of levels that are the same number, the first wins."""
    return {float(level): level for level in reversed(levels) if _PLAIN_NUMBER.fullmatch(level)}


def are_dates(levels: pa.Array) -> bool:
    return bool(pc.all(pc.match_substring_regex(levels, _DATE)).as_py())


def readings(text: pa.Array) -> dict[Decimal, np.ndarray]:
    """The column as numbers, for each decimal mark under which all of it can be read."""
    found: dict[Decimal, np.ndarray] = {}
    for decimal in (".", ","):
        # The head settles most columns at a fraction of the cost.
        if pc.all(is_number(text.drop_null()[:1000], decimal), min_count=0).as_py():
            with suppress(pa.ArrowInvalid):
                found[decimal] = as_numbers(text, decimal)
    return found


def is_number(text: pa.Array, decimal: Decimal) -> pa.Array:
    pattern = rf"^[-+]?({_size_pattern(decimal)}|(?i:inf(inity)?))$"
    return pc.match_substring_regex(_plain(text), pattern)


def cell_number(cell: Any, missing: Collection[str], decimal: Decimal) -> float | None:
    """`as_numbers` for one cell: NaN for a gap, and None if it is no number."""
    if isinstance(cell, Real | Exact | np.bool_):  # taken as it is, whatever the decimal mark
        return float(min(max(cell, -1e300), 1e300)) if isinstance(cell, int) else float(cell)
    if (text := cell_text(cell, missing)) is None:
        return math.nan
    if found := _USUAL_NUMBER[decimal].fullmatch(text):
        return float(found["sign"] + found["size"].translate(_TO_PYTHON[decimal]))
    if (
        re.search(r"\d|inf", text, re.I)
        and is_number(cells := pa.array([text]), decimal)[0].as_py()
    ):
        return float(as_numbers(cells, decimal)[0])
    return None


def _size_pattern(decimal: Decimal) -> str:
    point, group = ("\\.", ",") if decimal == "." else (",", "\\.")
    whole = rf"(\d+|[1-9]\d{{0,2}}(({group}|{_GROUP})\d{{3}})+)"
    return rf"({whole}({point}\d*)?|{point}\d+)([eE][-+]?\d+)?"


_USUAL_NUMBER = {
    decimal: re.compile(
        rf"(?P<sign>[-+]?)(?:{_ORNAMENT} ?)?(?P<size>{_size_pattern(decimal)})(?: ?{_ORNAMENT})?",
        re.ASCII,
    )
    for decimal in get_args(Decimal)
}
_TO_PYTHON = {
    ".": str.maketrans("", "", "," + _GROUP_MARKS),
    ",": str.maketrans(",", ".", "." + _GROUP_MARKS),
}


def _plain(text: pa.Array) -> pa.Array:
    if not pc.any(pc.match_substring_regex(text, f"{_ORNAMENT}|[−(]|-$")).as_py():
        return text
    text = pc.replace_substring_regex(text, rf"[\s\pZ]*{_ORNAMENT}[\s\pZ]*", "")
    text = pc.replace_substring(text, "−", "-")
    return pc.replace_substring_regex(text, r"^\((.*)\)$|^(.*)-$", r"-\1\2")  # accountants' minus


def as_numbers(text: pa.Array, decimal: Decimal) -> np.ndarray:
    with suppress(pa.ArrowInvalid):
        if decimal == "." or not pc.any(pc.match_substring(text, ".")).as_py():
            return _cast(text if decimal == "." else pc.replace_substring(text, ",", "."))
    if not pc.all(is_number(text, decimal)).as_py():
        raise pa.ArrowInvalid("not numbers")
    group = "," if decimal == "." else "\\."
    digits = pc.replace_substring_regex(_plain(text), f"{group}|{_GROUP}", "")
    return _cast(pc.replace_substring(digits, ",", "."))


def _cast(text: pa.Array) -> np.ndarray:
    return text.cast(pa.float64()).to_numpy(zero_copy_only=False)


def level_key(text: str) -> str:
    """The same for what software respells: Unicode forms, and the letter case of yes and no."""
    level = unicodedata.normalize("NFKC", text)
    return level.lower() if level.lower() in _TRUTHS else level


def category_text(text: pa.Array) -> pa.Array:
    """With one spelling for each level: its first, or for a boolean true or false."""
    coded, spellings = text.dictionary_encode(), {"true": "true", "false": "false"}
    levels = [
        spellings.setdefault(level_key(level), unicodedata.normalize("NFC", level))
        for level in coded.dictionary.to_pylist()
    ]
    return pa.array(levels, text.type).take(coded.indices)
