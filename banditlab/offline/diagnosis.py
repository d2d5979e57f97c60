"""Signs that a log's propensities are wrong, or its rewards too skewed for an interval."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from banditlab.data.typing.encoded import DATES
from banditlab.data.typing.suspects import column_values
from banditlab.data.typing.times import read_times
from banditlab.errors import UsageError
from banditlab.offline.logged import Logged, Misfit

# The chances that a sound log fails each kind of test.
_FOR_THE_RATIO, _FOR_COLUMNS, _FOR_TIMES = 0.0015, 0.0005, 0.0002
_MOST_ROWS, _PARTS = 100_000, 8
_FAR, _MOST_FAR = 20.0, 5


def misfit(log: Logged) -> Misfit | None:
    """With true propensities, an arm's weights average at most 1 over any kind of context."""
    if log.given_propensities is None or log.store:
        return None
    balance = _Balance(log)
    rows, arms = balance.rows, np.count_nonzero(log.counts)
    score, ratio, arm = balance.worst(np.ones((1, len(rows)), bool))
    if score > -ndtri(_FOR_THE_RATIO / arms):
        return Misfit(log.arm_names[arm], ratio)
    times: dict[str | None, np.ndarray] = {x: _ranges(y.to_numpy()[rows]) for x, y in dates(log)}
    # In a file that was sorted by action or by an outcome, a row's place is an outcome.
    outcomes = (
        log.columns[name] for name in log.columns.columns.difference(log.context_columns.columns)
    )
    is_sorted = any(map(_is_sorted, [pd.Series(log.rewards), *outcomes]))
    if np.count_nonzero(np.diff(log.actions)) > 0.02 * len(log) and not is_sorted:
        times[None] = _ranges(rows)
    found = balance.failures(_splits(log, rows), _FOR_COLUMNS)
    found += [x._replace(is_in_time=True) for x in balance.failures(times.items(), _FOR_TIMES)]
    return log.misfit or next(iter(found), None)


def unbalanced(log: Logged) -> list[Misfit]:
    """The columns that go with the action more than the propensities allow."""
    if log.given_propensities is None:
        return []
    balance = _Balance(log)
    return balance.failures(_splits(log, balance.rows), _FOR_COLUMNS)


def withheld(log: Logged) -> Misfit | None:
    """An arm's weights average less than 1 if some contexts could never get it."""
    balance = _Balance(log)
    score, ratio, arm = balance.worst(np.ones((1, len(balance.rows)), bool), sign=-1)
    is_rare = score > -ndtri(_FOR_THE_RATIO / len(log.counts)) and ratio < 0.92
    return Misfit(log.arm_names[arm], ratio) if is_rare else None


