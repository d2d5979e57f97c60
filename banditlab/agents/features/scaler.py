"""Bringing raw features to a common scale."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from banditlab.agents import tuned
from banditlab.agents.features.crossing import Crossing
from banditlab.agents.kernels.compiling import kernel
from banditlab.agents.kernels.vector_math import f32, log
from banditlab.agents.memory import History

_LINEAR_RANGE = 1.5
_DECILE_SPAN = 2.563  # from the 10th to the 90th percentile of a standard normal


@dataclass(frozen=True)
class ScalerConfig:
    is_image: bool = False
    """Pixels share one scale."""
    crossing: Crossing | None = None
    """For rows that are pairs of a context and an arm's features."""
    is_off: bool = False
    """For a user's model that reads features in their own units."""

    def width(self, features: int) -> int:
        """Of a scaled row."""
        return self.crossing.width if self.crossing and not self.is_off else features

    def build(self, features: int) -> "Scaler":
        directions = self.crossing.first_directions() if self.crossing else []
        centre, factor = np.zeros(features, f32), np.ones(features, f32)
        return Scaler(self, centre, factor, np.zeros(features, bool), directions)


@dataclass(frozen=True)
class Scaler:
    """Two-valued columns become 0 and 1; others are centred and scaled by their quantiles.

    Beyond 1.5 units a value grows only as its logarithm, so that no outlier can swamp a model.
    The two sides of a pair are then crossed.
    """

    config: ScalerConfig
    centre: np.ndarray
    factor: np.ndarray
    settled: np.ndarray
    directions: list[np.ndarray]

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        if self.config.is_off:
            return rows
        scaled, crossing = _scale(rows, self.centre, self.factor), self.config.crossing
        return crossing(scaled, self.directions) if crossing else scaled

    def for_history(self, history: History, settle: bool) -> Self:
        if self.config.is_off:
            return self
        return self.fitted(
            history[:: 1 + len(history) // (2 * tuned.SETTLED_AFTER)].contexts, settle
        )

    def fitted(self, rows: np.ndarray, settle: bool = False) -> Self:
        """With `settle`, a column that varies is fitted once more, and then keeps its scale.

        A late change would shift the inputs of a network that is by then seldom trained.
        """
        centre, factor, settled = self.centre.copy(), self.factor.copy(), self.settled & settle
        if settled.all():
            return self
        free = ~settled
        values = rows[:256].reshape(1, -1) if self.config.is_image else rows.T[free]
        centre[free], spread, varies = self._location_and_scale(values.astype(float))
        factor[free], settled[free] = 1 / spread.clip(1e-30), settle & varies
        directions = self.directions
        if self.config.crossing and free.all():
            directions = self.config.crossing.followed(_scale(rows, centre, factor), directions)
        return replace(self, centre=centre, factor=factor, settled=settled, directions=directions)

    def converted(self, feature: int, factor: float, shift: float) -> Self:
        """One that does the same for a feature that now comes as `factor` × its value + `shift`."""
        centre, own = self.centre.copy(), self.factor.copy()
        centre[feature], own[feature] = factor * centre[feature] + shift, own[feature] / factor
        return replace(self, centre=centre, factor=own)

    def _location_and_scale(self, values: np.ndarray) -> tuple[np.ndarray, ...]:
        low, high = values.min(axis=1), values.max(axis=1)
        centre, spread = low.copy(), np.where(low < high, high - low, 1.0)
        is_graded = ((values > low[:, None]) & (values < high[:, None])).any(axis=1)
        bottom, centre[is_graded], top = np.quantile(values[is_graded], [0.1, 0.5, 0.9], axis=1)
        spread[is_graded] = (top - bottom) / _DECILE_SPAN
        for sparse in np.flatnonzero(spread == 0):
            gaps = np.abs(values[sparse] - centre[sparse])
            spread[sparse] = np.median(gaps[gaps > 0])
        return centre, spread, low < high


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
