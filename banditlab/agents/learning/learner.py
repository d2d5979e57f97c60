"""Feeding a value model: it sees each round once as it comes, and again in minibatches."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from banditlab.agents.learning.replay import Replay, ReplayState
from banditlab.agents.learning.rewards import PredictionErrors, RewardMoments
from banditlab.agents.learning.scaler import SETTLED_AFTER, FeatureScaler
from banditlab.agents.models.values import Minibatch, ValueModel

_REFIT_ROWS = 4096  # refitted at a time, to bound the scratch memory


@dataclass(frozen=True)
class TrainingSchedule:
    batch_size: int
    priority: float
    updates: float
    decay_after: int
    min_updates: float

    def rate(self, rounds_held: int) -> float:
        """Minibatches a round. An agent with a short memory keeps adapting quickly."""
        return max(self.updates * min(1, self.decay_after / rounds_held), self.min_updates)


@dataclass(frozen=True)
class LearnerConfig:
    memory: int
    prior_count: float
    """Imagined plays with a large error that start each arm's noise estimate."""
    training: TrainingSchedule | None
    """None for a model with no network."""


class Plays(NamedTuple):
    by_arm: np.ndarray
    rounds: int
    rounds_at_rescale: int


@dataclass
class LearnerState:
    scaler: FeatureScaler
    replay: ReplayState
    moments: RewardMoments
    errors: PredictionErrors
    unit: float
    rounds_at_rescale: int
    next_refit: int
    updates_due: float


class Learner:
    def __init__(self, model: ValueModel, features: int, arms: int, config: LearnerConfig) -> None:
        self.model, self.config = model, config
        self.scaler = FeatureScaler.identity(features)
        self.replay = Replay(features, arms, config.memory)
        self.moments = RewardMoments.empty(arms)
        self.errors = PredictionErrors.empty(arms)
        self.unit = 0.0
        """The largest deviation of rewards so far; 0 until two rewards differ."""
        self.rounds_at_rescale = 0
        self.next_refit = 1
        self.updates_due = 0.0

    @property
    def state(self) -> LearnerState:
        return LearnerState(
            scaler=self.scaler,
            replay=self.replay.state,
            moments=self.moments,
            errors=self.errors,
            unit=self.unit,
            rounds_at_rescale=self.rounds_at_rescale,
            next_refit=self.next_refit,
            updates_due=self.updates_due,
        )

    @state.setter
    def state(self, state: LearnerState) -> None:
        self.scaler, self.replay.state = state.scaler, state.replay
        self.moments, self.errors = state.moments, state.errors
        self.unit, self.rounds_at_rescale = state.unit, state.rounds_at_rescale
        self.next_refit, self.updates_due = state.next_refit, state.updates_due

    @property
    def plays(self) -> Plays:
        return Plays(self.errors.plays, len(self.replay), self.rounds_at_rescale)

    def learn(self, context: np.ndarray, arm: int, reward: float, rng: np.random.Generator) -> None:
        if self.moments.add(arm, reward):
            self._rescale()
        squared_error = leverage = 0.0
        if self.unit:
            squared_error, leverage = self.model.observe(self.scaler(context[None]), arm, reward)
        self.replay.add(context, arm, reward, squared_error, leverage)
        self.errors.add(arm, squared_error, leverage)
        rounds = self.replay.added
        if rounds >= self.next_refit:
            self._refit()
        if self.config.training:
            self._train_on_schedule(self.config.training, rng)
        elif rounds < 1000 or rounds % 20 == 0:
            self._rescale()

    def _train_on_schedule(self, schedule: TrainingSchedule, rng: np.random.Generator) -> None:
        updates, self.updates_due = divmod(self.updates_due + schedule.rate(len(self.replay)), 1)
        if updates:
            self._rescale()
            for _ in range(int(updates) if self.unit else 0):
                self._train(schedule, rng)

    def _rescale(self) -> None:
        origin, deviation = self.moments.under_uniform_play()
        if deviation and not self.unit:
            self.next_refit = 0  # the model has not been shown the rounds so far
        self.unit = max(self.unit, deviation)
        self.model.rescale(self.errors.scale(origin, self.unit or 1.0, self.config.prior_count))
        self.rounds_at_rescale = len(self.replay)

    def _refit(self) -> None:
        """Work out every summary afresh, which also drops the rounds that have left memory."""
        replay, held = self.replay, self.replay.held
        self.scaler.fit(held.contexts, settle=replay.added >= SETTLED_AFTER)
        self.errors.recount(held.arms, held.squared_errors, held.leverages)
        self._rescale()
        chunks = (slice(start, start + _REFIT_ROWS) for start in range(0, len(replay), _REFIT_ROWS))
        self.model.refit(
            (self.scaler(held.contexts[chunk]), held.arms[chunk], held.rewards[chunk])
            for chunk in chunks
        )
        gap = min(int(len(replay) * self.model.refit_growth), replay.capacity // 4)
        self.next_refit = replay.added + 1 + gap

    def _train(self, schedule: TrainingSchedule, rng: np.random.Generator) -> None:
        replay, rounds = self.replay, self.replay.rounds
        slots, weights = replay.sample(schedule.batch_size, schedule.priority, rng)
        features = self.scaler(rounds.contexts.take(slots, axis=0))
        batch = Minibatch(
            features, rounds.arms[slots], rounds.rewards[slots], weights, slots, len(replay)
        )
        replay.set_errors(slots, self.model.train(batch, rng))
