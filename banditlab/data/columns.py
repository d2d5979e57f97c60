"""Deciding what a column is: numbers, categories, or of no use to an agent."""

import re
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from banditlab.data.cells import Decimal, are_dates, are_real, as_text, is_number, readings
from banditlab.data.sources import Column
from banditlab.errors import UsageError

Readings = dict[Decimal, np.ndarray]
"""A column as numbers, under each decimal mark that gives a different result."""

MOST_LEVELS = 50
_FEW = 20  # this many distinct values make a category, whatever they look like
_HINTS: dict[str | None, Decimal] = {",": ".", ";": ","}  # the mark that a separator suggests
_TRUTHS = {"true", "false", "yes", "no"}
_ID_NAME = re.compile(r"(^|[\s_.-])(?i:id|key|no|nr|number)$|[a-z]I[dD]$|^(?i:(row.?)?index)$")


@dataclass
class NumberReader:
    """Reads a table's numbers. A decimal mark that one column proves settles the others."""

    missing: Collection[str]
    decimal: Decimal | None = None
    separator: str | None = None
    proven: set[Decimal] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)

    def read(self, column: Column) -> Readings | pa.Array:
        """The distinct readings of `column` as numbers, or its text if it has none."""
        if isinstance(column, pd.Series) and column.dtype.kind in "iuf":
            return {".": self._without_codes(column.to_numpy(float, na_value=np.nan))}
        given: Any = np.nan
        if isinstance(column, pd.Series) and "decimal" in str(column.dtype):
            column = column.astype(object)
        if isinstance(column, pd.Series) and column.dtype == object:
            # Real numbers among text are taken as they are, whatever the decimal mark.
            is_real = are_real(column)
            if is_real.any() and readings(as_text(column.mask(is_real), self.missing)):
                given, column = column.where(is_real).to_numpy(float), column.mask(is_real)
        text = as_text(column, self.missing)
        found = {
            mark: self._without_codes(np.where(np.isnan(values), given, values))
            for mark, values in readings(text).items()
        }
        if len(found) == 2 and np.array_equal(found["."], found[","], equal_nan=True):
            return {".": found["."]}
        if self.decimal:
            return {self.decimal: found[self.decimal]} if self.decimal in found else text
        if len(found) == 1:
            self.proven.update(found)
        return found or text

    def settle(self, name: str, found: Readings) -> np.ndarray:
        if len(found) == 1:
            return next(iter(found.values()))
        row = int(np.nan_to_num(np.abs(found["."] - found[","])).argmax())
        as_point, as_comma = found["."][row], found[","][row]
        hints = self.proven | {_HINTS[self.separator]} if self.separator in _HINTS else self.proven
        if self.separator == ";" and self.proven == {"."}:  # common, unlike the reverse
            hints = self.proven
        # 1.234 is an ordinary number unless the file hints otherwise; 1,234 never is.
        ordinary = abs(as_point) < abs(as_comma) and "," not in hints
        if not (ordinary or (self.proven and len(hints) == 1)):
            raise UsageError(
                f"column {name!r} is ambiguous: data row {row + 1} may be {as_point:g} or "
                f"{as_comma:g}. Set the option decimal to '.' or ','"
            )
        taken, other = (as_comma, as_point) if self.mark == "," else (as_point, as_comma)
        self.notes.append(f"{name} has {taken:g}, not {other:g}; the option decimal changes that")
        return found[self.mark]

    def _without_codes(self, values: np.ndarray) -> np.ndarray:
        codes = missing_codes(self.missing)
        return np.where(np.isin(values, codes), np.nan, values) if codes else values

    @property
    def mark(self) -> Decimal:
        return self.decimal or ("," if self.proven == {","} else ".")

    def refusal(self, name: str, text: pa.Array, advice: str = "") -> UsageError:
        """Point at the first cell that is not a number under the column's usual mark."""
        marks: list[Decimal] = [self.decimal] if self.decimal else [".", ","]
        good = max((is_number(text, mark) for mark in marks), key=lambda found: found.true_count)
        row = pc.index(good, False).as_py()
        return UsageError(
            f"column {name!r} should hold numbers, but data row {row + 1} has "
            f"{text[row].as_py()!r}. Correct it, or list it in the option missing{advice}"
        )


def missing_codes(missing: Collection[str]) -> list[float]:
    """The spellings of a gap that are numbers, such as -999."""
    return [float(code) for code in missing if re.fullmatch(r"-?\d+(\.\d+)?", code)]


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


def is_mostly_numbers(text: pa.Array) -> bool:
    """Whether this looks like numbers with some typing errors, and not like categories."""
    levels = pc.unique(text).drop_null()[:10_000]
    numeric = pc.or_(is_number(levels, "."), is_number(levels, ","))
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
