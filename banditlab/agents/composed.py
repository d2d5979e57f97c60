"""An agent made of a scaler, a model, a policy and guards."""

from abc import abstractmethod
from typing import Any

import numpy as np

from banditlab.agents.base import Agent
from banditlab.agents.fitter import Fitter, FitterConfig
from banditlab.agents.guards.change_detection import Change, ChangeDetection
from banditlab.agents.guards.guard import GuardConfig
from banditlab.agents.guards.registry import GUARDS
from banditlab.agents.inputs import Inputs
from banditlab.agents.memory import Memory
from banditlab.agents.parts import Parts
from banditlab.agents.pipeline import Pipeline, PipelineConfig
from banditlab.agents.policies.custom import CustomPolicy
from banditlab.agents.policies.registry import POLICIES
from banditlab.agents.rewards import RewardSummary


class ComposedAgent(Agent):
    def changes(self) -> list[Change]:
        """The changes in the world that it has noticed, each with when it `began` and was
        `noticed`, and the one `arm` or `feature` that changed, if there was just one."""
        guards = getattr(self._learner, "guards", [])
        return [change for x in guards if isinstance(x, ChangeDetection) for change in x.changes]

    @staticmethod
    @abstractmethod
    def _parts(options: Any, inputs: Inputs) -> Parts:
        """The one place where flat options become a config for each part."""

    @classmethod
    def _least_size(cls, options: Any, inputs: Inputs) -> int:
        parts = cls._parts(options, inputs)
        return parts.model.size(parts.scaler.width(inputs.features), inputs.outputs)

    @classmethod
    def _build(cls, options: Any, inputs: Inputs, rng: np.random.Generator) -> Pipeline:
        scaler, model, policy, batches, pretrains = cls._parts(options, inputs)
        features, arms, stated = inputs.features, inputs.outputs, options.reward_range
        if (chosen := options.exploration) is not None:
            policy = POLICIES[chosen]() if isinstance(chosen, str) else CustomPolicy(chosen)
        fitter = Fitter(
            FitterConfig(policy, stated, options.robust, pretrains),
            scaler.build(features),
            RewardSummary.empty(arms, stated),
            model.build(scaler.width(features), arms, rng),
        )
        guards = [
            guard.build(GuardConfig(options, features, arms, has_candidates=bool(inputs.crossing)))
            for name, guard in GUARDS.items()
            if name in options.guards and (options.robust or not guard.needs_robust)
        ]
        config = PipelineConfig(stated, batches)
        return Pipeline(config, Memory(features, arms, options.memory), guards, fitter)
