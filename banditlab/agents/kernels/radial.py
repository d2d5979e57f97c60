"""Radial units: each answers to the rows that lie near its centre."""

import numpy as np

from banditlab.agents.kernels.compiling import kernel
from banditlab.agents.kernels.mlp import add_rows
from banditlab.agents.kernels.vector_math import f32


@kernel
def with_radial_units(rows: np.ndarray, kept: int, centres: np.ndarray, active: int) -> np.ndarray:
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
