"""Gradient-boosted trees for each arm, grown again whenever the arm's rounds have grown enough."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import logit

from banditlab.agents import tuned
from banditlab.agents.kernels.forest import sum_trees
from banditlab.agents.memory import CHUNK_ROWS, History
from banditlab.agents.models.forest import Forest, joined, require_lightgbm
from banditlab.agents.models.members import Lesson, Member, Predictor, played

_SETTINGS = {
    "max_bin": 255,
    "min_data_in_bin": 1,
    "feature_pre_filter": False,
    "force_col_wise": True,
}


class TreesConfig:
    def build(self, features: int, arms: int, rng: np.random.Generator) -> "Trees":
        require_lightgbm()
        return Trees([Forest.constant(features, 0.0)] * arms, np.zeros(arms))

    def size(self, features: int, arms: int) -> int:
        return 0


@dataclass(frozen=True)
class Trees(Member, Predictor):
    forests: list[Forest]
    until_refit: np.ndarray
    """For each arm, in its plays."""

    def update(self, lesson: Lesson, new: History, x: np.ndarray) -> tuple[Self, np.ndarray]:
        moments = played(sum_trees(x, *self._joined), new.arms)
        left = self.until_refit - np.bincount(new.arms, minlength=len(self.forests))
        if left.min() > 0 or len(new) == CHUNK_ROWS:  # more of a long batch is to come
            self.until_refit[:] = left  # no posterior reads it
            return self, moments
        return self._regrown(lesson, left), moments

    def refit(self, lesson: Lesson, restarts: bool) -> Self:
        return self._regrown(lesson, 0 * self.until_refit)

    def predictor(self, share: float) -> Predictor | None:
        return self if share > tuned.LEAST_SHARE else None

    def fill(self, x: np.ndarray, moments: np.ndarray) -> None:
        moments[0] = sum_trees(x, *self._joined)

    @cached_property
    def _joined(self) -> tuple[np.ndarray, ...]:
        return joined(self.forests)

    def _regrown(self, lesson: Lesson, left: np.ndarray) -> Self:
        history, likelihood, forests = lesson.history, lesson.likelihood, self.forests.copy()
        arms, targets = history.arms, likelihood.targets(history.rewards)
        gaps = (tuned.TREE_GROWTH * np.bincount(arms, minlength=len(forests))).clip(6)
        if lesson.is_exclusive and len(forests) == 2:  # each round tells what both arms would pay
            forest = self._forest(
                lesson, np.arange(len(arms)), np.where(arms, 1 - targets, targets)
            )
            mirrored = forest.mapped(-1.0, -2 * likelihood.offset)
            return type(self)([forest, mirrored], gaps)
        for arm in np.flatnonzero(left <= 0):
            rows = np.flatnonzero(arms == arm)
            if lesson.is_exclusive:  # where another arm paid, this one would not have
                others = lesson.rng.permutation(np.flatnonzero((arms != arm) & (targets > 0.5)))
                rows = np.append(rows, others[: 2 * len(rows)])
            forests[arm] = self._forest(lesson, rows, targets[rows] * (arms[rows] == arm))
        return type(self)(forests, np.where(left <= 0, gaps, left))

    def _forest(self, lesson: Lesson, rows: np.ndarray, targets: np.ndarray) -> Forest:
        likelihood, rounds = lesson.likelihood, lesson.history[rows]
        if len(rows) < 10 or targets.min() == targets.max():
            mean = (targets @ rounds.weights + likelihood.link(np.zeros(1))[0]) / (
                rounds.weights.sum() + 1
            )
            return Forest.constant(
                self.forests[0].config,
                mean if likelihood.has_noise else logit(mean) - likelihood.offset,
            )
        settings = (
            _SETTINGS
            | tuned.TREE_SETTINGS
            | {
                "objective": "l2" if likelihood.has_noise else "cross_entropy",
                "min_data_in_leaf": min(max(len(rows) // 50, 2), 10),
                "seed": int(lesson.rng.integers(2**31)),
            }
        )
        forest = Forest.boosted(rounds.contexts, targets, rounds.weights, tuned.TREES, settings)
        return forest.mapped(1.0, -likelihood.offset)
