"""An agent made of a value model, a learner and an exploration rule."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from banditlab.agents.base import Agent
from banditlab.agents.exploration.choices import any_arm, evenly
from banditlab.agents.exploration.forced import ForcedPlays
from banditlab.agents.exploration.own import OwnRule
from banditlab.agents.exploration.posterior import ModelPosterior
from banditlab.agents.exploration.rule import Rule
from banditlab.agents.exploration.shared import SharedValues
from banditlab.agents.inputs import Inputs
from banditlab.agents.learning.fixed_log import LoggedRounds, learn_log
from banditlab.agents.learning.learner import Learner, LearnerConfig, LearnerState
from banditlab.agents.models.likelihoods.gaussian import censored_moments
from banditlab.agents.models.values import ModelConfig

_CANDIDATE_WARMUP = 10  # random rounds for each play of `warmup`


class Parts(NamedTuple):
    model: ModelConfig
    learner: LearnerConfig
    rule: Rule


@dataclass
class Learned:
    model: Any
    learner: LearnerState


class ComposedAgent(Agent):
    @staticmethod
    @abstractmethod
    def _parts(options: Any, inputs: Inputs) -> Parts:
        """The one place where flat options become a config for each part."""

    @classmethod
    def _least_size(cls, options: Any, inputs: Inputs) -> int:
        parts = cls._parts(options, inputs)
        return parts.model.size(parts.learner.scaler.width(inputs.features), inputs.outputs)

    def _build(self, rng: np.random.Generator) -> None:
        options, features, arms = self.options, self._inputs.features, self._inputs.outputs
        parts = self._parts(options, self._inputs)
        self._model = parts.model.build(parts.learner.scaler.width(features), arms, rng)
        self._learner = Learner(self._model, features, arms, parts.learner)
        self._rule = parts.rule if options.exploration is None else OwnRule(options.exploration)
        self._forced = ForcedPlays(options.warmup, options.revisit, options.robust)
        if self._inputs.crossing:  # a row's number means nothing, so none is owed a retry
            self._forced = ForcedPlays(_CANDIDATE_WARMUP * options.warmup, 0.0, is_bounded=False)

    @property
    def _learned(self) -> Learned:
        return Learned(self._model.state, self._learner.state)

    @_learned.setter
    def _learned(self, state: Learned) -> None:
        self._model.state, self._learner.state = state.model, state.learner

    def _compile(self, context: object) -> None:
        """Run each kernel of a run once. This spoils the agent for real use."""
        row = self._inputs.context(context)
        for reward in (0.0, 1.0, 0.0, 2.0):
            self._learn(*self._inputs.played(row, self._inputs.first_action), reward)
        self._rule.choose(self._one_posterior(row), None, self._acting)

    def _refit_soon(self) -> None:
        self._learner.timing.next_refit = 0

    def _learn(self, row: np.ndarray, arm: int, reward: float) -> None:
        self._learner.learn(row, arm, reward, self._learning)

    def _learn_log(self, log: LoggedRounds) -> None:
        learn_log(self._learner, log, self._learning)

    def _mean(self, rows: np.ndarray) -> np.ndarray:
        mean, known = self._posterior(rows, self._looking()).mean, self._learner.known_range
        return mean.clip(*known) if known else mean

    def _choose(self, row: np.ndarray, allowed: np.ndarray | None) -> int:
        arm, allowed = self._forced_arm(allowed)
        if arm is not None:
            return arm
        return self._rule.choose(self._one_posterior(row), allowed, self._acting)

    def _rank(self, row: np.ndarray, k: int, allowed: np.ndarray) -> list[int]:
        posterior, (first, others) = self._one_posterior(row), self._forced_arm(allowed)
        if first is None and others is allowed:
            return self._rule.rank(posterior, k, allowed, self._acting)
        if first is None:
            first = self._rule.choose(posterior, others, self._acting)
        rest = allowed & (np.arange(len(allowed)) != first)
        return [first, *self._rule.rank(posterior, k - 1, rest, self._acting)]

    def _distribution(
        self, rows: np.ndarray, allowed: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        due = self._forced.due(self._learner, allowed)
        by_rule = self._rule.distribution(self._posterior(rows, rng), due.others)
        return due.chance * evenly(due.arms) + (1 - due.chance) * by_rule

    def _predict(self, rows: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        posterior = self._posterior(rows, rng)
        known = self._learner.known_range
        if known and self._model.likelihood.has_noise:  # a Gaussian knows no bounds of its own
            return censored_moments(posterior.mean, posterior.std, *known)
        return posterior.mean, posterior.std

    def _sample(self, rows: np.ndarray, draws: int, rng: np.random.Generator) -> np.ndarray:
        values, known = self._posterior(rows, rng).sample(draws), self._learner.known_range
        return values.clip(*known) if known else values

    def _posterior(self, rows: np.ndarray, rng: np.random.Generator) -> ModelPosterior:
        learner = self._learner
        if not self._inputs.crossing:
            return ModelPosterior(
                self._model, learner.scaler(rows), self._rounds, learner.unit, rng
            )
        shared = SharedValues(self._model, self._inputs.arms)
        features = [learner.scaler(row.pairs()) for row in rows]
        return ModelPosterior(shared, features, self._rounds, learner.unit, rng)

    def _one_posterior(self, row: Any) -> ModelPosterior:
        return self._posterior(self._inputs.batch(row), self._acting)

    def _forced_arm(self, allowed: np.ndarray | None) -> tuple[int | None, np.ndarray | None]:
        """The arm, if a play is forced, and those that are left to the rule if not."""
        if self._forced.is_idle(self._learner):
            return None, allowed
        everything = np.ones(self._inputs.arms, bool)
        due = self._forced.due(self._learner, everything if allowed is None else allowed)
        if due.chance == 1 or (due.chance and self._acting.random() < due.chance):
            return any_arm(len(due.arms), due.arms, self._acting), allowed
        return None, due.others
