"""Signs that a log's propensities are wrong, or its rewards too skewed for an interval."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import ndtri

from banditlab.data.typing.encoded import DATES
from banditlab.data.typing.suspects import column_values
from banditlab.data.typing.times import read_times
from banditlab.errors import UsageError
from banditlab.offline.logged import Logged

_BY_CHANCE, _LEAST_EXCESS = 0.003, 0.08
_MOST_ROWS, _PARTS = 50_000, 8


def misfit(log: Logged, units: np.ndarray | None) -> str | None:
    """With true propensities, an arm's weights average at most 1 over any kind of context."""
    if log.given_propensities is None:
        return None
    rows = _independent_rows(log, units)
    splits = [("", np.ones((1, len(rows)), bool)), *_splits(log, rows)]
    tests = sum(len(parts) for _, parts in splits) * np.count_nonzero(log.counts)
    found = [(*_worst(log, rows, parts, sign=1), place) for place, parts in splits]
    for score, ratio, arm, place in (found[0], max(found)):
        if score > -ndtri(_BY_CHANCE / tests):
            return (
                f"the propensities do not fit the actions: {log.arm_names[arm]!r} was played "
                f"{ratio:.2f} times as often as they imply{place}. Each must be the chance of the "
                "action that was taken in that row, and rows must not have been filtered"
            )
    return None


def withheld(log: Logged) -> str | None:
    """An arm's weights average less than 1 if some contexts could never get it."""
    rows = _independent_rows(log, log.units)
    score, ratio, arm = _worst(log, rows, np.ones((1, len(rows)), bool), sign=-1)
    if score < -ndtri(_BY_CHANCE / len(log.counts)):
        return None
    return (
        f"poor overlap: about {1 - ratio:.0%} of the rows seem never to get the arm "
        f"{log.arm_names[arm]!r}, or the propensities are wrong. List each row's arms "
        "with available"
    )


def heavy_tail(log: Logged) -> str | None:
    """By Hill's (1975) estimate of the tail's index. From 0.5 up, the variance is infinite."""
    gaps = np.abs(log.rewards - np.median(log.rewards))
    gaps = np.sort(gaps[gaps > 0])[::-1]
    count = int(1.5 * np.sqrt(len(gaps)))
    if count < 8 or len(set(gaps[:count])) < 5:
        return None
    if np.log(gaps[:count] / gaps[count]).mean() < 0.5 + 1 / np.sqrt(count):
        return None
    return (
        f"the rewards are heavy-tailed: the {count:,} most extreme rows make up "
        f"{gaps[:count].sum() / gaps.sum():.0%} of their spread. Larger ones may be yet "
        "to come, so the intervals may be too narrow. Cap the rewards, or evaluate their "
        "logarithm too"
    )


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


def _independent_rows(log: Logged, units: np.ndarray | None) -> np.ndarray:
    rows = np.random.default_rng(0).permutation(len(log))
    if units is not None:
        rows = rows[np.sort(np.unique(units[rows], return_index=True)[1])]
    return rows[:_MOST_ROWS]


def _splits(log: Logged, rows: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """Where each lies, and parts × rows booleans."""
    for column, values, is_ordered in column_values(log.features, rows):
        place = f", for some values of {column.name!r}"
        yield place, _ranges(values) if is_ordered else values == np.unique(values)[:, None]
    for name, times in dates(log):
        yield f", during some of {name!r}", _ranges(times.to_numpy()[rows])
    # In a file that was sorted by action or by reward, a row's place is an outcome.
    if np.count_nonzero(np.diff(log.actions)) > 0.02 * len(log) and not _is_sorted(log.rewards):
        yield ", in some stretch of the rows", _ranges(rows)


def _is_sorted(values: np.ndarray) -> bool:
    return bool((np.diff(values) >= 0).all() or (np.diff(values) <= 0).all())


def _ranges(values: np.ndarray) -> np.ndarray:
    """Each eighth of the values, and all those below and above it."""
    part = (pd.Series(values).rank().to_numpy() - 0.5) * _PARTS // len(values)
    own = np.unique(part)[:, None]
    return np.vstack([part == own, part <= own[1:-1], part >= own[1:-1]])


def _worst(log: Logged, rows: np.ndarray, parts: np.ndarray, sign: int) -> tuple[float, float, int]:
    """The largest z-score of a mean weight's gap from 1, with that mean and its arm."""
    shares = np.ones(len(rows)) if log.weights is None else log.weights[rows]
    actions, weights, arms = log.actions[rows], shares / log.propensities[rows], len(log.counts)

    def by_arm(values: np.ndarray) -> np.ndarray:
        return np.array([np.bincount(actions[part], values[part], arms) for part in parts])

    allowed = np.ones((len(rows), 1)) if log.available is None else log.available[rows]
    due, due_squares = (parts @ (x[:, None] * allowed) for x in (shares, shares**2))
    played, variance = by_arm(weights), by_arm(weights * (weights - 2 * shares)) + due_squares
    variance = np.maximum(variance, by_arm(weights * (weights - shares)))  # a lucky run has little
    if sign < 0:  # too few plays are also too few squares, so take the variance that was due
        variance = np.maximum(variance, by_arm(weights**2) * due / played.clip(1e-9) - due_squares)
    ratios = played / due.clip(1e-9)
    scores = sign * (played - due) / np.sqrt(variance.clip(1e-9))
    scores *= (sign * (ratios - 1) > _LEAST_EXCESS) & (played > 0)
    part, arm = np.unravel_index(scores.argmax(), scores.shape)
    return float(scores[part, arm]), float(ratios[part, arm]), int(arm)
