"""The inputs of the wide path: the features themselves, and radial units.

The radial units keep an arm unsure wherever it has not been played, which no line can do.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from banditlab.agents.kernels.radial import first_centres, with_radial_units
from banditlab.agents.kernels.vector_math import f32

# A round costs arms × inputs², so these bound that product for each kind of input.
_LINEAR_BUDGET, _RADIAL_BUDGET = 2**20, 2**22
_UNITS = 48  # times √arms, since more arms divide the contexts more finely
_ACTIVE_UNITS = 16


class Block(NamedTuple):
    """Inputs that share a prior variance."""

    size: int
    share: float
    """Its part of the prior variance at the start."""


@dataclass(frozen=True)
class WideConfig:
    features: int
    linear_share: float
    """The features' starting part of the prior variance; 0 leaves them out."""
    radial: bool
    sized_for: int
    """A number of arms."""
    crosses: tuple[int, ...] = ()
    """The sizes of the blocks that end the features. Neither projection nor unit reads them."""

    @cached_property
    def uncrossed(self) -> int:
        return self.features - sum(self.crosses)

    @property
    def directions(self) -> int:
        return min(self.uncrossed, math.isqrt(_LINEAR_BUDGET // self.sized_for))

    @cached_property
    def blocks(self) -> list[Block]:
        """The linear block, the radial one and the crosses. Any may be empty."""
        arms, is_linear, share = self.sized_for, bool(self.linear_share), self.linear_share or 1
        units = min(int(_UNITS * math.sqrt(arms)), math.isqrt(_RADIAL_BUDGET // arms))
        return [
            Block(self.directions * is_linear, share),
            Block(units * self.radial, 0.5),
            *(Block(size * is_linear, share) for size in self.crosses),
        ]

    def build(self) -> "WideInputs":
        projects = self.directions < self.uncrossed and (self.linear_share or self.radial)
        projection = np.eye(self.uncrossed if projects else 0, self.directions, dtype=f32)
        return WideInputs(self, projection, np.zeros((self.directions, self.blocks[1].size), f32))


@dataclass(frozen=True)
class WideInputs:
    config: WideConfig
    projection: np.ndarray
    """Features × directions, where there are too many features; else it has no rows."""
    centres: np.ndarray
    """Directions × radial units."""

    def __call__(self, features: np.ndarray) -> np.ndarray:
        config = self.config
        if config.uncrossed == config.features:
            return self._uncrossed(features)
        units = self._uncrossed(np.ascontiguousarray(features[:, : config.uncrossed]))
        return np.hstack([units, features[:, config.uncrossed :]]) if config.linear_share else units

    def fitted(self, sample: np.ndarray, rng: np.random.Generator) -> Self:
        """Follow the contexts, whatever their rewards."""
        projection, centres = self.projection, self.centres
        sample = sample[:, : self.config.uncrossed]
        if len(projection):
            projection = _principal_directions(sample, projection.shape[1], rng)
            sample = sample @ projection
        if self.config.radial:
            centres = _k_means(sample, centres.shape[1], rng).T.copy()
        return replace(self, projection=projection, centres=centres)

    def _uncrossed(self, features: np.ndarray) -> np.ndarray:
        rows = features @ self.projection if len(self.projection) else features
        kept = self.config.blocks[0].size
        if not self.config.radial:
            return np.ascontiguousarray(rows[:, :kept])
        return with_radial_units(rows, kept, self._distance_layer, _ACTIVE_UNITS)

    @cached_property
    def _distance_layer(self) -> np.ndarray:
        return np.vstack([-2 * self.centres, (self.centres**2).sum(axis=0)])


def _principal_directions(rows: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Roughly, by subspace iteration (Halko, Martinsson and Tropp 2011, arXiv:0909.4061)."""
    directions = rng.standard_normal((rows.shape[1], count), f32)
    for _ in range(2):
        directions = rows.T @ (rows @ directions)
        directions /= np.abs(directions).max() or 1
    return np.ascontiguousarray(np.linalg.qr(directions)[0])


def _k_means(rows: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    centres = first_centres(np.ascontiguousarray(rows), (rows**2).sum(axis=1), rng.random(count))
    for _ in range(2):
        nearest = ((centres**2).sum(axis=1) - 2 * (rows @ centres.T)).argmin(axis=1)
        members = np.eye(count, dtype=f32)[nearest]
        sizes = members.sum(axis=0)[:, None]
        centres = np.where(sizes > 0, members.T @ rows / sizes.clip(1), centres)
    return centres
