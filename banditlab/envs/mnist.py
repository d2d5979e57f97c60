"""MNIST's digits as a bandit."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from banditlab.data.datasets.mnist import load_mnist
from banditlab.envs.rows import OrderOptions, RowsEnv

_SHAPE = (1, 28, 28)


class MnistEnv(RowsEnv):
    """Name the digit in each of MNIST's 60,000 training images.

    Observation: 1 × 28 × 28 pixels, from 0 for the background to 1.
    Actions: the digits.
    Rewards: 1 for the right digit and 0 otherwise.
    """

    options_type = OrderOptions

    def __init__(self, **options: Any) -> None:
        self.options = OrderOptions.parse(options)
        images, digits = _training_set()
        super().__init__(images, np.eye(10), digits, self.options.order)


@dataclass(frozen=True)
class _Images:
    """Kept as bytes, which take a quarter of the memory, until one is asked for."""

    pixels: np.ndarray

    def __len__(self) -> int:
        return len(self.pixels)

    def __getitem__(self, row: int) -> np.ndarray:
        return self.pixels[row].reshape(_SHAPE) / np.float32(255)

    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        return np.zeros(_SHAPE, np.float32), np.ones(_SHAPE, np.float32)

    def arrays(self) -> Iterator[np.ndarray]:
        yield self.pixels


@cache  # each run of an experiment builds the environment again
def _training_set() -> tuple[_Images, np.ndarray]:
    pixels, digits = load_mnist("train")
    return _Images(pixels), digits