def far_rows(log: Logged) -> np.ndarray:
    """The few whose rewards are many times as far from the median as any other is."""
    gaps = np.abs(log.rewards - np.median(log.rewards))
    order = gaps.argsort()[::-1][: min(_MOST_FAR, len(log) // 50) + 1]
    steps = np.flatnonzero((gaps[order[:-1]] > _FAR * gaps[order[1:]]) & (gaps[order[1:]] > 0))
    return np.sort(order[: steps[-1] + 1]) if len(steps) else order[:0]


def heavy_tail(log: Logged) -> tuple[int, float] | None:
    """How many rows are in it, and their share of the rewards' spread.

    It is judged by Hill's (1975) estimate of its index. From 0.5 up, the variance is infinite.
    """
    gaps = np.abs(log.rewards - np.median(log.rewards))
    gaps = np.sort(gaps[gaps > 0])[::-1]
    count = int(1.5 * np.sqrt(len(gaps)))
    if count < 8 or len(set(gaps[:count])) < 5:
        return None
    if np.log(gaps[:count] / gaps[count]).mean() < 0.5 + 1 / np.sqrt(count):
        return None
    return count, float(gaps[:count].sum() / gaps.sum())


def dates(log: Logged) -> Iterator[tuple[str, pd.Series]]:
    """The column named as the time, or else any that holds dates."""
    if log.times is not None:
        yield log.roles["time"], log.times
        return
    for name, reason in log.features.dropped.items():
        if reason == DATES and name in log.columns:
            try:
                yield name, read_times(name, log.columns[name])
            except UsageError:  # it has gaps, or is ambiguous
                continue


class _Balance:
    """Tests of whether arms are played as often as the propensities say, on a row of each unit."""

    def __init__(self, log: Logged) -> None:
        rows = log.in_order  # a unit's first row, since its actions may decide how many follow
        if log.units is not None:
            rows = rows[np.unique(log.units[rows], return_index=True)[1]]
        self.rows = rows = np.random.default_rng(0).permutation(rows)[:_MOST_ROWS]
        self.log, self.actions = log, log.actions[rows]
        self.shares = np.ones(len(rows)) if log.weights is None else log.weights[rows]
        self.weights = self.shares / (log.propensities[rows] + _rounding(log))
        self.allowed = np.ones((len(rows), 1)) if log.available is None else log.available[rows]

    def failures(self, splits: Iterable[tuple[Any, np.ndarray]], chance: float) -> list[Misfit]:
        """The worst first. An excess over all the rows is not held against each split."""
        overall = self._by_arm(everything := np.ones((1, len(self.rows)), bool), self.weights)
        usual = (overall / self._due(everything, self.shares).clip(1e-9)).clip(1)
        found, tests = [], 0
        for name, parts in splits:
            found.append((*self.worst(parts, usual=usual), name))
            tests += len(parts) * int(np.count_nonzero(self.log.counts))
        return [
            Misfit(self.log.arm_names[arm], ratio, name)
            for score, ratio, arm, name in sorted(found, key=lambda x: -x[0])
            if score > -ndtri(chance / tests)
        ]

    def worst(self, parts: np.ndarray, sign: int = 1, usual: Any = 1.0) -> tuple[float, float, int]:
        """The largest z-score of a mean weight's gap from `usual`, with that mean and its arm."""
        weights, shares, by_arm = self.weights, self.shares, partial(self._by_arm, parts)
        due, due_squares = self._due(parts, shares), self._due(parts, shares**2)
        played, variance = by_arm(weights), by_arm(weights * (weights - 2 * shares)) + due_squares
        # A lucky run has little.
        variance = np.maximum(variance, by_arm(weights * (weights - shares)))
        if sign < 0:  # too few plays are also too few squares, so take the variance that was due
            variance = np.maximum(
                variance, by_arm(weights**2) * due / played.clip(1e-9) - due_squares
            )
        scores = sign * (played - usual * due) / np.sqrt(variance.clip(1e-9)) * (played > 0)
        part, arm = np.unravel_index(scores.argmax(), scores.shape)
        return float(scores[part, arm]), float((played / due.clip(1e-9))[part, arm]), int(arm)

    def _by_arm(self, parts: np.ndarray, values: np.ndarray) -> np.ndarray:
        arms = len(self.log.counts)
        return np.array([np.bincount(self.actions[part], values[part], arms) for part in parts])

    def _due(self, parts: np.ndarray, values: np.ndarray) -> np.ndarray:
        return parts @ (values[:, None] * self.allowed)


def _rounding(log: Logged) -> float:
    """How much too low the propensities may be, from having been written with few digits."""
    chances = log.propensities
    by_arm = pd.Series(chances).groupby(log.actions).agg(["min", "max"])
    if np.allclose(by_arm.sum(), 1, atol=1e-9, rtol=0):
        return 0.0
    digits = (x for x in range(2, 7) if np.allclose(chances, chances.round(x), atol=1e-12, rtol=0))
    return 0.5 * 10.0 ** -next(digits, 7)


def _splits(log: Logged, rows: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """Each column, and parts × rows booleans."""
    for column, values, is_ordered in column_values(log.features, rows):
        yield column.name, _ranges(values) if is_ordered else values == np.unique(values)[:, None]


def _is_sorted(column: pd.Series) -> bool:
    is_plain = column.dtype.kind in "iufb" and column.nunique() > 1
    return is_plain and (column.is_monotonic_increasing or column.is_monotonic_decreasing)


def _ranges(values: np.ndarray) -> np.ndarray:
    """Each eighth of the values, and all those below and above it."""
    part = (pd.Series(values).rank().to_numpy() - 0.5) * _PARTS // len(values)
    own = np.unique(part)[:, None]
    return np.vstack([part == own, part <= own[1:-1], part >= own[1:-1]])
