"""The learner of most agents: a memory, then guards, then a model."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from banditlab.agents.batches import round_hashes
from banditlab.agents.fitter import Fitter
from banditlab.agents.guards.guard import Guard
from banditlab.agents.learner import Advance, Learner, Snapshot, Stage
from banditlab.agents.memory import History, Memory, Observations

_ROUNDS_FOR_A_WAIT, _LONGEST_WAIT = 100, 128


class PipelineConfig(NamedTuple):
    reward_range: tuple[float, float] | None
    batches: bool
    """Whether rounds wait to be learned together. That saves most of the time, and a wait so short
    beside the agent's experience costs no regret."""


@dataclass
class Pipeline(Learner):
    config: PipelineConfig
    memory: Memory
    guards: list[Guard]
    """The outermost first."""
    fitter: Fitter
    waiting: int = 0

    def __post_init__(self) -> None:
        if not 0 <= self.waiting <= len(self.memory):
            raise ValueError("its memory is inconsistent")
        self._outermost: Stage = self.fitter
        for guard in reversed(self.guards):
            guard.inner, self._outermost = self._outermost, guard
        self._set_patience()

    def learn_one(
        self, context: np.ndarray, arm: int, reward: float, rng: np.random.Generator
    ) -> bool:
        if stated := self.config.reward_range:
            reward = min(max(reward, stated[0]), stated[1])
        self.memory.add(1, context, arm, reward, 1.0)
        self.waiting += 1
        if self.waiting < self._patience:
            return False
        count, self.waiting = self.waiting, 0
        self._update(self.memory.history(), count, rng)
        return True

    def learn(self, rounds: Observations, rng: np.random.Generator, advance: Advance) -> None:
        if stated := self.config.reward_range:
            rounds = rounds._replace(rewards=rounds.rewards.clip(*stated))
        self.memory.add(len(rounds.arms), *rounds)
        count, self.waiting = min(self.waiting + len(rounds.arms), len(self.memory)), 0
        self._update(replace(self.memory.history(), advance=advance), count, rng)

    def snapshot(self) -> Snapshot:
        return self._outermost.snapshot()

    def remembered(self) -> np.ndarray:
        kept = self.memory.state
        return round_hashes(kept.contexts, kept.arms, kept.rewards)

    def refit_soon(self) -> None:
        self._outermost.refit_soon()
        self._set_patience()

    def refit(self, rng: np.random.Generator) -> None:
        """At once. A refit needs a round to follow, so the last may be shown again."""
        if len(self.memory):
            count, self.waiting = self.waiting or 1, 0
            self.refit_soon()
            self._update(self.memory.history(), count, rng)

    def _update(self, history: History, count: int, rng: np.random.Generator) -> None:
        self._outermost.update(history, count, rng)
        self._set_patience()

    def _set_patience(self) -> None:
        """By the rounds that the model has kept, which after a change are few."""
        kept = min(
            self.fitter.rewards.plays.sum(), self.memory.added - self.waiting, self.memory.capacity
        )
        longest = min(_LONGEST_WAIT, self.fitter.until_refit) * self.config.batches
        self._patience = min(int(kept) // _ROUNDS_FOR_A_WAIT, longest)
