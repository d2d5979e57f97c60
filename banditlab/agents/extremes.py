"""Rewards that lie far beyond all the others. Once may be a glitch, and twice is real.

A model that saw them as they are would lose its grasp of the ordinary rewards, so it sees them
clipped. What was clipped off is left out while it is the only one of its kind on that arm. From the
second on, it is added back to the arm's value, as an average over the arm's plays.

That is right while they come at random. Once the contexts are seen to foretell them, the model must
learn them. Losses are then scaled down for their arm alone. Prizes simply become ordinary, so that
what one arm has found makes the others less certain.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from banditlab.agents import tuned
from banditlab.agents.memory import History
from banditlab.agents.models.model import Posterior
from banditlab.agents.state import GROWING


def ordinary_range(rewards: np.ndarray) -> tuple[float, float]:
    """All the rewards up to the first wide gap in their distances from the median."""
    if len(rewards) >= tuned.FEWEST_FOR_EXTREMES:
        distances = np.abs(rewards - np.partition(rewards, len(rewards) // 2)[len(rewards) // 2])
        apart = np.sort(distances[distances > 0])
        rare = max(int(tuned.EXTREME_SHARE * len(rewards)), 2)
        farthest = apart[max(len(apart) - 1 - rare, (len(apart) - 1) // 4) :]
        if len(gaps := np.flatnonzero(farthest[1:] > tuned.EXTREME_RATIO * farthest[:-1])):
            rewards = rewards[distances <= farthest[gaps[0]]]
    return float(rewards.min()), float(rewards.max())


@dataclass(frozen=True)
class Extremes:
    """How a window's rewards were sorted out. The arrays have a column for each arm."""

    limits: np.ndarray
    """The lowest and the highest reward that the model sees."""
    stretch: np.ndarray
    """It sees distances from `low` divided by this."""
    excess: np.ndarray
    """The sums of what was clipped off and counts, and of its squares."""
    held: np.ndarray = field(metadata=GROWING)
    """The rewards that are left out."""
    low: float = math.inf
    high: float = -math.inf
    """The range of the ordinary rewards."""
    are_present: bool = False

    @classmethod
    def none(cls, arms: int, low: float = math.inf, high: float = -math.inf) -> Self:
        limits = np.array([[-np.inf], [np.inf]]).repeat(arms, axis=1)
        return cls(limits, np.ones(arms), np.zeros((2, arms)), np.zeros(0), low, high)

    @classmethod
    def among(cls, history: History) -> Self:
        rewards, arms, arm_count = history.rewards, history.arms, history.memory.arm_count
        low, high = ordinary_range(rewards)
        for rows in _recurring(prizes := (rewards - high).clip(0), arms):
            if _are_foretold(history, rows):
                high = max(high, rewards[prizes <= tuned.EXTREME_RATIO * prizes[rows].max()].max())
        found = cls.none(arm_count, low, float(high))
        if (is_ordinary := (low <= rewards) & (rewards <= high)).all():
            return found
        # Rewards with two values must keep just those. Others are clipped a little way out, so
        # that a first prize draws the agent back to where it was.
        margin = tuned.CLIP_MARGIN * (high - low) * ((low < rewards) & (rewards < high)).any()
        found.limits[:] = [low - margin], [high + margin]
        is_held = ~is_ordinary
        for rows in _recurring(is_held * (rewards - rewards.clip(low, high)), arms):
            arm, is_held[rows] = arms[rows[0]], False
            is_common = len(rows) > tuned.EXTREME_SHARE * np.count_nonzero(arms == arm)
            if rewards[rows[0]] < low and (is_common or _are_foretold(history, rows)):
                found.limits[0, arm] = rewards[rows].min()
                spread = rewards[arms == arm].clip(*found.limits[:, arm]).std()
                ratio = spread / (rewards[is_ordinary].std() or spread)
                found.stretch[arm] = 2.0 ** max(round(math.log2(ratio)), 0)  # so it seldom moves
            else:
                excess = rewards[rows] - rewards[rows].clip(*found.limits[:, arm])
                found.excess[:, arm] += np.array([excess, excess**2]) @ history[rows].weights
        return cls(found.limits, found.stretch, found.excess, rewards[is_held], low, high, True)

    @property
    def are_counted(self) -> bool:
        return bool(self.excess.any() or (self.stretch != 1).any())

    def recode(self, rewards: np.ndarray, arms: np.ndarray) -> np.ndarray:
        """As the model sees them."""
        clipped, stretch = rewards.clip(*self.limits[:, arms]), self.stretch[arms]
        return np.where(stretch == 1, clipped, self.low + (clipped - self.low) / stretch)


