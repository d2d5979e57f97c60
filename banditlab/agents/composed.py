"""An agent made of a scaler, a model, a policy and guards."""

from abc import abstractmethod
from typing import Any

import numpy as np

from banditlab.agents.base import Agent
from banditlab.agents.change import Change, Detector, Judge
from banditlab.agents.experience import Experience, ExperienceConfig
from banditlab.agents.extremes import Extremes
from banditlab.agents.inputs import Inputs
from banditlab.agents.learner import Learner, LearnerConfig
from banditlab.agents.memory import Memory
from banditlab.agents.parts import Parts
from banditlab.agents.policies.custom import CustomPolicy
from banditlab.agents.policies.floor import FloorConfig
from banditlab.agents.policies.registry import POLICIES
from banditlab.agents.rewards import RewardSummary


class ComposedAgent(Agent):
    _knowledge: Experience

    def changes(self) -> list[Change]:
        """The changes in the world that it has adopted, each with when it `began` and was
        `noticed`, and the one `arm` or `feature` that changed, if there was just one."""
        with self._lock:
            return self._knowledge.changes

    @staticmethod
    @abstractmethod
    def _parts(options: Any, inputs: Inputs) -> Parts:
        """The one place where flat options become a config for each part."""

    @classmethod
    def _least_size(cls, options: Any, inputs: Inputs) -> int:
        parts = cls._parts(options, inputs)
        return parts.model.size(parts.scaler.width(inputs.features), inputs.outputs)

    @classmethod
    def _build(cls, options: Any, inputs: Inputs, rng: np.random.Generator) -> Experience:
        parts, guards, stated = cls._parts(options, inputs), options.guards, options.reward_range
        features, arms, policy = inputs.features, inputs.outputs, parts.policy
        if (chosen := options.exploration) is not None:
            policy = POLICIES[chosen]() if isinstance(chosen, str) else CustomPolicy(chosen)
        width = parts.scaler.width(features)
        learner = Learner(
            LearnerConfig(
                stated,
                "outliers" in guards and not stated,
                parts.pretrains,
                parts.pretrains and parts.batches,
            ),
            np.zeros(arms, np.int64),
            np.zeros((0, 4)),
            parts.scaler.build(features),
            RewardSummary.empty(arms, stated),
            Extremes.none(arms),
            parts.model.build(width, arms, rng),
        )
        floor = _floor(options, inputs) if "forced_exploration" in guards else None
        config = ExperienceConfig(
            policy, floor, stated, "change_detection" in guards, "bounds" in guards, parts.batches
        )
        memory = Memory(features, arms, options.memory)
        # Raw values may be ids or codes, which have neither a unit nor a slope.
        detector = Detector.build(*(0, 0) if parts.scaler.is_off else (features, width), arms)
        return Experience(
            config, memory, [learner], detector, Judge.build(arms), np.zeros((0, 4), np.int64)
        )


def _floor(options: Any, inputs: Inputs) -> FloorConfig:
    if inputs.crossing:  # a candidate's place in the list means nothing, so none is owed a play
        return FloorConfig(10 * options.warmup, 0.0, 0.0)
    retries = 0.0 if callable(options.exploration) else options.retries
    return FloorConfig(options.warmup, options.forced_exploration, retries)
