"""Keeping a model fitted to a window of the memory: update, refit and train."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from banditlab.agents import tuned
from banditlab.agents.extremes import Extremes
from banditlab.agents.features.scaler import Scaler
from banditlab.agents.memory import CHUNK_ROWS, History
from banditlab.agents.models.model import Model, warn_of_failure
from banditlab.agents.rewards import RewardSummary
from banditlab.agents.state import GROWING

_NUMERICAL = (FloatingPointError, np.linalg.LinAlgError)


class LearnerConfig(NamedTuple):
    reward_range: tuple[float, float] | None
    guards_extremes: bool
    pretrains: bool
    rests: bool
    """Whether late refits and training are put off while the model makes hardly any errors."""


@dataclass
class Learner:
    """If the model fails for a numerical reason, it warns and keeps the last good one."""

    config: LearnerConfig
    starts: np.ndarray
    """The window: each arm's first round that counts."""
    units: np.ndarray = field(metadata=GROWING)
    """How features that changed their unit are converted: see `History`."""
    scaler: Scaler
    rewards: RewardSummary
    """Of the window's rewards, with the extreme ones clipped."""
    extremes: Extremes
    model: Model
    until_refit: int = 1
    scale_at_refit: float = 0.0
    until_review: int = 0
    """Of the extreme rewards."""
    errors: np.ndarray = field(default_factory=lambda: np.zeros((2, 2)))
    """Before the last refit and since: the rounds, and the squared errors of its predictions."""

    def update(self, history: History, count: int, rng: np.random.Generator) -> np.ndarray:
        """Learn the last `count` rounds. Return what the model had expected of each."""
        history, known = self._window(history), self.extremes
        new, self.until_review = history[-count:].rewards, self.until_review - count
        if self.until_review <= 0 or new.min() < known.low or new.max() > known.high:
            learned = self.as_seen(history[:-count]).rewards
            self._review(history)
            if (self.as_seen(history[:-count]).rewards != learned).any():
                self.until_refit, self.errors[:] = 0, 0
        if self.config.pretrains and count >= max(tuned.FEWEST_TO_PRETRAIN, len(history) // 4):
            return self._pretrain(self.as_seen(history), count, rng)
        return self._replay(self.as_seen(history), count, rng, trains=True)

    def fit(self, history: History, rng: np.random.Generator) -> None:
        """Start again from the window as it now is."""
        self.refit_soon()
        self._review(history := self._window(history))
        self._refit(self.as_seen(history), rng)

    def convert(self, history: History, feature: int, began: int) -> None:
        """Take the feature to have been in another unit before, and match the old values to it."""
        history, since = replace(history, units=self.units), history.memory.added - began
        old, new = (
            np.quantile(
                rounds[-tuned.ROWS_FOR_UNITS :].contexts[:, feature], [0.1, 0.5, 0.9]
            ).astype(float)
            for rounds in (history[:-since], history[-since:])
        )
        factor = np.ptp(new) / np.ptp(old) if np.ptp(old) and np.ptp(new) else 1.0
        shift = new.mean() - factor * old.mean()
        in_use = self.units[self.units[:, 1] > self._window(history).first]
        self.units = np.vstack([in_use, [feature, began, factor, shift]])
        self.scaler = self.scaler.converted(feature, factor, shift)

    def replay(self, history: History, rng: np.random.Generator) -> None:
        """Learn the whole window, with a network that has learned it before."""
        self._review(history := self._window(history))
        if self.config.pretrains and len(history) >= tuned.FEWEST_TO_PRETRAIN:
            self._pretrain(self.as_seen(history), len(history), rng)
        else:
            self._replay(self.as_seen(history), len(history), rng, trains=False)
            self._refit(self.as_seen(history), rng)

    def refit_soon(self) -> None:
        self.until_refit, self.until_review, self.errors[:] = 0, 0, 0

    def as_seen(self, history: History) -> History:
        """With the rewards as the model sees them."""
        return (
            replace(history, recode=self.extremes.recode) if self.extremes.are_present else history
        )

    def _review(self, history: History) -> None:
        self.until_review, arms = len(history) // 4, len(self.starts)
        is_on = self.config.guards_extremes
        self.extremes = Extremes.among(history) if is_on else Extremes.none(arms, -np.inf, np.inf)

    def _window(self, history: History) -> History:
        if len(self.units):
            history = replace(history, units=self.units)
        if not (last := self.starts.max()):
            return history
        history = history[max(self.starts.min() - history.first, 0) :]
        if (mixed := last - history.first) <= 0:
            return history
        older = history[:mixed]
        is_kept = older.numbers >= self.starts[older.arms]
        return history.at(np.append(older.slots[is_kept], history.slots[mixed:]))

    def _pretrain(self, history: History, count: int, rng: np.random.Generator) -> np.ndarray:
        """Online, a network sees a late round only a few times. A large batch can do better:
        it trains while that helps on held-out rounds, which then show how far to trust it."""
        held_out = min(count // 5, tuned.MOST_HELD_OUT)
        earlier = self._replay(history[:-held_out], count - held_out, rng, trains=False)
        self._refit(history[:-held_out], rng)
        if self.rewards.scale:
            scaled = self._scaled(history)
            try:
                self.model = self.model.pretrain(scaled[:-held_out], scaled[-held_out:], rng)
            except _NUMERICAL as error:
                warn_of_failure(error)
            self._refit(history[:-held_out], rng)
        later = self._replay(history, held_out, rng, trains=False)
        self._refit(history, rng)
        return np.concatenate([earlier, later])

    def _replay(
        self, history: History, count: int, rng: np.random.Generator, trains: bool
    ) -> np.ndarray:
        """The last `count` rounds, in steps that end where a refit is due."""
        if count <= min(max(self.until_refit, 1), CHUNK_ROWS):
            return self._step(history, count, rng, trains)
        expected = []
        while count:
            count -= (step := min(count, max(self.until_refit, 1), CHUNK_ROWS))
            expected.append(self._step(history[: len(history) - count], step, rng, trains))
        return np.concatenate(expected)

    def _step(
        self, history: History, count: int, rng: np.random.Generator, trains: bool
    ) -> np.ndarray:
        new, before = history[-count:], self.rewards
        self.rewards = rewards = before.added(new.arms, new.rewards, new.weights)
        self.until_refit -= count
        try:
            self.model, expected = self.model.update(self._scaled(history), count, rng)
        except _NUMERICAL as error:
            expected = np.full(count, rewards.mean)
            warn_of_failure(error)
        self.errors[1] += count, np.square(expected - new.rewards).sum()
        has_outgrown = rewards.scale > 2 * self.scale_at_refit
        is_forced = has_outgrown or rewards.is_two_valued != before.is_two_valued
        if not is_forced and self._may_rest(history):
            self.until_refit, trains = max(self.until_refit, tuned.LONGEST_WAIT), False
        elif is_forced or self.until_refit <= 0:
            self._refit(history, rng)
        try:
            if trains and rewards.scale:
                self.model.train(self._scaled(history), count, rng)
        except _NUMERICAL as error:
            warn_of_failure(error)
        history.advance(count)
        return expected

    def _may_rest(self, history: History) -> bool:
        """Errors must be few in all, or a long rest would hide a rare one that keeps coming.

        A full memory drops rounds, and only a refit forgets them.
        """
        (before, earlier), (since, later) = self.errors.tolist()
        is_late = before > tuned.FEWEST_TO_REST and len(history) < history.memory.capacity
        is_small = later * before < tuned.RESTING_ERROR * earlier * min(since, before)
        return self.config.rests and is_late and is_small

    def _refit(self, history: History, rng: np.random.Generator) -> None:
        rounds, memory = len(history), history.memory
        empty = RewardSummary.empty(memory.arm_count, self.config.reward_range)
        recount = empty.added(history.arms, history.rewards, history.weights)
        self.rewards = self.rewards.succeeded_by(recount)
        growth = tuned.EARLY_GROWTH if rounds < tuned.SETTLED_AFTER else tuned.LATE_GROWTH
        gap = max(int(rounds * growth), memory.arm_count // 2)
        self.until_refit = 1 + min(gap, memory.capacity // 4)
        self.scale_at_refit, self.errors = (
            self.rewards.scale,
            np.array([[1, 1], [0, 0]]) @ self.errors,
        )
        scaler = self.scaler.for_history(history, settle=rounds >= tuned.SETTLED_AFTER)
        try:
            self.model = self.model.refit(history.through(scaler, self.rewards), rng)
            self.scaler = scaler
        except _NUMERICAL as error:
            warn_of_failure(error)

    def _scaled(self, history: History) -> History:
        return history.through(self.scaler, self.rewards)
