"""Bringing raw features to a common scale."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from banditlab.agents.kernels.vector_math import f32, kernel, log
from banditlab.agents.learning.crossing import Crossing

SETTLED_AFTER = 4096
_COLUMNS, _IMAGES = 128, 256  # fitted at a time, to bound the scratch memory
_LINEAR_RANGE = 1.5
_DECILE_SPAN = 2.563  # from the 10th to the 90th percentile of a standard normal


@dataclass(frozen=True)
class ScalerConfig:
    centres_constants: bool = True
    """So that what a constant column does later shows, wherever it began. Else it becomes ±1."""
    is_image: bool = False
    """Pixels share one scale."""
    crossing: Crossing | None = None
    """For rows that are pairs of a context and an arm's features."""

    def width(self, features: int) -> int:
        """Of a scaled row."""
        return self.crossing.width if self.crossing else features

    def build(self, features: int) -> "FeatureScaler":
        plain = FeatureScaler.identity(features)
        if not self.crossing:
            return plain
        return PairScaler(
            **vars(plain), directions=self.crossing.first_directions(), crossing=self.crossing
        )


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

    def fit(self, rows: np.ndarray, settle: bool, config: ScalerConfig) -> None:
        """Fit the unsettled columns. With `settle`, those that vary then keep their scale.

        A late change would shift the inputs of a network that is by then seldom trained.
        """
        unsettled = np.flatnonzero(~self.settled)
        if config.is_image and len(unsettled):
            self._fit(unsettled, rows[:_IMAGES].reshape(1, -1), settle, config)
            return
        for start in range(0, len(unsettled), _COLUMNS):
            columns = unsettled[start : start + _COLUMNS]
            self._fit(columns, rows[:, columns].T, settle, config)

    def _fit(
        self, columns: np.ndarray, values: np.ndarray, settle: bool, config: ScalerConfig
    ) -> None:
        values = values.astype(float)
        low, high = values.min(axis=1), values.max(axis=1)
        centre, spread = low.copy(), np.where(low < high, high - low, 1.0)
        if not config.centres_constants:
            is_constant = (low == high) & (low != 0)
            centre[is_constant], spread[is_constant] = 0, np.abs(low[is_constant])
        is_graded = ((values > low[:, None]) & (values < high[:, None])).any(axis=1)
        bottom, centre[is_graded], top = np.quantile(values[is_graded], [0.1, 0.5, 0.9], axis=1)
        spread[is_graded] = (top - bottom) / _DECILE_SPAN
        for sparse in np.flatnonzero(spread == 0):
            gaps = np.abs(values[sparse] - centre[sparse])
            spread[sparse] = np.median(gaps[gaps > 0])
        self.centre[columns], self.factor[columns] = centre, 1 / spread.clip(1e-30)
        self.settled[columns] = settle & (low < high)


@dataclass
class PairScaler(FeatureScaler):
    """It scales both sides, and then crosses them."""

    directions: list[np.ndarray]
    crossing: Crossing

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return self.crossing(super().__call__(rows), self.directions)

    def fit(self, rows: np.ndarray, settle: bool, config: ScalerConfig) -> None:
        is_moving = not self.settled.any()
        super().fit(rows, settle, config)
        if is_moving:
            self.directions = self.crossing.followed(super().__call__(rows), self.directions)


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
