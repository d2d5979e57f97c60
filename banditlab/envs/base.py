"""A contextual bandit as one endless Gymnasium episode."""

from abc import ABC, abstractmethod
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from banditlab.errors import UsageError


def require_action(action: Any, arms: int) -> None:
    if getattr(action, "ndim", 0) or action not in range(arms):
        raise UsageError(f"action must be an integer from 0 to {arms - 1}, not {action!r}")


class BanditEnv(gymnasium.Env, ABC):
    """Subclass this with `sample_context` and `expected_rewards`; add noise in `sample_rewards`.

    No hook is told the action, so for one seed every agent meets the same luck.
    """

    def __init__(self, observation_space: spaces.Space, arms: int) -> None:
        self.observation_space = observation_space
        self.action_space = spaces.Discrete(arms)
        self._arms = range(arms)
        self._context: Any = None

    @abstractmethod
    def sample_context(self, rng: np.random.Generator) -> Any:
        """The next round's context: a new object, in the observation space."""

    @abstractmethod
    def expected_rewards(self, context: Any) -> ArrayLike:
        """Each arm's mean reward in `context`, the one last sampled."""

    def sample_rewards(self, expected: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """What each arm would pay this round. By default, its mean."""
        return expected

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._context = self.sample_context(self.np_random)
        return self._context, {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if self._context is None:
            raise gymnasium.error.ResetNeeded("call reset() before step()")
        require_action(action, len(self._arms))
        expected = np.array(self.expected_rewards(self._context), dtype=float)
        if expected.shape != (len(self._arms),):
            raise UsageError(
                f"expected_rewards must give {len(self._arms)} values, not shape {expected.shape}"
            )
        rng = self.np_random
        rewards = np.asarray(self.sample_rewards(expected, rng))
        if rewards.shape != expected.shape:
            raise UsageError(
                f"sample_rewards(expected, rng) must give {len(expected)} values, one for each "
                f"arm, not {rewards}"
            )
        reward = float(rewards[int(action)])
        self._context = self.sample_context(rng)
        return self._context, reward, False, False, {"expected_rewards": expected}
