"""A contextual bandit as one endless Gymnasium episode."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Mapping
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

    `allowed_arms` can mask arms, and `expected_outcomes` can name results beside the reward.

    No hook is told the action, so for one seed every agent meets the same luck. With
    `ArmFeatures`, a context may have fewer candidates than arms: the last is then repeated, and
    the copies are masked.
    """

    def __init__(self, observation_space: spaces.Space, arms: int) -> None:
        self.observation_space = observation_space
        self.action_space = spaces.Discrete(arms)
        self._arms, self._offered = range(arms), arms
        self._context: Any = None
        self._reads_context = "context" in inspect.signature(self.sample_rewards).parameters

    @abstractmethod
    def sample_context(self, rng: np.random.Generator) -> Any:
        """The next round's context: a new object, in the observation space."""

    @abstractmethod
    def expected_rewards(self, context: Any) -> ArrayLike:
        """Each arm's mean reward in `context`, the one last sampled."""

    def sample_rewards(self, expected: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """What each arm would pay this round. By default, its mean.

        Give yours a third parameter, called `context`, to be told that too.
        """
        return expected

    def allowed_arms(self, context: Any) -> ArrayLike | None:
        """For each arm, whether it may be played in `context`. By default, all may."""
        return None

    def expected_outcomes(self, context: Any) -> Mapping[str, ArrayLike]:
        """Each arm's mean of some other results, by name, such as `{"cost": [0, 2]}`."""
        return {}

    def sample_outcomes(
        self, expected: dict[str, np.ndarray], rng: np.random.Generator
    ) -> Mapping[str, ArrayLike]:
        """What each arm's would be this round. By default, their means."""
        return expected

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        info: dict[str, Any] = {}
        return self._next_round(info), info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if self._context is None:
            raise gymnasium.error.ResetNeeded("call reset() before step()")
        require_action(action, len(self._arms))
        expected, rewards = self._payoffs(self.np_random)
        info: dict[str, Any] = {
            "expected_rewards": self._padded(expected),
            "rewards": self._padded(rewards),
        }
        if means := self._by_name("expected_outcomes", self.expected_outcomes(self._context)):
            drawn = self._by_name("sample_outcomes", self.sample_outcomes(means, self.np_random))
            info["expected_outcomes"] = {name: self._padded(x) for name, x in means.items()}
            info["all_outcomes"] = {name: self._padded(x) for name, x in drawn.items()}
            info["outcomes"] = {x: y.item(int(action)) for x, y in info["all_outcomes"].items()}
        reward = info["rewards"].item(int(action))
        return self._next_round(info), reward, False, False, info

    @property
    def has_masks_or_outcomes(self) -> bool:
        hooks = "allowed_arms", "expected_outcomes"
        return any(getattr(type(self), hook) is not getattr(BanditEnv, hook) for hook in hooks)

    def _padded(self, values: np.ndarray) -> np.ndarray:
        padding = len(self._arms) - self._offered
        return np.pad(values, (0, padding), "edge") if padding else values

    def _by_name(self, hook: str, given: Mapping[str, ArrayLike]) -> dict[str, np.ndarray]:
        if not isinstance(given, Mapping) or any(
            np.shape(x) != (self._offered,) for x in given.values()
        ):
            raise UsageError(f"{hook} must give each name {self._offered} values, not {given!r}")
        return {name: np.array(values, float) for name, values in given.items()}

    def _payoffs(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        expected = np.array(self.expected_rewards(self._context), float)
        if expected.shape != (self._offered,):
            raise UsageError(
                f"expected_rewards must give {self._offered} values, not shape {expected.shape}"
            )
        told = {"context": self._context} if self._reads_context else {}
        rewards = np.array(self.sample_rewards(expected, rng, **told), float)
        if rewards.shape != expected.shape:
            raise UsageError(
                f"sample_rewards(expected, rng) must give {len(expected)} values, one for each "
                f"arm, not {rewards}"
            )
        return expected, rewards

    def _next_round(self, info: dict[str, Any]) -> Any:
        """Return its context, and put any mask in `info`."""
        self._context = context = self.sample_context(self.np_random)
        self._offered = most = len(self._arms)
        has_candidates = type(context) is not np.ndarray and isinstance(
            self.observation_space, ArmFeatures
        )
        if has_candidates:
            self._offered = len(context["arms"])
            if not 1 <= self._offered <= most:
                raise UsageError(f"sample_context gave {self._offered} candidates, not 1 to {most}")
        if (allowed := self.allowed_arms(context)) is not None and np.shape(allowed) != (
            self._offered,
        ):
            raise UsageError(f"allowed_arms must give {self._offered} booleans, not {allowed!r}")
        if has_candidates or allowed is not None:
            # As `Discrete.sample` takes it, and in every round, or a vector would fill in zeros.
            info["action_mask"] = np.zeros(most, np.int8)
            info["action_mask"][: self._offered] = (
                True if allowed is None else np.array(allowed, bool)
            )
        if not has_candidates:
            return context
        arms = np.asarray(context["arms"])[np.arange(most).clip(max=self._offered - 1)]
        shared = context.get("context")
        return {"context": np.zeros(0, np.float32) if shared is None else shared, "arms": arms}


def plays_ahead(env: gymnasium.Env) -> bool:
    """Whether `rounds_ahead` applies: nothing comes between the hooks and the agent."""
    while type(env) is gymnasium.wrappers.OrderEnforcing:
        env = env.env
    is_plain = getattr(env.step, "__func__", None) is BanditEnv.step
    if not (
        is_plain and isinstance(env, BanditEnv) and isinstance(env.observation_space, spaces.Box)
    ):
        return False
    return not env.has_masks_or_outcomes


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
