"""Feeding a value model: it sees each round once as it comes, and again in minibatches."""

import math
from dataclasses import dataclass

import numpy as np

from banditlab.agents.learning.bounds import RewardBounds
from banditlab.agents.learning.drift import outdated_rounds
from banditlab.agents.learning.replay import Replay, ReplayState
from banditlab.agents.learning.rewards import RewardMoments
from banditlab.agents.learning.scaler import SETTLED_AFTER, FeatureScaler, ScalerConfig
from banditlab.agents.models.likelihoods.likelihood import RewardSummary
from banditlab.agents.models.values import History, Minibatch, ValueModel

_HEADROOM = 1e4  # rewards that start at 0 have a floor, but in effect no ceiling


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
    training: TrainingSchedule | None
    """None for a model with no network."""
    is_robust: bool
    """Whether it holds stray rewards in, and forgets the rounds from before a drift."""
    reward_range: tuple[float, float] | None
    scaler: ScalerConfig


@dataclass
class Timing:
    """Where the learner stands in its schedules."""

    waiting: int = 0
    """The latest rounds, which the model has yet to observe."""
    next_refit: int = 1
    updates_due: float = 0.0
    rounds_at_rescale: int = 0
    unit_at_refit: float = 0.0


@dataclass
class LearnerState:
    scaler: FeatureScaler
    replay: ReplayState
    plays: np.ndarray
    moments: RewardMoments
    bounds: RewardBounds
    unit: float
    timing: Timing


