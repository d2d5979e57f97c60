"""Reading a table's columns as numbers, whichever decimal mark it has."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from banditlab.data.reading.cells import Column, Decimal, are_real, as_text, is_number, readings
from banditlab.errors import UsageError
from banditlab.limits import LARGEST

Readings = dict[Decimal, np.ndarray]
"""A column as numbers, under each decimal mark that gives a different result."""

_HINTS: dict[str | None, Decimal] = {",": ".", ";": ","}  # the mark that a separator suggests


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
        return not_a_number(name, text[row].as_py(), row, advice)


def not_a_number(name: str, cell: str | None, row: int, advice: str = "") -> UsageError:
    return UsageError(
        f"column {name!r} should hold numbers, but data row {row + 1} has {cell!r}. Correct it, "
        f"or list it in the option missing{advice}"
    )


def too_large(name: str, value: float, row: int) -> UsageError:
    return UsageError(
        f"column {name!r} has {value:g} in data row {row + 1}; numbers must be finite and within "
        f"±{LARGEST:g}. Correct it, or list it in the option missing"
    )


def missing_codes(missing: Collection[str]) -> list[float]:
    """The spellings of a gap that are numbers, such as -999."""
    return [float(code) for code in missing if re.fullmatch(r"-?\d+(\.\d+)?", code)]


def require_usable(name: str, values: np.ndarray) -> None:
    if (beyond := np.abs(values) > LARGEST).any():
        raise too_large(name, values[beyond.argmax()], int(beyond.argmax()))
