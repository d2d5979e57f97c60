"""Feeding a model: scaling the contexts, and refitting as the rounds grow."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from banditlab.agents.features.scaler import SETTLED_AFTER, Scaler
from banditlab.agents.learner import Snapshot, Stage
from banditlab.agents.memory import CHUNK_ROWS, History
from banditlab.agents.models.model import Model, warn_of_failure
from banditlab.agents.policies.policy import Policy
from banditlab.agents.rewards import RewardSummary

_FEWEST_TO_PRETRAIN, _MOST_HELD_OUT = 250, 10_000
_NUMERICAL = (FloatingPointError, np.linalg.LinAlgError)


class FitterConfig(NamedTuple):
    policy: Policy
    reward_range: tuple[float, float] | None
    recounts_rewards: bool
    """Whether a refit takes the rewards' scale from the rounds in memory alone."""
    pretrains: bool


@dataclass
class Fitter(Stage):
    """If the model fails for a numerical reason, it warns and keeps the last good one."""

    config: FitterConfig
    scaler: Scaler
    rewards: RewardSummary
    model: Model
    until_refit: int = 1
    scale_at_refit: float = 0.0

    def update(self, history: History, count: int, rng: np.random.Generator) -> np.ndarray:
        if not self.config.pretrains or count < max(_FEWEST_TO_PRETRAIN, len(history) // 4):
            return self._replay(history, count, rng, trains=True)
        # Online, a network sees a late round only a few times. With a large batch it can do better:
        # it trains while that helps on held-out rounds, which then show how far to trust it.
        held_out = min(count // 5, _MOST_HELD_OUT)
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

    def snapshot(self) -> Snapshot:
        posterior, config = self.model.posterior(), self.config
        return Snapshot(posterior, config.policy, self.rewards, self.scaler, config.reward_range)

    def refit_soon(self) -> None:
        self.until_refit = 0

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
        has_outgrown = rewards.scale > 2 * self.scale_at_refit
        if self.until_refit <= 0 or has_outgrown or rewards.is_two_valued != before.is_two_valued:
            self._refit(history, rng)
        try:
            if trains and rewards.scale:
                self.model.train(self._scaled(history), count, rng)
        except _NUMERICAL as error:
            warn_of_failure(error)
        history.advance(count)
        return expected

    def _refit(self, history: History, rng: np.random.Generator) -> None:
        rounds, memory = len(history), history.memory
        if self.config.recounts_rewards:
            empty = RewardSummary.empty(memory.arm_count, self.config.reward_range)
            recount = empty.added(history.arms, history.rewards, history.weights)
            self.rewards = self.rewards.succeeded_by(recount)
        gap = max(int(rounds * (0.35 if rounds < SETTLED_AFTER else 0.8)), memory.arm_count // 2)
        self.until_refit = 1 + min(gap, memory.capacity // 4)
        self.scale_at_refit = self.rewards.scale
        sample = history[:: 1 + rounds // (2 * SETTLED_AFTER)].contexts
        scaler = self.scaler.fitted(sample, settle=rounds >= SETTLED_AFTER)
        try:
            self.model = self.model.refit(history.through(scaler, self.rewards), rng)
            self.scaler = scaler
        except _NUMERICAL as error:
            warn_of_failure(error)

    def _scaled(self, history: History) -> History:
        return history.through(self.scaler, self.rewards)
