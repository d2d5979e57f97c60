"""Reading a column of text: missing values, and numbers as people write them."""

import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from banditlab.errors import UsageError, unknown

Decimal = Literal[".", ","]

MISSING_LABELS = frozenset(
    ["", "?", "na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "null", "\\n"]
)
# These also name real classes (the action "none", the sign "-"), so a label keeps them.
MISSING = MISSING_LABELS | {"none", "nil", "missing", "-", "--", "–", "—", "."}

_PLAIN_NUMBER = re.compile(r"-?\d{1,15}(\.\d+)?")
_ORNAMENT = "[$€£¥%]"
_GROUP = "[ '’\u00a0\u202f]"
_DATE = (
    r"^(\d{4}[-/.]\d{1,2}[-/.]\d{1,2}|\d{1,2}[-/.]\d{1,2}[-/.](\d{2}|\d{4})"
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
    if isinstance(column, pd.Series):
        try:
            column = pa.array(column, from_pandas=True).cast(pa.large_string())
        except (pa.ArrowException, OverflowError):  # objects of mixed types
            column = pa.array(column.astype(object).map(str, na_action="ignore"), pa.large_string())
    text = pc.utf8_trim_whitespace(column)
    absent = pc.is_in(pc.utf8_lower(text), pa.array(list(missing), text.type))
    text = pc.if_else(absent, None, text)
    return text.combine_chunks() if isinstance(text, pa.ChunkedArray) else text


def match_level(value: str, levels: Collection[str]) -> str:
    """`value`, or the level that is the same number: pandas reads 01234 and 1234.0 as 1234."""
    if value in levels or not _PLAIN_NUMBER.fullmatch(value):
        return value
    numeric = (level for level in levels if _PLAIN_NUMBER.fullmatch(level))
    return next((level for level in numeric if float(level) == float(value)), value)


def are_dates(levels: pa.Array) -> bool:
    return bool(pc.all(pc.match_substring_regex(levels, _DATE)).as_py())


def readings(text: pa.Array) -> dict[Decimal, np.ndarray]:
    """The column as numbers, for each decimal mark under which all of it can be read."""
    found: dict[Decimal, np.ndarray] = {}
    for decimal in (".", ","):
        # The head settles most columns at a fraction of the cost.
        if pc.all(is_number(text.drop_null()[:1000], decimal), min_count=0).as_py():
            with suppress(pa.ArrowInvalid):
                found[decimal] = _numbers(text, decimal)
    return found


def is_number(text: pa.Array, decimal: Decimal) -> pa.Array:
    point, group = ("\\.", ",") if decimal == "." else (",", "\\.")
    whole = rf"(\d+|[1-9]\d{{0,2}}(({group}|{_GROUP})\d{{3}})+)"
    size = rf"({whole}({point}\d*)?|{point}\d+)([eE][-+]?\d+)?"
    return pc.match_substring_regex(_plain(text), rf"^[-+]?({size}|(?i:inf(inity)?))$")


def _plain(text: pa.Array) -> pa.Array:
    if not pc.any(pc.match_substring_regex(text, f"{_ORNAMENT}|[−(]|-$")).as_py():
        return text
    text = pc.replace_substring_regex(text, rf"[\s\pZ]*{_ORNAMENT}[\s\pZ]*", "")
    text = pc.replace_substring(text, "−", "-")
    return pc.replace_substring_regex(text, r"^\((.*)\)$|^(.*)-$", r"-\1\2")  # accountants' minus


def _numbers(text: pa.Array, decimal: Decimal) -> np.ndarray:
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
