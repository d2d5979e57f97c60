"""The rounds of a run, and what each one cost."""

import math
import operator
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from itertools import chain
from typing import Any, SupportsFloat

import numpy as np
import pandas as pd

from banditlab.agents.inputs import Inputs
from banditlab.errors import UsageError
from banditlab.knapsack import best_mix
from banditlab.limits import LARGEST
from banditlab.outcomes import PREFIX, checked_outcomes

COLUMNS = ("step", "action", "reward", "regret", "best_mean", "uniform_mean")
_RESERVED = {*COLUMNS, "env", "agent", "seed", "cumulative_regret"}
_NUMBERS = (float, int, SupportsFloat)  # the protocol comes last, being slow to check
_INTEGERS = (int, np.integer)
PLACE = "action in place "
"""Followed by 2, 3, ...: the further columns of a run that shows several arms."""
CHANGE = "change_noticed"
"""1 in the rounds in which the agent noticed a change. Only a run that has some has the column."""
OUTCOME, BUDGET = PREFIX, "budget:"
"""Each is followed by an outcome's name: its value in the round, and the agent's limit on it."""


def diagnostic_names(columns: Iterable[str]) -> list[str]:
    others = (name for name in columns if not name.startswith((PLACE, OUTCOME, BUDGET)))
    return [name for name in others if name not in (*COLUMNS, CHANGE)]


def named(prefix: str, columns: Iterable[str]) -> dict[str, str]:
    """From each outcome's name to its column with this prefix."""
    return {name.removeprefix(prefix): name for name in columns if name.startswith(prefix)}


