"""A marble run: a problem whose harder contexts need more steps of computation."""

from typing import Any

import numpy as np
from gymnasium import spaces
from pydantic import Field

from banditlab.envs.family import FamilyEnv, FamilyOptions


class MarblesOptions(FamilyOptions):
    lanes: int = Field(3, ge=2, le=60)
    """How many lanes there are, and so arms."""
    levels: int = Field(8, ge=1, le=60)
    """How many switches a marble passes at the most."""


class MarblesEnv(FamilyEnv):
    """In which lane will a marble land? The higher it starts, the more switches it must pass.

    Each level leads every lane to another, in one of two fixed ways that agree on no lane. So the
    answer changes with any one switch below the marble, and with none above it.

    Observation: the marble's height and lane, one-hot; then each level's switch, set by its sign.
    Actions: the lane in which it will land.
    Rewards: 1 for the right lane and 0 otherwise. The round's difficulty is the height.
    """

    options_type = MarblesOptions

    def __init__(self, **options: Any) -> None:
        self.options = chosen = MarblesOptions.parse(options)
        self._places = (chosen.levels + 1) * chosen.lanes
        low = np.repeat([0, -1], [self._places, chosen.levels]).astype(np.float32)
        super().__init__(spaces.Box(low, np.ones_like(low)), chosen.lanes, chosen.problem)

    def draw_problem(self, rng: np.random.Generator) -> None:
        ways = (rng.permutation(self.options.lanes) for _ in range(self.options.levels))
        self._leads_to = np.array([[way, np.roll(way, 1)] for way in ways])

    def sample_context(self, rng: np.random.Generator) -> np.ndarray:
        context = np.zeros(self._places + self.options.levels, np.float32)
        context[rng.integers(self._places)] = 1
        # With only two values, the settings would be few enough to learn by heart.
        sizes = rng.uniform(0.1, 1, self.options.levels)
        context[self._places :] = sizes * (2 * rng.integers(2, size=len(sizes)) - 1)
        return context

    def expected_rewards(self, context: np.ndarray) -> np.ndarray:
        height, lane = self._start(context)
        for level in reversed(range(height)):
            lane = self._leads_to[level, int(context[self._places + level] > 0), lane]
        return np.arange(self.options.lanes) == lane

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        played = self._context
        outcome = super().step(action)
        outcome[-1]["difficulty"] = self._start(played)[0]
        return outcome

    def _start(self, context: np.ndarray) -> tuple[int, int]:
        return divmod(int(context[: self._places].argmax()), self.options.lanes)
