"""The rows that an estimate averages over: how much each counts, and which belong together."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd


@dataclass(frozen=True, eq=False)
class Sample:
    rows: np.ndarray
    """Positions in the log. The arrays that methods take have an entry for each."""
    shares: np.ndarray
    """They sum to 1."""
    units: np.ndarray | None
    """Numbered from 0, with no number left out."""

    @classmethod
    def of(cls, rows: np.ndarray, weights: np.ndarray | None, units: np.ndarray | None) -> Self:
        """`weights` and `units` are the whole log's. Rows of weight 0 are left out."""
        rows = rows if weights is None else rows[weights[rows] > 0]
        shares = np.ones(len(rows)) if weights is None else weights[rows]
        own = None if units is None else np.unique(units[rows], return_inverse=True)[1]
        return cls(rows, shares / shares.sum(), own)

    def __len__(self) -> int:
        return len(self.rows)

    def mean(self, values: np.ndarray) -> float:
        return float(self.shares @ values)

    def variance(self, values: np.ndarray) -> float:
        """Of `mean`, by leaving out a unit at a time (MacKinnon, Nielsen and Webb 2023)."""
        parts = self.by_unit(self.shares * (values - self.mean(values)))
        return float(parts**2 @ self._inflation) if len(parts) > 1 else np.inf

    def standard_error(self, values: np.ndarray) -> float:
        return float(np.sqrt(self.variance(values)))

    def design_effect(self, values: np.ndarray) -> float:
        """How many times the variance is that of independent rows; at least 1."""
        if self.units is None:
            return 1.0
        parts = self.shares * (values - self.mean(values))
        together = self.by_unit(parts)
        return max(float(together @ together / (parts @ parts or 1)), 1.0)

    def by_unit(self, values: np.ndarray) -> np.ndarray:
        return values if self.units is None else np.bincount(self.units, values)

    @cached_property
    def _inflation(self) -> np.ndarray:
        shares = self.by_unit(self.shares)
        return (1 - 1 / len(shares)) / (1 - shares).clip(1e-9) ** 2


def effective_count(weights: np.ndarray) -> float:
    """Kish's: how many equal weights would give a mean the same variance."""
    return float(weights.sum() ** 2 / (weights @ weights)) if weights.any() else 0.0


def numbered_units(names: pd.Series) -> np.ndarray:
    """From 0. A row with no unit, such as a guest's, is a unit of its own."""
    units = pd.factorize(names)[0]
    units[units < 0] = units.max(initial=-1) + 1 + np.arange((units < 0).sum())
    return units
