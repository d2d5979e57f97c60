"""An agent needs two methods and no base class. Copy this file to start your own.

banditlab run --agent agents/running_mean.py:RunningMean,epsilon=0.1
"""

import numpy as np
from gymnasium import spaces


class RunningMean:
    """ε-greedy on each arm's average reward. It ignores the context, so it is easy to beat."""

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Discrete,
        *,
        seed: int | None = None,
        epsilon: float = 0.05,
    ) -> None:
        self.first_action, self.epsilon = int(action_space.start), epsilon
        self.plays, self.means = np.zeros((2, action_space.n))
        self.rng = np.random.default_rng(seed)

    def act(self, context: object, mask: np.ndarray | None = None) -> int:
        arms = np.arange(len(self.means)) if mask is None else np.flatnonzero(mask)
        explore = self.rng.random() < self.epsilon
        arm = self.rng.choice(arms) if explore else arms[self.means[arms].argmax()]
        return self.first_action + int(arm)

    def update(self, context: object, action: int, reward: float) -> None:
        arm = action - self.first_action
        self.plays[arm] += 1
        self.means[arm] += (reward - self.means[arm]) / self.plays[arm]