class Tally:
    """The rounds so far. Each value is checked as it is added."""

    def __init__(self, action_space: Any, steps: int, budget: dict[str, float]) -> None:
        self.first, self.arms = int(action_space.start), int(action_space.n)
        self.last = self.first + self.arms - 1
        self.rounds = self.rejected = 0
        self.action = np.zeros(steps, np.int64)
        self.reward = np.full(steps, np.nan)
        self.chosen_mean, self.best_mean, self.uniform_mean = np.full((3, steps), np.nan)
        self.diagnostics: dict[str, np.ndarray] = defaultdict(lambda: np.full(steps, np.nan))
        self.budget, self.outcomes = budget, defaultdict[str, np.ndarray](lambda: np.zeros(steps))
        self._all_means: list[np.ndarray] = []
        """Under a budget, for each round: every arm's mean reward, and mean of each outcome."""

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

    def check_ranking(self, step: int, given: Any, k: int, mask: np.ndarray | None) -> list[int]:
        actions = list(given) if np.ndim(given) == 1 else []
        if not len(actions) == len(set(actions)) == k:
            raise UsageError(
                f"in round {step + 1} rank() returned {given!r}, not {k} different arms"
            )
        return [self.check_action(step, action, mask) for action in actions]

    def add_places(
        self, step: int, shown: Sequence[int], info: dict[str, Any], mask: np.ndarray | None
    ) -> list[float]:
        """After `add` for the first arm, make the round's figures sums over all that were shown."""
        arms, paid = np.subtract(shown, self.first), np.asarray(info.get("rewards"), dtype=float)
        is_whole = paid.shape == (self.arms,) and np.isfinite(paid[arms]).all()
        if not (is_whole and paid[arms[0]] == self.reward[step]):
            raise UsageError(
                'to show several arms, info["rewards"] must say what every arm pays, as a '
                "BanditEnv does, and agree with the reward"
            )
        self.reward[step] = paid[arms].sum()
        for place, action in enumerate(shown[1:], 2):
            self.diagnostics[f"{PLACE}{place}"][step] = action
        if info.get("expected_rewards") is not None:
            means = np.asarray(info["expected_rewards"], dtype=float)
            best = np.sort(means if mask is None else means[mask])[-len(arms) :]
            self.chosen_mean[step], self.best_mean[step] = np.sort(means[arms]).sum(), best.sum()
            self.uniform_mean[step] *= len(arms)
        return paid[arms].tolist()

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
        allowed = means if mask is None else means[mask]
        # Summed in order, to give the same bits as `add_block`.
        if not math.isfinite(total := reduce(operator.add, allowed.tolist())):
            raise UsageError(
                f"in round {step + 1} expected_rewards was {means!r}; each arm that may be played "
                "needs a finite mean. To rule an arm out, use action_mask"
            )
        self.chosen_mean[step] = means[action - self.first]
        self.best_mean[step] = allowed[allowed.argmax()]  # several times as quick as max()
        self.uniform_mean[step] = total / len(allowed)

    def add_block(self, arms: np.ndarray, rewards: np.ndarray, means: np.ndarray) -> np.ndarray:
        """`add` for several rounds, given every arm's reward. It returns those of `arms`."""
        rows, steps = np.arange(len(arms)), slice(self.rounds, self.rounds + len(arms))
        paid, totals = rewards[rows, arms], reduce(operator.add, means.T)
        for row in np.flatnonzero(~((np.abs(paid) <= LARGEST) & np.isfinite(totals))):
            self.add(steps.start + int(row), arms[row], paid.item(row), means[row], None)
            Inputs.reward(paid.item(row))  # one of these two names the fault
        self.action[steps], self.reward[steps], self.rounds = arms, paid, steps.stop
        self.chosen_mean[steps], self.best_mean[steps] = means[rows, arms], means.max(axis=1)
        self.uniform_mean[steps] = totals / self.arms
        return paid

    def add_outcomes(
        self, step: int, shown: Sequence[int], info: dict[str, Any], mask: np.ndarray | None
    ) -> list[dict[str, float]]:
        """Return those of each arm that was shown. One that a round lacks is stored as 0."""
        found = [checked_outcomes(info.get("outcomes", {}), 'info["outcomes"]')]
        for action in shown[1:]:
            if "all_outcomes" not in info:
                raise UsageError(
                    'to show several arms, info["all_outcomes"] must give every arm\'s'
                )
            every = info["all_outcomes"].items()
            found.append(checked_outcomes({x: y[action - self.first] for x, y in every}))
        for name, value in chain.from_iterable(own.items() for own in found):
            self.outcomes[name][step] += value
        rewards, means = info.get("expected_rewards"), info.get("expected_outcomes", {})
        if (
            self.budget
            and len(shown) == 1
            and rewards is not None
            and means.keys() >= self.budget.keys()
        ):
            rows = np.array([rewards, *map(means.get, self.budget)], float)
            self._all_means.append(rows if mask is None else np.where(mask, rows, np.nan))
        return found

    def add_diagnostics(self, step: int, diagnostics: Mapping[str, float]) -> None:
        for name, value in diagnostics.items():
            if name in _RESERVED or not isinstance(name, str) or name.startswith((OUTCOME, BUDGET)):
                raise UsageError(f"diagnostics() may not use the name {name!r}; choose another")
            if not isinstance(value, _NUMBERS):
                raise UsageError(f"diagnostics() must give numbers, but {name!r} is {value!r}")
            self.diagnostics[name][step] = value

    def totals(self) -> dict[str, float]:
        reward, best, chosen = (
            x[: self.rounds] for x in (self.reward, self.best_mean, self.chosen_mean)
        )
        regret = np.nan if self.budget else float((best - chosen).sum())
        return {"reward": float(reward.sum()), "regret": regret}

    def judge_by_budget(self) -> None:
        """At the end: the best policy is now the best that keeps the budget over these rounds."""
        if len(self._all_means) < self.rounds:
            self.best_mean[:] = np.nan
            return
        rewards, *outcomes = means = np.stack(self._all_means, axis=1)
        allowed, limits = ~np.isnan(means).any(axis=0), np.array(list(self.budget.values()))
        shares = best_mix(rewards, np.array(outcomes), limits, allowed).shares
        self.best_mean = (shares * np.where(allowed, rewards, 0)).sum(axis=1)

    def frame(self, rounds: int) -> pd.DataFrame:
        steps = np.arange(1, len(self.action) + 1)
        regret = self.best_mean - self.chosen_mean
        values = (steps, self.action, self.reward, regret, self.best_mean, self.uniform_mean)
        columns = dict(zip(COLUMNS, values, strict=True)) | self.diagnostics
        columns |= {OUTCOME + name: values for name, values in self.outcomes.items()}
        columns |= {BUDGET + name: np.full(len(steps), x) for name, x in self.budget.items()}
        return pd.DataFrame(columns)[:rounds]
