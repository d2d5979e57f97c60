"""Auer, Cesa-Bianchi and Fischer 2002, "Finite-time analysis of the multiarmed bandit problem",
Figure 1."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from banditlab.agents.inputs import Inputs
from banditlab.agents.memory import Observations
from banditlab.agents.models.averages import Averages
from banditlab.agents.models.model import Posterior
from banditlab.agents.policies.policy import Policy, ScoringPolicy
from banditlab.agents.policies.posterior import PosteriorAt
from banditlab.agents.published.algorithm import Algorithm
from banditlab.agents.published.bounded import BoundedAgent, BoundedOptions


@dataclass(frozen=True)
class _Index(ScoringPolicy):
    plays: np.ndarray
    span: float

    def scores(self, posterior: PosteriorAt) -> np.ndarray:
        """Play each arm once, and then the one with the highest x̄ⱼ + √(2 ln n / nⱼ)."""
        bonus = np.sqrt(2 * np.log(max(self.plays.sum(), 1)) / self.plays.clip(1e-99))
        return np.where(self.plays > 0, posterior.mean + self.span * bonus, 1e99)


class _Algorithm(Algorithm):
    @classmethod
    def start(cls, options: Any, inputs: Inputs, rng: np.random.Generator) -> tuple[Any, ...]:
        return ()

    def update(self, new: Observations, rng: np.random.Generator) -> None:
        """`rewards` has each arm's plays and average already."""

    def posterior(self) -> Posterior:
        return Averages(self.rewards)

    def policy(self) -> Policy:
        low, high = self.config.options.reward_range
        return _Index(self.rewards.plays, high - low)


class UCB1(BoundedAgent):
    """UCB1 (Auer et al. 2002). It ignores the context, and needs rewards in [0, 1]."""

    options_type, algorithm = BoundedOptions, _Algorithm
