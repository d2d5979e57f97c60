"""A service's lift, by the estimators and intervals of `evaluate`."""

import threading
import time
from typing import Any

import numpy as np
import pandas as pd

from banditlab.offline.estimators import Modelled, as_logged, estimate
from banditlab.offline.intervals import Intervals
from banditlab.offline.samples import Sample, numbered_units
from banditlab.store import history
from banditlab.store.database import Database
from banditlab.store.settings import Settings

MOST_ROWS = 300_000
_QUICK, _REST = 0.2, 20.0  # an estimate that takes more seconds stands for so many times as long
_COLUMNS = ["reward", "propensity", "choices", "unit", "cluster", "holdout", "is_held"]
_FEWEST_UNITS = 10  # on each side of a holdout


class Lifts:
    def __init__(self) -> None:
        self._lock, self._required, self._due_at = threading.Lock(), -1, 0.0
        self._latest: dict[str, Any] = {}

    def expire(self) -> None:
        self._due_at = 0.0

    def latest(self, database: Database, known: Settings) -> dict[str, Any]:
        """The status's entries."""
        with self._lock:
            if known.required != self._required or time.monotonic() > self._due_at:
                began = time.monotonic()
                found = history.sample(database, _COLUMNS, 0, known.closed, MOST_ROWS)
                rows = pd.DataFrame(map(tuple, found), columns=_COLUMNS)
                self._latest = {"lift": _over_uniform(rows)} | over_holdout(rows)
                self._latest["heavy_unit"] = _heavy_unit(rows)
                seconds = time.monotonic() - began
                self._required = known.required
                self._due_at = began + _REST * seconds * (seconds > _QUICK)
            return self._latest


def over_holdout(rows: pd.DataFrame) -> dict[str, Any]:
    """Each side is weighted by its share at the time, so that the share may have changed."""
    rows = rows[rows["holdout"].notna()]
    rewards, is_held = rows["reward"].to_numpy(float), rows["is_held"].to_numpy(bool)
    sample, share = _sample(rows), rows["holdout"].to_numpy(float)
    units = np.arange(len(rows)) if sample.units is None else sample.units
    if min(len(np.unique(units[side])) for side in (is_held, ~is_held)) < _FEWEST_UNITS:
        return {"lift_over_holdout": None, "holdout_reward": None}
    chosen, held = (
        estimate("snips", sample, weights, rewards, None, None)
        for weights in (~is_held / (1 - share), is_held / share)
    )
    lift = Intervals.of(rewards, sequential=True).lift(chosen, held)
    return {"lift_over_holdout": lift._asdict(), "holdout_reward": held.value}


def _over_uniform(rows: pd.DataFrame) -> dict[str, float] | None:
    """Doubly robust, with the mean reward as its model."""
    rewards, sample = rows["reward"].to_numpy(float), _sample(rows)
    if len(sample.by_unit(rewards)) < 2 or not np.ptp(rewards):
        return None
    weights, mean = 1 / (rows["choices"] * rows["propensity"]).to_numpy(float), rewards.mean()
    model = Modelled(*np.full((2, len(rows)), mean))
    uniform = estimate("dr", sample, weights, rewards, model, None)
    return (
        Intervals.of(rewards, sequential=True).lift(as_logged(sample, rewards), uniform)._asdict()
    )


def _heavy_unit(rows: pd.DataFrame) -> dict[str, Any] | None:
    """One so much busier than the rest that it alone could move the estimates."""
    counts = rows["unit"].value_counts()
    if len(counts) < _FEWEST_UNITS or counts.iloc[0] ** 2 < (counts.iloc[1:] ** 2).sum():
        return None
    return {"unit": counts.index[0], "share": float(counts.iloc[0] / len(rows))}


def _sample(rows: pd.DataFrame) -> Sample:
    units = numbered_units(rows["cluster"]) if rows["cluster"].count() else None
    return Sample.of(np.arange(len(rows)), None, units)
