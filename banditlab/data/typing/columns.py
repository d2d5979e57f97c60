"""Deciding what a column is: numbers, categories, or of no use to an agent."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from banditlab.data.encoding.features import MOST_LEVELS
from banditlab.data.reading.cells import Column, are_dates, are_real, as_text, is_number
from banditlab.data.reading.records import LISTS, holds

_FEW = 20  # this many distinct values make a category, whatever they look like
_CODE_NAME = re.compile(
    r"(^|[\s_.-])(?i:id|code|zip|plz|fips|sku|mcc|(post|postal|zip|area|pin)code)$|[a-z](I[dD]|Code)$"
)
_ID_NAME = re.compile(r"(^|[\s_.-])(?i:id|key|no|nr|number)$|[a-z]I[dD]$|^(?i:(row.?)?index)$")


def why_useless_numbers(name: str, values: np.ndarray) -> str | None:
    present = values[~np.isnan(values)]
    if not len(present):
        return "empty"
    if len(present) == len(values) and present.min() == present.max():
        return "constant"
    if len(values) > _FEW and (values == np.round(values)).all():
        counts_rows = (np.diff(values) == 1).all()
        if counts_rows or (_ID_NAME.search(name) and len(np.unique(values)) > 0.9 * len(values)):
            return "an id"
    return None


def are_all_dates(text: pa.Array) -> bool:
    levels = pc.unique(text).drop_null()
    return (len(levels) > 1 or text.null_count > 0) and are_dates(levels)


def why_useless_text(text: pa.Array) -> str | None:
    levels = pc.unique(text).drop_null()
    present = len(text) - text.null_count
    if len(levels) == 1 and not text.null_count:
        return "constant"
    if len(levels) > max(_FEW, present / 2) or len(levels) == present > _FEW / 2:
        return "an id or free text"
    return None


def are_lists(column: pd.Series) -> bool:
    """A stray list does not make a column of numbers one of lists."""
    return holds(column, LISTS) and 2 * (are_real(column) & column.notna()).sum() <= column.count()


def are_codes(column: Column, missing: Collection[str]) -> bool:
    """Whether it has only digits that are held as text, and few enough to be categories."""
    if not isinstance(column, pd.Series) or pd.api.types.infer_dtype(column) != "string":
        return False
    text = as_text(column, missing)
    return bool(pc.all(pc.ascii_is_decimal(text)).as_py()) and not why_useless_text(text)


def is_named_code(name: str, values: np.ndarray) -> bool:
    """Whole numbers under a name such as postcode or store_id, whose size means nothing."""
    return bool(_CODE_NAME.search(name)) and not np.nan_to_num(values % 1).any()


def is_mostly_numbers(text: pa.Array, by_rows: bool = False) -> bool:
    """Whether this looks like numbers with some typing errors, and not like categories.

    Args:
        by_rows: Whether it is enough that most rows hold numbers, however varied the errors are.
    """
    levels = pc.unique(text).drop_null()[:10_000]
    numeric = pc.or_(is_number(levels, "."), is_number(levels, ","))
    if by_rows and numeric.true_count > _FEW:
        return 2 * is_number(text, ".").true_count > len(text) - text.null_count
    has_fractions = pc.any(pc.match_substring_regex(levels.filter(numeric), "[.,]")).as_py()
    if pc.any(pc.match_substring_regex(levels, "^#(DIV/0!|VALUE!|REF!|NUM!|NAME.)$")).as_py():
        return numeric.true_count > 0
    return (len(levels) > 5 or bool(has_fractions)) and numeric.true_count > 0.7 * len(levels)


def common_unit(text: pa.Array) -> str | None:
    """As in "72.5 kg", where there are too many values for a category."""
    levels = pc.unique(text).drop_null()[:10_000]
    if len(levels) <= _FEW:
        return None
    units = pc.extract_regex(levels, r"^[-+]?\d[\d.,]* ?(?P<unit>[\pL°][\pL²³/]{0,9})$").drop_null()
    if len(units) < 0.9 * len(levels):
        return None
    found = pc.unique(units.field("unit"))
    return found[0].as_py() if len(found) == 1 else None


def merged_by_rounding(values: np.ndarray) -> np.ndarray | None:
    """The distinct values of a sample, if float32 would make many of them alike."""
    distinct = np.unique(values[:: 1 + len(values) // 20_000])
    with np.errstate(over="ignore"):
        kept = len(np.unique(distinct.astype(np.float32)))
    is_code = len(distinct) <= MOST_LEVELS and (distinct[np.isfinite(distinct)] % 1 == 0).all()
    return distinct if kept < len(distinct) * (1 if is_code else 0.5) else None
