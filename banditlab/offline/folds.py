"""Splitting a log into rows to learn from and rows to score."""

from typing import NamedTuple

import numpy as np

from banditlab.errors import UsageError
from banditlab.offline.logged import Logged


class Fold(NamedTuple):
    learned: np.ndarray
    """A boolean for each row."""
    scored: np.ndarray
    """Positions."""


def parts(rows: int, units: np.ndarray | None, count: int, seed: int) -> np.ndarray:
    """A random part for each row, the same for all the rows of a unit."""
    units = np.arange(rows) if units is None else units
    order = np.random.default_rng(seed).permutation(units.max() + 1)
    return (order.argsort() * min(count, len(order)) // len(order))[units]


def at_random(rows: int, units: np.ndarray | None, count: int, seed: int) -> list[Fold]:
    part = parts(rows, units, count, seed)
    return [Fold(part != own, np.flatnonzero(part == own)) for own in range(part.max() + 1)]


def periods(log: Logged, count: int) -> np.ndarray:
    """Each row's, of up to `count` with about as many rows each. Equal times share one."""
    assert log.times is not None
    ranks = log.times.rank().to_numpy()
    return np.unique((ranks - 0.5) * count // len(log), return_inverse=True)[1]


def forward(log: Logged, units: np.ndarray | None, count: int, seed: int) -> list[Fold]:
    """Each period but the first is scored, after learning from the earlier ones.

    Where units return, each half of them is scored after learning from the other half's past.
    """
    period, half, folds = periods(log, count + 1), parts(len(log), units, 2, seed), []
    for own in range(1, period.max() + 1):
        past, now = period < own, period == own
        if units is None or not np.isin(units[now], units[past]).any():
            folds.append(Fold(past, np.flatnonzero(now)))
        else:
            folds += [Fold(past & (half != x), np.flatnonzero(now & (half == x))) for x in (0, 1)]
    if not (folds := [fold for fold in folds if fold.learned.any() and len(fold.scored)]):
        raise UsageError(
            f"too few rows differ in {log.roles['time']!r} to learn from a past and score what "
            "follows; leave out time"
        )
    return folds
