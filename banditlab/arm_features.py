"""The observation space of a bandit whose arms are known by their features."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_space

from banditlab.errors import UsageError
from banditlab.limits import MOST_ARMS
from banditlab.options import whole_number

_ARRAY_SPACES = spaces.Box, spaces.MultiBinary, spaces.MultiDiscrete, spaces.Discrete


class ArmFeatures(spaces.Dict):
    """An observation is `{"context": x, "arms": a row for each candidate}`.

    The action space is `Discrete(max_arms)`, and an action is a row's number.

    Args:
        context_space: None if there is no context.
        arm_space: That of one row: a Box, MultiBinary, MultiDiscrete or Discrete.
        max_arms: The most candidates in a round. There may be fewer.
    """

    def __init__(
        self, context_space: spaces.Space | None, arm_space: spaces.Space, max_arms: int
    ) -> None:
        if context_space is None:
            context_space = spaces.Box(0, 1, (0,))
        if not isinstance(context_space, spaces.Space):
            raise UsageError(f"context_space must be a space or None, not {context_space!r}")
        if not (isinstance(arm_space, _ARRAY_SPACES) and spaces.flatdim(arm_space)):
            raise UsageError(f"arm_space must be a space of numbers, such as a Box: {arm_space!r}")
        self.context_space, self.arm_space = context_space, arm_space
        self.max_arms = whole_number("max_arms", max_arms, least=1)
        if self.max_arms > MOST_ARMS:
            raise UsageError(f"max_arms may be {MOST_ARMS:,} at most, not {max_arms:,}")
        super().__init__([("context", context_space), ("arms", batch_space(arm_space, max_arms))])

    def contains(self, x: Any) -> bool:
        return (
            isinstance(x, Mapping)
            and x.keys() == self.spaces.keys()
            and x["context"] in self.context_space
            and np.ndim(x["arms"]) > 0
            and 1 <= len(x["arms"]) <= self.max_arms
            and all(row in self.arm_space for row in x["arms"])
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ArmFeatures) and super().__eq__(other)

    def __repr__(self) -> str:
        return f"ArmFeatures({self.context_space}, {self.arm_space}, {self.max_arms})"
