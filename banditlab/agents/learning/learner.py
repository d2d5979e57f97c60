"""Feeding a value model: it sees each round once as it comes, and again in minibatches."""

import numpy as np

from banditlab.agents.learning.replay import Replay
from banditlab.agents.learning.rewards import Errors, RewardMoments
from banditlab.agents.learning.scaler import SETTLED_AFTER, FeatureScaler
from banditlab.agents.models.values import ValueModel
from banditlab.agents.settings import NetworkOptions

_REFIT_ROWS = 4096  # refitted at a time, to bound the scratch memory


class Learner:
    def __init__(self, model: ValueModel, width: int, arms: int, options: NetworkOptions) -> None:
        self.model, self.options = model, options
        self.scaler = FeatureScaler(width)
        self.replay = Replay(width, options.memory)
        self.moments = RewardMoments(arms)
        self.unit = 0.0
        """The largest deviation of rewards so far; 0 until two rewards differ."""
        self.errors = Errors(arms)
        self.warm = options.warmup == 0
        self.next_refit = 1
        self.updates_due = 0.0

    def untried(self, allowed: np.ndarray | None) -> np.ndarray | None:
        """The allowed arms that are still owed their warm-up plays, if any are."""
        if self.warm:
            return None
        untried = self.errors.plays < self.options.warmup
        if allowed is not None:
            untried &= allowed
        return untried if untried.any() else None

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
        if not self.warm:
            self.warm = self.errors.plays.min() >= self.options.warmup
        self.updates_due += self._updates_after(rounds)
        if self.updates_due >= 1:
            updates, self.updates_due = divmod(self.updates_due, 1)
            self._rescale()
            for _ in range(int(updates) if self.unit else 0):
                self._train(rng)

    def _updates_after(self, rounds: int) -> float:
        options = self.options
        return max(options.updates * min(1, options.decay_after / rounds), options.min_updates)

    def _rescale(self) -> None:
        origin, deviation = self.moments.under_uniform_play()
        if deviation and not self.unit:
            self.next_refit = 0  # the model has not been shown the rounds so far
        self.unit = max(self.unit, deviation)
        self.model.scale = self.errors.scale(origin, self.unit or 1.0, self.options.doubt)

    def _refit(self) -> None:
        """Work out every summary afresh, which also drops the rounds that have left memory."""
        replay, held = self.replay, len(self.replay)
        self.scaler.fit(replay.contexts[:held], settle=replay.added >= SETTLED_AFTER)
        self.errors.recount(replay.arms[:held], replay.surprises[:held], replay.novelties[:held])
        self.warm = False
        self._rescale()
        chunks = (slice(i, min(i + _REFIT_ROWS, held)) for i in range(0, held, _REFIT_ROWS))
        self.model.refit(
            (self.scaler(replay.contexts[chunk]), replay.arms[chunk], replay.rewards[chunk])
            for chunk in chunks
        )
        self.next_refit = replay.added + 1 + min(held // 2, replay.capacity // 4)

    def _train(self, rng: np.random.Generator) -> None:
        replay = self.replay
        slots, weights = replay.sample(self.options.batch_size, self.options.priority, rng)
        features = self.scaler(replay.contexts.take(slots, axis=0))
        errors = self.model.train(
            features, replay.arms[slots], replay.rewards[slots], weights, len(replay), rng
        )
        replay.set_errors(slots, errors)
