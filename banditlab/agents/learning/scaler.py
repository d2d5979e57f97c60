"""Bringing raw features to a common scale."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from banditlab.agents.kernels.vector_math import f32, kernel, log

SETTLED_AFTER = 4096
_LINEAR_RANGE = 1.5
_DECILE_SPAN = 2.563  # from the 10th to the 90th percentile of a standard normal


@dataclass
class FeatureScaler:
    """Two-valued columns become 0 and 1; others are centred and scaled by their quantiles.

    Beyond 1.5 units a value grows only as its logarithm, so that no outlier can swamp a model.
    """

    centre: np.ndarray
    factor: np.ndarray
    settled: np.ndarray

    @classmethod
    def identity(cls, features: int) -> Self:
        return cls(np.zeros(features, f32), np.ones(features, f32), np.zeros(features, bool))

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return _scale(rows, self.centre, self.factor)

    def fit(self, rows: np.ndarray, settle: bool) -> None:
        """Fit the unsettled columns. With `settle`, those that vary then keep their scale.

        A late change would shift the inputs of a network that is by then seldom trained.
        """
        for column in np.flatnonzero(~self.settled):
            values = rows[:, column].astype(float)
            self.centre[column], spread = _centre_and_spread(values)
            self.factor[column] = 1 / max(spread, 1e-30)
            self.settled[column] = settle and values.min() < values.max()


def _centre_and_spread(values: np.ndarray) -> tuple[float, float]:
    low, high = values.min(), values.max()
    if low == high:
        return 0.0, abs(low) or 1.0
    if ((values == low) | (values == high)).all():
        return low, high - low
    bottom, median, top = np.quantile(values, [0.1, 0.5, 0.9])
    if bottom < top:
        return median, (top - bottom) / _DECILE_SPAN
    return median, float(np.median(np.abs(values[values != median] - median)))


@kernel
def _scale(rows: np.ndarray, centre: np.ndarray, factor: np.ndarray) -> np.ndarray:
    scaled = np.empty(rows.shape, f32)
    for i in range(len(rows)):
        row, out = rows[i], scaled[i]
        for j in range(len(centre)):
            value = (row[j] - centre[j]) * factor[j]
            size = min(abs(value), f32(1e4))
            size = min(size, f32(_LINEAR_RANGE)) + log(max(size - f32(_LINEAR_RANGE - 1), f32(1)))
            out[j] = size if value >= 0 else -size
    return scaled