class Learner:
    def __init__(self, model: ValueModel, features: int, arms: int, config: LearnerConfig) -> None:
        self.model, self.config = model, config
        self.scaler = config.scaler.build(features)
        self.replay = Replay(features, arms, config.memory, model.notes)
        self.plays = np.zeros(arms)
        self.moments = RewardMoments.empty(arms)
        self.bounds = RewardBounds(math.inf, -math.inf, is_two_valued=False, has_stray=False)
        self.unit = 0.0
        """The largest deviation of rewards so far; 0 until two rewards differ."""
        self.timing = Timing()

    @property
    def state(self) -> LearnerState:
        return LearnerState(
            self.scaler,
            self.replay.state,
            self.plays,
            self.moments,
            self.bounds,
            self.unit,
            self.timing,
        )

    @state.setter
    def state(self, state: LearnerState) -> None:
        if getattr(state.scaler, "crossing", None) != self.config.scaler.crossing:
            raise ValueError("its features are crossed in another way")
        self.scaler, self.replay.state, self.plays = state.scaler, state.replay, state.plays
        self.moments, self.bounds = state.moments, state.bounds
        self.unit, self.timing = state.unit, state.timing
        if not 0 <= self.timing.waiting <= len(self.replay):
            raise ValueError("its replay is inconsistent")

    @property
    def known_range(self) -> tuple[float, float] | None:
        """Where every mean reward must lie, if that was stated or is plain from the rewards."""
        bounds = self.bounds
        if self.config.reward_range or not self.config.is_robust:
            return self.config.reward_range
        if bounds.is_two_valued:
            return bounds.low, bounds.high
        return (0.0, _HEADROOM * bounds.high) if bounds.low == 0 < bounds.high else None

    def learn(
        self,
        context: np.ndarray,
        arm: int,
        reward: float,
        rng: np.random.Generator,
        trains: bool = True,
    ) -> None:
        replay, model, timing = self.replay, self.model, self.timing
        if stated := self.config.reward_range:
            reward = min(max(reward, stated[0]), stated[1])
        believed = reward if self.bounds.admits(reward) else self._widen_bounds(reward)
        if self.moments.add(arm, believed):
            self._rescale()
        if replay.added >= replay.capacity and not model.needs_refits(replay.capacity):
            self._forget_oldest()
        replay.add(context, arm, reward)
        self.plays[arm] += 1
        timing.waiting += 1
        is_due = replay.added >= timing.next_refit
        refits = is_due and (not timing.next_refit or model.needs_refits(len(replay)))
        if refits or timing.waiting >= model.patience(len(replay)):
            self.catch_up(refits, trains, rng)

    def catch_up(self, refits: bool, trains: bool, rng: np.random.Generator) -> None:
        """Let the model observe the rounds that are waiting."""
        replay, rounds = self.replay, self.timing.waiting
        slots, self.timing.waiting = replay.latest(rounds), 0
        if self.unit and rounds:
            replay.annotate(slots, self.model.observe(*self._rounds(slots)))
        else:
            replay.annotate(slots, np.zeros((rounds, self.model.notes)))
        if refits:
            self._refit(rng)
        if self.config.training and trains:
            self._train_on_schedule(self.config.training, rounds, rng)
        elif replay.added < 1000 or replay.added % 20 < rounds:
            self._rescale()

    def _widen_bounds(self, reward: float) -> float:
        """Return as much of `reward` as is believed."""
        old = self.bounds
        self.bounds = new = self._bounds_of(np.append(self.replay.held.rewards, reward))
        has_changed_kind = new.is_two_valued != old.is_two_valued
        is_stale = has_changed_kind and self.model.needs_refits(len(self.replay))
        if self.config.is_robust and (old.has_stray or is_stale):
            self.timing.next_refit = 0
        return float(self.believed(reward))

    def _bounds_of(self, rewards: np.ndarray) -> RewardBounds:
        return RewardBounds.of(rewards, self.config.reward_range)

    def believed(self, rewards: np.ndarray | float) -> np.ndarray:
        if self.config.is_robust and self.bounds.has_stray:
            return np.clip(rewards, self.bounds.low, self.bounds.high)
        return np.asarray(rewards)

    def _forget_oldest(self) -> None:
        slots = np.array([self.replay.added % self.replay.capacity])
        if self.unit:
            self.model.forget(*self._rounds(slots), self.replay.rounds.notes[slots])
        self.plays[self.replay.rounds.arms[slots]] -= 1

    def _train_on_schedule(
        self, schedule: TrainingSchedule, rounds: int, rng: np.random.Generator
    ) -> None:
        due = self.timing.updates_due + rounds * schedule.rate(len(self.replay))
        updates, self.timing.updates_due = divmod(due, 1)
        if updates:
            self._rescale()
            for _ in range(int(updates) if self.unit else 0):
                self.train(schedule, rng)

    def _rescale(self) -> None:
        origin, deviation = self.moments.under_uniform_play()
        has_outgrown_the_model = self.config.is_robust and deviation > 2 * self.timing.unit_at_refit
        if has_outgrown_the_model or (deviation and not self.unit):
            self.timing.next_refit = 0  # at the end of this round, whatever it costs
        self.unit = max(self.unit, deviation)
        self.model.rescale(origin, self.unit or 1.0)
        self.timing.rounds_at_rescale = len(self.replay)

    def _refit(self, rng: np.random.Generator) -> None:
        """Work out every summary afresh, which also drops the rounds that have left memory."""
        if self.config.is_robust:
            self._review_rewards()
        replay, held, bounds = self.replay, self.replay.held, self.bounds
        self.scaler.fit(held.contexts, replay.added >= SETTLED_AFTER, self.config.scaler)
        self.plays = np.bincount(held.arms, minlength=len(self.plays)).astype(float)
        self._rescale()
        origin = self.moments.under_uniform_play()[0]
        unit = self.unit if bounds.low < bounds.high else 0.0
        summary = RewardSummary(origin, unit, bounds.low, bounds.high, bounds.is_two_valued)
        history = History(
            self._features, held.arms, self.believed(held.rewards), held.notes, summary
        )
        self.model.refit(history, rng)
        gap = min(self.model.refit_gap(len(replay)), replay.capacity // 4)
        self.timing.next_refit, self.timing.unit_at_refit = replay.added + 1 + gap, self.unit

    def _review_rewards(self) -> None:
        """Let nothing that has left memory, or that is no longer believed, set the scale."""
        # With one model for all candidates, better play would look like drift.
        if not (self.bounds.is_two_valued or self.config.scaler.crossing):
            self._forget_outdated()
        held, arms = self.replay.held, len(self.plays)
        if held.rewards.min() < held.rewards.max():  # else the old scale is the best guess
            self.bounds = self._bounds_of(held.rewards)
            self.moments = RewardMoments.of(held.arms, self.believed(held.rewards), arms)
            span = self.moments.highest - self.moments.lowest
            if self.unit > span / 2:  # the squared errors are on the old scale too
                self.unit, held.notes[:, 0] = span / 2, held.notes[:, 0].clip(max=span**2)

    def _forget_outdated(self) -> None:
        order, held = self.replay.latest(len(self.replay)), self.replay.held

        def features(positions: np.ndarray) -> np.ndarray:
            return self._features(order[positions])

        if count := outdated_rounds(
            held.arms[order], held.rewards[order], features, len(self.plays)
        ):
            self.replay.keep(order[count:])

    def _features(self, slots: np.ndarray) -> np.ndarray:
        return self.scaler(self.replay.rounds.contexts.take(slots, axis=0))

    def _rounds(self, slots: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        rounds = self.replay.rounds
        return self._features(slots), rounds.arms[slots], self.believed(rounds.rewards[slots])

    def train(self, schedule: TrainingSchedule, rng: np.random.Generator) -> None:
        slots, weights = self.replay.sample(schedule.batch_size, schedule.priority, rng)
        batch = Minibatch(*self._rounds(slots), weights, slots, len(self.replay))
        self.replay.set_errors(slots, self.model.train(batch, rng))
