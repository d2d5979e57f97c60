"""For the algorithms that need rewards in [0, 1]."""

from typing import Any, Self

import numpy as np
from pydantic import model_validator

from banditlab.agents.inputs import Inputs
from banditlab.agents.knowledge import Advance
from banditlab.agents.memory import Observations
from banditlab.agents.published.algorithm import PublishedAgent
from banditlab.agents.settings import AgentOptions
from banditlab.errors import UsageError


class BoundedOptions(AgentOptions):
    reward_range: tuple[float, float] = (0.0, 1.0)
    """The rewards that count as 0 and as 1. One outside them is refused."""

    @model_validator(mode="after")
    def _range_rises(self) -> Self:
        if not self.reward_range[0] < self.reward_range[1]:
            raise ValueError("reward_range must be [lowest, highest]")
        return self


class BoundedAgent(PublishedAgent):
    def update(self, context: Any, action: int, reward: float, outcomes: Any = None) -> None:
        self._require_in_range(np.array([Inputs.reward(reward)]))
        super().update(context, action, reward, outcomes)

    def _learn(
        self, rounds: Observations, advance: Advance, spent: Any = None, is_own: bool = False
    ) -> None:
        self._require_in_range(rounds.rewards)
        super()._learn(rounds, advance, spent, is_own)

    def _require_in_range(self, rewards: np.ndarray) -> None:
        low, high = self.options.reward_range
        if len(outside := rewards[(rewards < low) | (rewards > high)]):
            raise UsageError(
                f"this agent needs rewards in [{low:g}, {high:g}], not {outside[0]:g}; "
                "for others, set its option reward_range=[lowest,highest]"
            )
