"""Reading a snapshot: choices and predictions for rows that have been checked."""

import copy
from collections.abc import Iterator
from contextlib import nullcontext
from typing import Any, Self

import numpy as np
from scipy.special import ndtr

from banditlab.agents.inputs import Inputs
from banditlab.agents.knowledge import Snapshot
from banditlab.agents.memory import chunks
from banditlab.agents.models.shared import SharedPosterior
from banditlab.agents.policies.choices import draw_arms, evenly
from banditlab.agents.policies.policy import LUCK
from banditlab.agents.policies.posterior import PosteriorAt
from banditlab.threads import one_thread

Decided = tuple[np.ndarray, np.ndarray]
"""An arm for each row, and the rows × arms chances that it was drawn with."""
_AS_THEY_ARE = nullcontext()


class View:
    """An agent replaces its view whole, so a reader never waits and never sees half an update."""

    def __init__(self, inputs: Inputs, snapshot: Snapshot) -> None:
        self.inputs, self.snapshot = inputs, snapshot
        self.policy, self.posterior = snapshot.policy, snapshot.posterior
        if inputs.crossing:
            self.posterior = SharedPosterior(snapshot.posterior, inputs.arms)
        self.every_arm = np.ones((1, inputs.arms), bool)
        self.is_rowwise = self.posterior.is_rowwise

    def offer(
        self, rows: Any, allowed: np.ndarray, rounds: int, rng: np.random.Generator
    ) -> tuple[PosteriorAt, np.ndarray]:
        """What the policy is shown, and the arms that it may choose from."""
        return self.at(rows, rounds, rng), allowed

    def commit(self, offered: PosteriorAt, arm: int) -> None:
        """It is told what was chosen for one row."""

    def on_trial(self) -> Self:
        """One whose decisions leave no trace."""
        return self

    def resized(self, arms: int) -> Self:
        """Where arms have features: one for so many candidates."""
        twin, inputs = copy.copy(self), copy.copy(self.inputs)
        inputs.arms = arms
        View.__init__(twin, inputs, self.snapshot)
        return twin

    def choose(
        self, rows: Any, allowed: np.ndarray, rounds: int, rng: np.random.Generator
    ) -> np.ndarray:
        luck = rng.random((len(rows), LUCK))
        # Limiting the threads would take as long as choosing.
        with _AS_THEY_ARE if self.is_rowwise else one_thread():
            offered, allowed = self.offer(rows, allowed, rounds, rng)
            arms = self.policy.choose(offered, allowed, luck)
        self.commit(offered, arms[0])
        return arms

    @one_thread()
    def rank(
        self, row: Any, k: int, allowed: np.ndarray, rounds: int, rng: np.random.Generator
    ) -> list[int]:
        ranking, left = list[int](), allowed.copy()
        while len(ranking) < k:  # under a budget, fewer than k may be on offer at first
            offered, (own,) = self.offer(self.inputs.batch(row), left[None], rounds, rng)
            for arm in self.policy.rank(offered, min(k - len(ranking), own.sum()), own):
                self.commit(offered, arm)
                ranking.append(arm)
                left[arm] = False
        return ranking

    @one_thread()
    def decide(
        self, rows: Any, allowed: np.ndarray, floor: float, rounds: int, seed: int, luck: np.ndarray
    ) -> Decided:
        """One seed for the posterior every time, so that a row's distribution is repeatable."""
        arms, probabilities = np.empty(len(rows), np.int64), np.empty(allowed.shape)
        for at in self._chunks(rows):
            offered = self.offer(rows[at], allowed[at], rounds, np.random.default_rng(seed))
            arms[at], probabilities[at] = self._drawn(*offered, floor, luck[at])
        return arms, probabilities

    def _drawn(
        self, offered: PosteriorAt, allowed: np.ndarray, floor: float, luck: np.ndarray
    ) -> Decided:
        probabilities = self.policy.probabilities(offered, allowed)
        if floor:
            probabilities = probabilities * (1 - floor) + floor * evenly(allowed)
        return draw_arms(probabilities, luck), probabilities

    def at(self, rows: Any, rounds: int, rng: np.random.Generator) -> PosteriorAt:
        scale = self.snapshot.rewards.scale or 1.0
        return PosteriorAt(self.posterior, self._x(rows), self.inputs.arms, rounds, scale, rng)

    def probabilities(self, rows: Any, allowed: np.ndarray, rounds: int, seed: int) -> np.ndarray:
        luck = (
            np.random.default_rng(seed).random(len(rows)) if len(rows) > 1 else np.zeros(len(rows))
        )
        return self.on_trial().decide(rows, allowed, 0.0, rounds, seed, luck)[1]

    def typical(self, rows: Any, caution: float) -> np.ndarray:
        """2 × rows × arms, by the quickest way: the medians, and the same with each chance at
        `caution` deviations above its median."""
        x, posterior = self._x(rows), self.posterior
        if not posterior.is_gaussian:
            return np.array([self._clipped(posterior.mean(x))] * 2)
        middle, margin = posterior.gaussians(x, caution)  # type: ignore[misc]
        return posterior.as_rewards(np.array([middle, middle + posterior.is_bounded * margin]))

    @one_thread()
    def means(self, rows: Any) -> np.ndarray:
        """Close to `predict`'s, and quicker."""
        return self._clipped(self.posterior.mean(self._x(rows)))

    @one_thread()
    def predict(self, rows: Any, seed: int) -> np.ndarray:
        """2 × rows × arms."""
        found, bounds = np.empty((2, len(rows), self.inputs.arms)), self.snapshot.bounds
        for chunk in self._chunks(rows):
            x = self._x(rows[chunk])
            found[:, chunk] = (
                self.posterior.mean(x),
                self.posterior.std(x, np.random.default_rng(seed)),
            )
            if bounds and not self.snapshot.posterior.is_bounded:
                found[:, chunk] = censored_moments(found[0, chunk], found[1, chunk], *bounds)
        return np.where(self.inputs.present(rows), found, np.nan)

    @one_thread()
    def sample(self, rows: Any, draws: int, rng: np.random.Generator) -> np.ndarray:
        values = self._clipped(self.posterior.sample(self._x(rows), draws, rng))
        return np.where(self.inputs.present(rows), values, np.nan)

    def _x(self, rows: Any) -> Any:
        scaler = self.snapshot.scaler
        return [scaler(row.pairs()) for row in rows] if self.inputs.crossing else scaler(rows)

    def _clipped(self, values: np.ndarray) -> np.ndarray:
        return values.clip(*self.snapshot.bounds) if self.snapshot.bounds else values

    def _chunks(self, rows: Any) -> Iterator[slice]:
        return chunks(len(rows), max(1, 1024 * self.inputs.outputs // self.inputs.arms))


def censored_moments(
    mean: np.ndarray, std: np.ndarray, low: float, high: float
) -> tuple[np.ndarray, np.ndarray]:
    """The mean and deviation of Gaussian draws that are clipped to a range."""
    centre, unit = mean.clip(low, high), std.clip(1e-9 * (high - low))
    shift, a, b = (mean - centre) / unit, (low - centre) / unit, (high - centre) / unit
    below, above = ndtr(a - shift), ndtr(shift - b)
    at_a, at_b = (np.exp(-((end - shift) ** 2) / 2) / np.sqrt(2 * np.pi) for end in (a, b))
    inside = 1 - below - above
    first = a * below + b * above + shift * inside + at_a - at_b
    second = a**2 * below + b**2 * above + (1 + shift**2) * inside
    second += (a + shift) * at_a - (b + shift) * at_b
    return (centre + std * first).clip(low, high), std * np.sqrt((second - first**2).clip(0))
