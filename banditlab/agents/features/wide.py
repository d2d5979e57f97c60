"""The inputs of the wide path: the features themselves, and radial units.

The radial units keep an arm unsure wherever it has not been played, which no line can do.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from banditlab.agents import tuned
from banditlab.agents.kernels.compiling import kernel
from banditlab.agents.kernels.mlp import add_rows
from banditlab.agents.kernels.vector_math import f32

# A round costs arms × inputs², so these bound that product for each kind of input.
_LINEAR_BUDGET, _RADIAL_BUDGET = 2**20, 2**22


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
        units = min(int(tuned.RADIAL_UNITS * math.sqrt(arms)), math.isqrt(_RADIAL_BUDGET // arms))
        return [
            Block(self.directions * is_linear, share),
            Block(units * self.radial, tuned.RADIAL_SHARE),
            *(Block(size * is_linear, share) for size in self.crosses),
        ]

    @cached_property
    def radial_columns(self) -> slice:
        return slice(self.blocks[0].size, self.blocks[0].size + self.blocks[1].size)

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
        rows = features
        if len(self.projection) and len(rows) > tuned.LONGEST_WAIT:
            rows = rows @ self.projection
        elif len(self.projection):
            rows = _projected(rows, self._projection_layer)
        kept = self.config.blocks[0].size
        if not self.config.radial:
            return np.ascontiguousarray(rows[:, :kept])
        return _with_radial_units(rows, kept, self._distance_layer, tuned.ACTIVE_UNITS)

    @cached_property
    def _projection_layer(self) -> np.ndarray:
        return np.pad(self.projection, [(0, 1), (0, 0)])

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
    centres = _first_centres(np.ascontiguousarray(rows), (rows**2).sum(axis=1), rng.random(count))
    for _ in range(2):
        nearest = ((centres**2).sum(axis=1) - 2 * (rows @ centres.T)).argmin(axis=1)
        members = np.eye(count, dtype=f32)[nearest]
        sizes = members.sum(axis=0)[:, None]
        centres = np.where(sizes > 0, members.T @ rows / sizes.clip(1), centres)
    return centres


@kernel
def _with_radial_units(rows: np.ndarray, kept: int, centres: np.ndarray, active: int) -> np.ndarray:
    """The first `kept` columns of `rows`, then the units.

    `centres` is a layer whose outputs are the squared distances, less the row's squared length.
    The `active` nearest answer, by how much nearer they are than the next. So no length scale is
    needed, and a row far from every centre still has units of length 1.
    """
    count = centres.shape[1]
    units, distances = np.empty((len(rows), kept + count), f32), np.empty(count, f32)
    for at in range(len(rows)):
        for j in range(kept):
            units[at, j] = rows[at, j]
        add_rows(centres, rows[at], distances)
        nearest, edge, too_far = f32(np.inf), f32(-np.inf), f32(np.inf)
        for distance in distances:
            nearest = min(nearest, distance)
            if edge < distance < too_far:
                nearer = np.int32(0)  # counting has no branches, so it beats sorting
                for j in range(count):
                    nearer = np.int32(nearer + np.int32(distances[j] < distance))
                edge, too_far = (distance, too_far) if nearer <= active else (edge, distance)
        scale, length = f32(1) / max(edge - nearest, f32(1e-20)), f32(0)
        for j in range(count):
            distances[j] = (max(edge - distances[j], f32(0)) * scale) ** 2
            length += distances[j] ** 2
        scale = f32(1) / np.sqrt(max(length, f32(1)))
        for j in range(count):
            units[at, np.uint64(kept + j)] = scale * distances[j]
    return units


@kernel
def _first_centres(rows: np.ndarray, lengths: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
    """Seeds for k-means, as by Arthur and Vassilvitskii (2007), but favouring far rows more.

    A rare kind of context needs its own centre, or it is judged by its neighbours and never tried.
    `lengths` are the rows' squared ones.
    """
    centres = np.empty((len(uniforms), rows.shape[1]), f32)
    gaps, totals = np.empty(len(rows)), np.empty(len(rows))
    for at in range(len(rows)):
        gaps[at], totals[at] = 1e30, at + 1
    for unit in range(len(uniforms)):
        centre, chosen, total = centres[unit], 0, 0.0
        while totals[chosen] < uniforms[unit] * totals[-1]:
            chosen += 1
        for j in range(len(centre)):
            centre[j] = rows[chosen, j]
        distances, own = rows @ centre, centre @ centre
        for at in range(len(rows)):  # a loop of its own fixes the order of the sum
            distances[at] = lengths[at] - f32(2) * distances[at]
        for at in range(len(rows)):
            gaps[at] = min(gaps[at], distances[at] + own)
            if gaps[at] < 1e-5 * lengths[at]:  # or rounding would place any spare centres
                gaps[at] = 0.0
            total += gaps[at] ** 4
            totals[at] = total
    return centres


@kernel
def _projected(rows: np.ndarray, projection: np.ndarray) -> np.ndarray:
    """As `rows @ projection[:-1]`, but a row's result does not depend on the other rows."""
    found = np.empty((len(rows), projection.shape[1]), f32)
    for at in range(len(rows)):
        add_rows(projection, rows[at], found[at])
    return found
