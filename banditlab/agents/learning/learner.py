"""Feeding a value model: it sees each round once as it comes, and again in minibatches."""

import math

import numpy as np

from banditlab.agents.learning.replay import Minibatch, Replay
from banditlab.agents.learning.rewards import Errors, RewardMoments
from banditlab.agents.learning.scaler import SETTLED_AFTER, FeatureScaler
from banditlab.agents.models.values import ValueModel
from banditlab.agents.settings import LearnerOptions, TrainingOptions

_REFIT_ROWS = 4096  # refitted at a time, to bound the scratch memory


class Learner:
    saved = (
        *("scaler", "replay", "moments", "errors"),
        *("unit", "quota", "all_paid", "next_refit", "updates_due"),
    )

    def __init__(self, model: ValueModel, width: int, arms: int, options: LearnerOptions) -> None:
        self.model, self.options = model, options
        self.scaler = FeatureScaler(width)
        self.replay = Replay(width, arms, options.memory)
        self.moments = RewardMoments(arms)
        self.unit = 0.0
        """The largest deviation of rewards so far; 0 until two rewards differ."""
        self.errors = Errors(arms)
        self.quota, self.all_paid = 0.0, False
        self.next_refit = 1
        self.updates_due = 0.0

    def owed(self, allowed: np.ndarray | None) -> tuple[float, np.ndarray] | None:
        """The chance of playing an arm for its own sake, and the allowed arms that qualify.

        First come the warm-up plays. Then each arm's quota grows as the root of the rounds: a few
        bad rewards say little about an arm whose prizes are rare, whatever a Gaussian model thinks.
        """
        if self.all_paid:
            return None
        plays = (
            self.errors.plays if allowed is None else np.where(allowed, self.errors.plays, np.inf)
        )
        if plays.min() < self.options.warmup:
            return 1.0, plays < self.options.warmup
        if plays.min() < self.quota:
            # Twice the rate at which the quotas grow. Certainty would overshoot on late feedback.
            return min(1.0, self.quota * len(plays) / len(self.replay)), plays < self.quota
        return None

    def learn(self, context: np.ndarray, arm: int, reward: float, rng: np.random.Generator) -> None:
        if self.moments.add(arm, reward):
            self._rescale()
        surprise = novelty = 0.0
        if self.unit:
            surprise, novelty = self.model.observe(self.scaler(context[None]), arm, reward)
        self.replay.add(context, arm, reward, surprise, novelty)
        self.errors.add(arm, surprise, novelty)
        rounds = self.replay.added
        if rounds >= self.next_refit:
            self._refit()
        if isinstance(self.options, TrainingOptions):
            self._train_on_schedule(self.options, rng)
        elif rounds < 1000 or rounds % 20 == 0:
            self._rescale()

    def _train_on_schedule(self, options: TrainingOptions, rng: np.random.Generator) -> None:
        # Counted in rounds held, so that an agent with a short memory keeps adapting quickly.
        rate = options.updates * min(1, options.decay_after / len(self.replay))
        updates, self.updates_due = divmod(self.updates_due + max(rate, options.min_updates), 1)
        if updates:
            self._rescale()
            for _ in range(int(updates) if self.unit else 0):
                self._train(options, rng)

    def _rescale(self) -> None:
        origin, deviation = self.moments.under_uniform_play()
        if deviation and not self.unit:
            self.next_refit = 0  # the model has not been shown the rounds so far
        self.unit = max(self.unit, deviation)
        self.model.rescale(self.errors.scale(origin, self.unit or 1.0, self.options.doubt))
        plays = self.errors.plays
        self.quota = self.options.revisit * math.sqrt(len(self.replay) / len(plays))
        self.all_paid = plays.min() >= max(self.options.warmup, self.quota)

    def _refit(self) -> None:
        """Work out every summary afresh, which also drops the rounds that have left memory."""
        replay, held = self.replay, len(self.replay)
        self.scaler.fit(replay.contexts[:held], settle=replay.added >= SETTLED_AFTER)
        self.errors.recount(replay.arms[:held], replay.surprises[:held], replay.novelties[:held])
        self._rescale()
        chunks = (slice(i, min(i + _REFIT_ROWS, held)) for i in range(0, held, _REFIT_ROWS))
        self.model.refit(
            (self.scaler(replay.contexts[chunk]), replay.arms[chunk], replay.rewards[chunk])
            for chunk in chunks
        )
        gap = min(int(held * self.model.refit_growth), replay.capacity // 4)
        self.next_refit = replay.added + 1 + gap

    def _train(self, options: TrainingOptions, rng: np.random.Generator) -> None:
        replay = self.replay
        slots, weights = replay.sample(options.batch_size, options.priority, rng)
        features = self.scaler(replay.contexts.take(slots, axis=0))
        batch = Minibatch(
            features, replay.arms[slots], replay.rewards[slots], weights, slots, len(replay)
        )
        replay.set_errors(slots, self.model.train(batch, rng))
