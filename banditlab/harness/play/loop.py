"""One run: an agent against an environment."""

import math
from collections import defaultdict, deque
from collections.abc import Callable, Mapping
from copy import deepcopy
from typing import Any, SupportsFloat

import gymnasium
import numpy as np
import pandas as pd

from banditlab.errors import UsageError
from banditlab.plugins.adapter import Adapter
from banditlab.plugins.contract import PluginAgent

COLUMNS = ("step", "action", "reward", "regret", "best_mean", "uniform_mean")
_RESERVED = {*COLUMNS, "env", "agent", "seed", "cumulative_regret"}
_NUMBERS = (float, int, SupportsFloat)  # the protocol comes last, being slow to check
_INTEGERS = (int, np.integer)
_REPORT_EVERY = 50


def play(
    agent: PluginAgent,
    env: gymnasium.Env,
    steps: int,
    env_seed: int,
    report: Callable[[int, "Tally"], None] = lambda rounds_done, tally: None,
    *,
    delay: int = 0,
    batch: int = 1,
    record: Callable[[int, Any], None] | None = None,
) -> pd.DataFrame:
    """Play `steps` rounds and return a row for each.

    A round's feedback is ready `delay` rounds later, and is handed over every `batch` rounds.
    One that the environment rejects is neither counted nor learned from.
    """
    tally = Tally(env.action_space, steps)
    player = Adapter(agent)
    waiting: deque[tuple[Any, int, Any]] = deque()
    context, info = env.reset(seed=env_seed)
    while (step := tally.rounds) < steps:
        context = _snapshot(context)
        mask = info.get("action_mask")
        if mask is not None:
            mask = tally.check_mask(step, mask)
        action = tally.check_action(step, player.act(context, mask), mask)
        if player.has_diagnostics:
            tally.add_diagnostics(step, player.diagnostics())
        outcome = env.step(action)
        if len(outcome) != 5:
            raise UsageError("step() must return observation, reward, terminated, truncated, info")
        next_context, reward, terminated, truncated, info = outcome
        if info.get("discard_round"):
            tally.rejected += 1
        else:
            tally.add(step, action, reward, info.get("expected_rewards"), mask)
            if "difficulty" in info:
                tally.add_diagnostics(step, {"difficulty": info["difficulty"]})
            if record:
                record(step, context)
            waiting.append((context, action, reward))
            while tally.rounds % batch == 0 and len(waiting) > delay:
                agent.update(*waiting.popleft())
        context = next_context
        if terminated or truncated:
            context, info = env.reset()
        if step % _REPORT_EVERY == 0:
            report(tally.rounds, tally)
    return tally.frame(steps)


def _snapshot(value: Any) -> Any:
    """A copy, since an environment may refill the object that it returned."""
    return value.copy() if isinstance(value, np.ndarray) else deepcopy(value)


class Tally:
    """The rounds so far. Each value is checked as it is added."""

    def __init__(self, action_space: Any, steps: int) -> None:
        self.first, self.arms = int(action_space.start), int(action_space.n)
        self.last = self.first + self.arms - 1
        self.rounds = self.rejected = 0
        self.action = np.zeros(steps, np.int64)
        self.reward = np.full(steps, np.nan)
        self.chosen_mean, self.best_mean, self.uniform_mean = np.full((3, steps), np.nan)
        self.diagnostics: dict[str, np.ndarray] = defaultdict(lambda: np.full(steps, np.nan))

    def check_mask(self, step: int, given: Any) -> np.ndarray:
        mask = np.array(given, dtype=bool)  # a copy, as for the context
        if mask.shape != (self.arms,) or not mask.any():
            raise UsageError(
                f"in round {step + 1} action_mask was {given!r}; it must hold {self.arms} booleans "
                "and allow at least one arm"
            )
        return mask

    def check_action(self, step: int, action: Any, mask: np.ndarray | None) -> int:
        if not isinstance(action, _INTEGERS) or not self.first <= action <= self.last:
            raise UsageError(
                f"in round {step + 1} act() returned {action!r}, "
                f"not an integer from {self.first} to {self.last}"
            )
        if mask is not None and not mask[action - self.first]:
            raise UsageError(f"in round {step + 1} act() returned {action}, a masked arm")
        return int(action)

    def add(self, step: int, action: int, reward: Any, means: Any, mask: np.ndarray | None) -> None:
        if not (isinstance(reward, _NUMBERS) and math.isfinite(reward)):
            raise UsageError(f"in round {step + 1} the reward was {reward!r}, not a finite number")
        self.action[step], self.reward[step], self.rounds = action, reward, step + 1
        if means is None:
            return
        means = np.asarray(means, dtype=float)
        if means.shape != (self.arms,):
            raise UsageError(
                f"expected_rewards must hold {self.arms} values, one for each arm, not {means!r}"
            )
        self.chosen_mean[step] = means[action - self.first]
        allowed = means if mask is None else means[mask]
        self.best_mean[step] = allowed[allowed.argmax()]  # several times as quick as max()
        self.uniform_mean[step] = sum(allowed.tolist()) / len(allowed)

    def add_diagnostics(self, step: int, diagnostics: Mapping[str, float]) -> None:
        for name, value in diagnostics.items():
            if name in _RESERVED or not isinstance(name, str):
                raise UsageError(f"diagnostics() may not use the name {name!r}; choose another")
            if not isinstance(value, _NUMBERS):
                raise UsageError(f"diagnostics() must give numbers, but {name!r} is {value!r}")
            self.diagnostics[name][step] = value

    def frame(self, rounds: int) -> pd.DataFrame:
        steps = np.arange(1, len(self.action) + 1)
        regret = self.best_mean - self.chosen_mean
        values = (steps, self.action, self.reward, regret, self.best_mean, self.uniform_mean)
        columns = dict(zip(COLUMNS, values, strict=True)) | self.diagnostics
        return pd.DataFrame(columns)[:rounds]
