"""A service's lift, by the estimators and intervals of `evaluate`."""

import threading
import time

import numpy as np
import pandas as pd

from banditlab.offline.estimators import Modelled, as_logged, estimate
from banditlab.offline.intervals import Interval, Intervals
from banditlab.offline.samples import Sample, numbered_units
from banditlab.store import history
from banditlab.store.database import Database
from banditlab.store.settings import Settings

MOST_ROWS = 300_000
_QUICK, _REST = 0.2, 20.0  # an estimate that takes more seconds stands for so many times as long
_COLUMNS = ["reward", "propensity", "choices", "unit"]


class Lift:
    def __init__(self) -> None:
        self._lock, self._required, self._due_at = threading.Lock(), -1, 0.0
        self._latest: Interval | None = None

    def over_uniform(self, database: Database, known: Settings) -> Interval | None:
        with self._lock:
            if known.required != self._required or time.monotonic() > self._due_at:
                began = time.monotonic()
                rows = history.sample(database, _COLUMNS, 0, known.closed, MOST_ROWS)
                self._latest = _over_uniform(pd.DataFrame(map(tuple, rows), columns=_COLUMNS))
                seconds = time.monotonic() - began
                self._required = known.required
                self._due_at = began + _REST * seconds * (seconds > _QUICK)
            return self._latest


def _over_uniform(rows: pd.DataFrame) -> Interval | None:
    """Doubly robust, with the mean reward as its model."""
    rewards, units = rows["reward"].to_numpy(float), numbered_units(rows["unit"])
    if not units.any() or not np.ptp(rewards):
        return None
    sample = Sample.of(np.arange(len(rows)), None, units if rows["unit"].count() else None)
    weights, mean = 1 / (rows["choices"] * rows["propensity"]).to_numpy(float), rewards.mean()
    model = Modelled(*np.full((2, len(rows)), mean))
    uniform = estimate("dr", sample, weights, rewards, model, None)
    return Intervals.of(rewards, sequential=True).lift(as_logged(sample, rewards), uniform)
