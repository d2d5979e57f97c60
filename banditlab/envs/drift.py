"""A world that changes."""

from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from pydantic import NonNegativeInt

from banditlab.arm_features import ArmFeatures
from banditlab.errors import UsageError
from banditlab.options import Options


class DriftOptions(Options):
    at: NonNegativeInt
    over: NonNegativeInt = 0


class Drift(gymnasium.Wrapper, gymnasium.utils.RecordConstructorArgs):
    """After `at` rounds each arm pays what the next one did; with two arms, they swap.

    With `over`, the change is gradual: for that many rounds, the chance that a round follows the
    new order rises evenly. Rounds are counted across episodes, from the last seeded reset.
    An environment that masks arms is refused.
    """

    def __init__(self, env: gymnasium.Env, at: int, over: int = 0) -> None:
        gymnasium.utils.RecordConstructorArgs.__init__(self, at=at, over=over)
        super().__init__(env)
        self.schedule = DriftOptions.parse({"at": at, "over": over})
        if not isinstance(env.action_space, gymnasium.spaces.Discrete):
            raise UsageError(f"drift needs a Discrete action space, not {env.action_space}")
        if isinstance(env.observation_space, ArmFeatures):
            raise UsageError(
                "drift reorders fixed arms, so it does not apply to arms with features"
            )
        self._first, self._arms = int(env.action_space.start), int(env.action_space.n)
        self._rounds, self._rng = 0, np.random.default_rng()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        if seed is not None:
            self._rounds, self._rng = 0, np.random.default_rng([seed, 1])
        context, info = self.env.reset(seed=seed, options=options)
        if info.get("action_mask") is not None:
            raise UsageError("drift cannot reorder the arms of an environment that masks them")
        return context, info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        if not self.action_space.contains(action):
            raise ValueError(f"action must lie in {self.action_space}, not be {action!r}")
        self._rounds += 1
        share = min(max((self._rounds - self.schedule.at) / (self.schedule.over + 1), 0), 1)
        if has_moved := self._rng.random() < share:
            action = self._first + (action - self._first + 1) % self._arms
        context, reward, terminated, truncated, info = self.env.step(action)
        moves: dict[str, float] = {"rewards": has_moved, "all_outcomes": has_moved}
        moves |= {"expected_rewards": share, "expected_outcomes": share}
        info = info | {
            name: _moved(info[name], x) for name, x in moves.items() if x and name in info
        }
        return context, reward, terminated, truncated, info


def _moved(values: Any, share: float) -> Any:
    if isinstance(values, Mapping):
        return {name: _moved(own, share) for name, own in values.items()}
    values = np.asarray(values, dtype=float)
    return (1 - share) * values + share * np.roll(values, -1)
