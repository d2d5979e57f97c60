"""The agent against which regret is scaled."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from banditlab.agents.base import Agent
from banditlab.agents.inputs import Inputs
from banditlab.agents.knowledge import Advance, Knowledge, Snapshot
from banditlab.agents.memory import Observations
from banditlab.agents.models.averages import Averages
from banditlab.agents.policies.epsilon_greedy import EpsilonGreedy
from banditlab.agents.rewards import RewardSummary
from banditlab.agents.settings import BudgetOptions


@dataclass
class _Counter(Knowledge):
    rewards: RewardSummary

    def learn(self, rounds: Observations, rng: np.random.Generator, advance: Advance) -> None:
        self.rewards = self.rewards.added(rounds.arms, rounds.rewards, rounds.weights)
        advance(len(rounds.arms))

    def snapshot(self) -> Snapshot:
        return Snapshot(Averages(self.rewards), EpsilonGreedy(1.0), self.rewards)


class Uniform(Agent):
    """Plays every allowed arm equally often.

    It predicts each arm's average reward, whatever the context.
    """

    options_type = BudgetOptions

    @classmethod
    def _build(cls, options: Any, inputs: Inputs, rng: np.random.Generator) -> Knowledge:
        return _Counter(RewardSummary.empty(inputs.outputs))
