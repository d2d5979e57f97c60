"""Parity as a bandit: problems on which extra computation pays."""

from typing import Any, Self

import numpy as np
from gymnasium import spaces
from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from banditlab.envs.base import BanditEnv
from banditlab.limits import MOST_FEATURES
from banditlab.options import Options


def draw_parity(
    rows: int, elements: int, fewest: int, most: int, rng: np.random.Generator
) -> np.ndarray:
    """Rows of zeros, each with from `fewest` to `most` elements set to 1 or -1 at random."""
    counts, order, signs = rng.random((rows, 1)), *rng.random((2, rows, elements))
    is_set = order.argsort(axis=1) < fewest + (counts * (most - fewest + 1)).astype(int)
    return np.where(is_set, np.where(signs < 0.5, 1, -1), 0).astype(np.float32)


def draw_sequences(lengths: np.ndarray, width: int, rng: np.random.Generator) -> np.ndarray:
    """Rows of so many elements that are 1 or -1 at random, followed by zeros."""
    signs = np.where(rng.random((len(lengths), width)) < 0.5, 1, -1)
    return (signs * (np.arange(width) < lengths[:, None])).astype(np.float32)


def is_odd(vectors: np.ndarray) -> np.ndarray:
    return (vectors > 0).sum(axis=-1) % 2


class ParityOptions(Options):
    elements: int = Field(8, ge=1, le=MOST_FEATURES)
    """The length of a context."""
    fewest: PositiveInt = 1
    """The fewest elements that are not zero."""
    most: PositiveInt | None = None
    """The most elements that are not zero; by default all."""

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if not self.fewest <= (self.most or self.elements) <= self.elements:
            raise ValueError("fewest, most and elements must be in rising order")
        return self


class _OddOrEven(BanditEnv):
    def expected_rewards(self, context: np.ndarray) -> list[int]:
        return [0, 1] if is_odd(context) else [1, 0]

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        played = self._context
        outcome = super().step(action)
        outcome[-1]["difficulty"] = int(np.count_nonzero(played))
        return outcome


class ParityEnv(_OddOrEven):
    """Is the number of ones odd? The more elements are set, the harder it is (Graves 2016).

    Observation: zeros, with a random number of elements, the round's difficulty, set to 1 or -1.
    Actions: 0 says that the count of +1 is even, and 1 that it is odd.
    Rewards: 1 for the right answer and 0 otherwise.
    """

    options_type = ParityOptions

    def __init__(self, **options: Any) -> None:
        self.options = ParityOptions.parse(options)
        super().__init__(spaces.Box(-1, 1, (self.options.elements,)), arms=2)

    def sample_context(self, rng: np.random.Generator) -> np.ndarray:
        elements, fewest = self.options.elements, self.options.fewest
        return draw_parity(1, elements, fewest, self.options.most or elements, rng)[0]


class ChainOptions(Options):
    longest: int = Field(16, ge=2, le=MOST_FEATURES)
    """The most elements in a chain, in the end."""
    rises_over: NonNegativeInt = 2000
    """The rounds over which that rises from 2."""


class ChainEnv(_OddOrEven):
    """Is the number of ones in a chain odd? Most chains are short, and the longest keep growing.

    A step that reads only neighbours needs as many steps as the chain has elements.

    Observation: a chain of 1 and -1, and then zeros. Its length, the round's difficulty, is
    uniform on a logarithmic scale.
    Actions: 0 says that the count of +1 is even, and 1 that it is odd.
    Rewards: 1 for the right answer and 0 otherwise.
    """

    options_type = ChainOptions

    def __init__(self, **options: Any) -> None:
        self.options, self.round = ChainOptions.parse(options), 0
        super().__init__(spaces.Box(-1, 1, (self.options.longest,)), arms=2)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        self.round = self.round if seed is None else 0
        return super().reset(seed=seed)

    def sample_context(self, rng: np.random.Generator) -> np.ndarray:
        self.round, width = self.round + 1, self.options.longest
        longest = 2 + int((width - 2) * self.round / max(self.round, self.options.rises_over))
        return draw_sequences(((longest + 1) ** rng.random(1)).astype(int), width, rng)[0]