def _recurring(excess: np.ndarray, arms: np.ndarray) -> Iterator[np.ndarray]:
    """The rows for each arm and sign. An excess is left out while it dwarfs all the others."""
    rows = np.flatnonzero(excess)
    rows = rows[np.abs(excess[rows]).argsort()]
    kinds = 2 * arms[rows] + (excess[rows] > 0)
    for kind in np.unique(kinds):
        sizes = np.abs(excess[own := rows[kinds == kind]])
        if len(alike := np.flatnonzero(sizes[1:] <= tuned.EXTREME_RATIO * sizes[:-1])):
            yield own[: alike[-1] + 2]


def _are_foretold(history: History, rows: np.ndarray) -> bool:
    """A permutation test of whether these rounds' contexts differ from the rest of their arm's,
    in the mean or the spread of any features."""
    rng, arms = np.random.default_rng(0), history.arms
    others = np.setdiff1d(np.flatnonzero(arms == arms[rows[0]]), rows, assume_unique=True)
    rows, others = (rng.permutation(x)[:most] for x, most in ((rows, 20), (others, 1000)))
    x = history[np.append(rows, others)].contexts.astype(float)
    x = _standardised(np.hstack([x := _standardised(x), np.abs(x)]))
    by_chance = rng.integers(len(x), size=(tuned.PERMUTATIONS, len(rows)))
    sums = sum(x[column] for column in np.vstack([np.arange(len(rows)), by_chance]).T)
    distances = np.square(sums).sum(axis=1)
    return bool(distances[0] > distances[1:].max())


def _standardised(x: np.ndarray) -> np.ndarray:
    return (x - x.mean(axis=0)) / x.std(axis=0).clip(1e-30)


class WithExtremes(Posterior):
    """A model's posterior, with the extreme rewards put back.

    They move the draws for a decision by their mean alone. Their uncertainty is lopsided, and a
    Gaussian draw would often turn a sure loss into a gain.
    """

    def __init__(self, ordinary: Posterior, extremes: Extremes, plays: np.ndarray) -> None:
        self.ordinary, self.stretch, plays = ordinary, extremes.stretch, plays.clip(1e-300)
        self.is_gaussian, self.is_rowwise = ordinary.is_gaussian, ordinary.is_rowwise
        self.shift = extremes.excess[0] / plays + extremes.low * (1 - self.stretch)
        self.deviation = np.sqrt(extremes.excess[1]) / plays

    def mean(self, x: np.ndarray) -> np.ndarray:
        return self._restored(self.ordinary.mean(x))

    def std(self, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return np.hypot(self.stretch * self.ordinary.std(x, rng), self.deviation)

    def sample(self, x: np.ndarray, draws: int, rng: np.random.Generator) -> np.ndarray:
        by_extremes = self.deviation * rng.standard_normal((draws, 1, len(self.shift)))
        return self._restored(self.ordinary.sample(x, draws, rng)) + by_extremes

    def draw(
        self, x: np.ndarray, decisions: int, draws: int, width: float, rng: np.random.Generator
    ) -> np.ndarray:
        values = self.ordinary.draw(x, decisions, draws, width, rng)
        return self._restored(self.ordinary.as_rewards(values))

    def gaussians(self, x: np.ndarray, width: float) -> tuple[np.ndarray, np.ndarray] | None:
        """They match the upper side of each arm's, which is the side that wins."""
        if (found := self.ordinary.gaussians(x, width)) is None:
            return None
        middle, upper = map(self.ordinary.as_rewards, (found[0], found[0] + found[1]))
        return self._restored(middle), self.stretch * (upper - middle)

    def _restored(self, values: np.ndarray) -> np.ndarray:
        return self.stretch * values + self.shift
