"""Reading a snapshot: choices and predictions for rows that have been checked."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.special import ndtr

from banditlab.agents.inputs import Inputs
from banditlab.agents.knowledge import Snapshot
from banditlab.agents.memory import chunks
from banditlab.agents.models.shared import SharedPosterior
from banditlab.agents.policies.policy import LUCK
from banditlab.agents.policies.posterior import PosteriorAt
from banditlab.threads import one_thread


class View:
    """An agent replaces its view whole, so a reader never waits and never sees half an update."""

    def __init__(self, inputs: Inputs, snapshot: Snapshot) -> None:
        self.inputs, self.snapshot = inputs, snapshot
        self.policy, self.posterior = snapshot.policy, snapshot.posterior
        if inputs.crossing:
            self.posterior = SharedPosterior(snapshot.posterior, inputs.arms)
        self.every_arm = np.ones((1, inputs.arms), bool)

    def choose(
        self, rows: Any, allowed: np.ndarray, rounds: int, rng: np.random.Generator
    ) -> np.ndarray:
        luck = rng.random((len(rows), LUCK))
        if self.posterior.is_rowwise:  # limiting the threads would take as long as choosing
            return self.policy.choose(self.at(rows, rounds, rng), allowed, luck)
        with one_thread():
            return self.policy.choose(self.at(rows, rounds, rng), allowed, luck)

    def at(self, rows: Any, rounds: int, rng: np.random.Generator) -> PosteriorAt:
        scale = self.snapshot.rewards.scale or 1.0
        return PosteriorAt(self.posterior, self._x(rows), self.inputs.arms, rounds, scale, rng)

    @one_thread()
    def probabilities(self, rows: Any, allowed: np.ndarray, rounds: int, seed: int) -> np.ndarray:
        found = np.empty(allowed.shape)
        for chunk in self._chunks(rows):
            posterior = self.at(rows[chunk], rounds, np.random.default_rng(seed))
            found[chunk] = self.policy.probabilities(posterior, allowed[chunk])
        return found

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
