"""A contextual bandit as one endless Gymnasium episode."""

from abc import ABC, abstractmethod
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from banditlab.arm_features import ArmFeatures
from banditlab.errors import UsageError


def require_action(action: Any, arms: int) -> None:
    if getattr(action, "ndim", 0) or action not in range(arms):
        raise UsageError(f"action must be an integer from 0 to {arms - 1}, not {action!r}")


class BanditEnv(gymnasium.Env, ABC):
    """Subclass this with `sample_context` and `expected_rewards`; add noise in `sample_rewards`.

    No hook is told the action, so for one seed every agent meets the same luck. With
    `ArmFeatures`, a context may have fewer candidates than arms: the last is then repeated, and
    the copies are masked.
    """

    def __init__(self, observation_space: spaces.Space, arms: int) -> None:
        self.observation_space = observation_space
        self.action_space = spaces.Discrete(arms)
        self._arms, self._offered = range(arms), arms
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
        return self._next_round({})

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if self._context is None:
            raise gymnasium.error.ResetNeeded("call reset() before step()")
        require_action(action, len(self._arms))
        expected, rewards = self._payoffs(self.np_random)
        if padding := len(self._arms) - self._offered:
            expected, rewards = np.pad([expected, rewards], [(0, 0), (0, padding)], "edge")
        context, info = self._next_round({"expected_rewards": expected, "rewards": rewards})
        return context, rewards.item(int(action)), False, False, info

    def _payoffs(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        expected = np.array(self.expected_rewards(self._context), float)
        if expected.shape != (self._offered,):
            raise UsageError(
                f"expected_rewards must give {self._offered} values, not shape {expected.shape}"
            )
        rewards = np.array(self.sample_rewards(expected, rng), float)
        if rewards.shape != expected.shape:
            raise UsageError(
                f"sample_rewards(expected, rng) must give {len(expected)} values, one for each "
                f"arm, not {rewards}"
            )
        return expected, rewards

    def _next_round(self, info: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        self._context = context = self.sample_context(self.np_random)
        self._offered = most = len(self._arms)
        if type(context) is np.ndarray or not isinstance(self.observation_space, ArmFeatures):
            return context, info
        self._offered = len(context["arms"])
        if not 1 <= self._offered <= most:
            raise UsageError(f"sample_context gave {self._offered} candidates, not 1 to {most}")
        # As `Discrete.sample` takes it, and in every round, or a vector would fill it with zeros.
        info["action_mask"] = (np.arange(most) < self._offered).astype(np.int8)
        arms = np.asarray(context["arms"])[np.arange(most).clip(max=self._offered - 1)]
        shared = context.get("context")
        return {
            "context": np.zeros(0, np.float32) if shared is None else shared,
            "arms": arms,
        }, info


def plays_ahead(env: gymnasium.Env) -> bool:
    """Whether `rounds_ahead` applies: nothing comes between the hooks and the agent."""
    while type(env) is gymnasium.wrappers.OrderEnforcing:
        env = env.env
    is_plain = getattr(env.step, "__func__", None) is BanditEnv.step
    return is_plain and isinstance(env.observation_space, spaces.Box)


def rounds_ahead(env: Any, count: int) -> tuple[list[Any], np.ndarray, np.ndarray]:
    """Step through `count` rounds without their actions, which no hook is told.

    Return their contexts and the one that follows, and the rounds × arms means and rewards.
    """
    contexts, payoffs, rng = [np.array(env._context)], [], env.np_random
    for _ in range(count):
        payoffs += env._payoffs(rng)
        env._context = env.sample_context(rng)
        contexts.append(np.array(env._context))
    both = np.concatenate(payoffs).reshape(count, 2, -1)
    return contexts, both[:, 0], both[:, 1]
