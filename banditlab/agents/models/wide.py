"""The inputs of the wide path: the features themselves, and radial units.

The radial units keep an arm unsure wherever it has not been played, which no line can do.
"""

import math
from dataclasses import dataclass

import numpy as np

from banditlab.agents.kernels.radial import with_radial_units
from banditlab.agents.kernels.vector_math import f32
from banditlab.agents.models.evidence import Block

# A round costs arms × inputs², so these bound that product for each kind of input.
_LINEAR_BUDGET, _RADIAL_BUDGET = 2**20, 2**22
_UNITS = 48  # times √arms, since more arms divide the contexts more finely
_ACTIVE_UNITS = 16
_RADIAL_SHARE = 0.5


@dataclass(frozen=True)
class WideConfig:
    linear_share: float
    """The features' starting part of the prior variance; 0 leaves them out."""
    radial: bool
    sized_for: int
    """A number of arms."""
    crosses: tuple[int, ...] = ()
    """The sizes of the blocks that end the features. Neither projection nor unit reads them."""

    def directions(self, features: int) -> int:
        return min(features - sum(self.crosses), math.isqrt(_LINEAR_BUDGET // self.sized_for))

    def blocks(self, features: int) -> list[Block]:
        """The linear block, the radial one and the crosses. Any may be empty."""
        arms, is_linear, share = self.sized_for, bool(self.linear_share), self.linear_share or 1
        units = min(int(_UNITS * math.sqrt(arms)), math.isqrt(_RADIAL_BUDGET // arms))
        return [
            Block(self.directions(features) * is_linear, share),
            Block(units * self.radial, _RADIAL_SHARE),
            *(Block(size * is_linear, share) for size in self.crosses),
        ]


@dataclass
class WideState:
    projection: np.ndarray
    """Features × directions, where there are too many features; else it has no rows."""
    centres: np.ndarray
    """Directions × radial units."""


class WideInputs:
    def __init__(self, config: WideConfig, features: int) -> None:
        self.blocks, directions = config.blocks(features), config.directions(features)
        self._kept, self._units, *crosses = (block.size for block in self.blocks)
        self._plain, self._is_crossed = features - sum(config.crosses), any(crosses)
        projects = directions < self._plain and (self._kept or self._units)
        projection = np.eye(self._plain if projects else 0, directions, dtype=f32)
        self.state = WideState(projection, np.zeros((directions, self._units), f32))

    @property
    def state(self) -> WideState:
        return self._state

    @state.setter
    def state(self, state: WideState) -> None:
        self._state = state
        layer = np.vstack([-2 * state.centres, (state.centres**2).sum(axis=0)])
        self._distance_layer = np.ascontiguousarray(layer)

    def __call__(self, features: np.ndarray) -> np.ndarray:
        if features.shape[1] == self._plain:
            return self._uncrossed(features)
        units = self._uncrossed(np.ascontiguousarray(features[:, : self._plain]))
        return np.hstack([units, features[:, self._plain :]]) if self._is_crossed else units

    def _uncrossed(self, features: np.ndarray) -> np.ndarray:
        rows = features @ self._state.projection if len(self._state.projection) else features
        if not self._units:
            return np.ascontiguousarray(rows[:, : self._kept])
        return with_radial_units(rows, self._kept, self._distance_layer, _ACTIVE_UNITS)

    def fit(self, sample: np.ndarray, rng: np.random.Generator) -> None:
        """Follow the contexts, whatever their rewards."""
        projection, centres = self._state.projection, self._state.centres
        sample = sample[:, : self._plain]
        if len(projection):
            projection = _principal_directions(sample, projection.shape[1], rng)
            sample = sample @ projection
        if self._units:
            centres = _k_means(sample, self._units, rng).T.copy()
        self.state = WideState(projection, centres)


def _principal_directions(rows: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Roughly, by subspace iteration (Halko, Martinsson and Tropp 2011, arXiv:0909.4061)."""
    directions = rng.standard_normal((rows.shape[1], count), f32)
    for _ in range(2):
        directions = rows.T @ (rows @ directions)
        directions /= np.abs(directions).max() or 1
    return np.ascontiguousarray(np.linalg.qr(directions)[0])


def _k_means(rows: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Seeded as by Arthur and Vassilvitskii (2007), but favouring far rows more strongly.

    A rare kind of context needs its own centre, or it is judged by its neighbours and never tried.
    """
    lengths, gaps = (rows**2).sum(axis=1), np.full(len(rows), 1e30)
    centres = np.empty((count, rows.shape[1]), f32)
    for centre, uniform in zip(centres, rng.random(count), strict=True):
        totals = np.square(np.square(gaps)).cumsum()
        centre[:] = rows[totals.searchsorted(uniform * totals[-1])]
        gaps = np.minimum(gaps, lengths - 2 * (rows @ centre) + centre @ centre)
    for _ in range(2):
        nearest = ((centres**2).sum(axis=1) - 2 * (rows @ centres.T)).argmin(axis=1)
        members = np.eye(count, dtype=f32)[nearest]
        sizes = members.sum(axis=0)[:, None]
        centres = np.where(sizes > 0, members.T @ rows / sizes.clip(1), centres)
    return centres
