"""A family of problems, of which each seed draws one."""

from abc import abstractmethod
from typing import Annotated, Any

import numpy as np
from gymnasium import spaces
from pydantic import Field, NonNegativeInt

from banditlab.envs.base import BanditEnv
from banditlab.limits import MOST_ARMS, MOST_FEATURES
from banditlab.options import Options

Features = Annotated[int, Field(ge=1, le=MOST_FEATURES, description="The length of a context.")]
Arms = Annotated[int, Field(ge=2, le=MOST_ARMS, description="How many arms there are.")]


def gaussian_space(features: int) -> spaces.Box:
    """Gymnasium wants finite bounds, and a variance near 1 never reaches these."""
    return spaces.Box(-20, 20, (features,))


class FamilyOptions(Options):
    problem: NonNegativeInt | None = None
    """Play this one problem of the family in every run. By default each seed draws its own."""


class FamilyEnv(BanditEnv):
    """`reset(seed=N)` draws problem N, unless the options pin one. Until then it is problem 0."""

    def __init__(self, observation_space: spaces.Space, arms: int, problem: int | None) -> None:
        super().__init__(observation_space, arms)
        self._is_pinned = problem is not None
        self._become(problem or 0)

    @abstractmethod
    def draw_problem(self, rng: np.random.Generator) -> None:
        """Set whatever differs within the family."""

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        if seed is not None and not self._is_pinned:
            self._become(seed)
        return super().reset(seed=seed)

    def _become(self, problem: int) -> None:
        self.draw_problem(np.random.default_rng([problem, 2]))  # not the rounds' stream, or Drift's
