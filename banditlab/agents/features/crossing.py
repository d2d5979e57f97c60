"""Crossing a context with an arm's features, so that a linear model can match the two."""

import math
from dataclasses import dataclass

import numpy as np

from banditlab.agents.kernels.vector_math import f32

_MOST_CROSSES = 400
_MUTED_SHARE = 0.16  # the products' summed squares, over those of the two sides
_SAMPLE_ROWS = 1000


@dataclass(frozen=True)
class Crossing:
    """A pair becomes its two sides, their similarity if they are equally wide, and their products.

    Where there would be too many products, they are of each side's principal directions.
    """

    context: int
    arm: int
    reads_context: bool = True
    is_muted: bool = False
    """Whether the products are made small. At full size, a network overfits them."""

    @property
    def sides(self) -> tuple[int, int]:
        """How many directions of each are crossed."""
        context, even = self.context * self.reads_context, math.isqrt(_MOST_CROSSES)
        arm = min(self.arm, max(even, _MOST_CROSSES // max(context, 1)))
        return min(context, _MOST_CROSSES // arm), arm

    @property
    def blocks(self) -> tuple[int, int]:
        """The sizes of the similarity and of the products."""
        return int(self.context == self.arm and self.reads_context), math.prod(self.sides)

    @property
    def width(self) -> int:
        return self.context * self.reads_context + self.arm + sum(self.blocks)

    def first_directions(self) -> list[np.ndarray]:
        """For each side. One that is crossed as it is has none."""
        rng, directions = np.random.default_rng(0), []  # any start but a few columns will do
        for width, kept in zip((self.context, self.arm), self.sides, strict=True):
            rows = width if width > kept and all(self.sides) else 0
            directions.append(rng.normal(0, max(width, 1) ** -0.5, (rows, kept)).astype(f32))
        return directions

    def __call__(self, pairs: np.ndarray, directions: list[np.ndarray]) -> np.ndarray:
        sides = context, arm = pairs[:, : self.context], pairs[:, self.context :]
        if not all(self.sides):
            return np.ascontiguousarray(arm)
        left, right = (x @ d if len(d) else x for x, d in zip(sides, directions, strict=True))
        if self.is_muted:
            left = left * math.sqrt(_MUTED_SHARE * pairs.shape[1] / self.blocks[1])
        products = np.einsum("ni,nj->nij", left, right).reshape(len(pairs), self.blocks[1])
        similarity = [np.vecdot(context, arm)[:, None] / self.arm**0.5] if self.blocks[0] else []
        return np.concatenate([pairs, *similarity, products], axis=1)

    def followed(self, pairs: np.ndarray, directions: list[np.ndarray]) -> list[np.ndarray]:
        sides = np.split(pairs[:: 1 + len(pairs) // _SAMPLE_ROWS], [self.context], axis=1)
        return [
            _nearer_principal(x, d) if len(d) else d for x, d in zip(sides, directions, strict=True)
        ]


def _nearer_principal(rows: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Subspace iteration from the old directions, so that a network's inputs shift little."""
    for _ in range(2):
        axes, triangle = np.linalg.qr(rows.T @ (rows @ directions) + 1e-3 * directions)
        directions = axes * np.where(triangle.diagonal() < 0, -1, 1)
    sizes = np.sqrt(np.square(rows @ directions).mean(axis=0))
    return np.ascontiguousarray(directions / sizes.clip(1), f32)
