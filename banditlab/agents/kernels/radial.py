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


@kernel
def first_centres(rows: np.ndarray, lengths: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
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
