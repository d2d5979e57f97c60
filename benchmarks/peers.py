"""Other libraries' agents, adapted to the harness. See requirements.txt."""

import numpy as np
from gymnasium import Space, spaces


class MabwiserLinUCB:
    """MABWiser's LinUCB. An alpha of 15 is the best of the few tried on Mushroom."""

    def __init__(
        self, observation_space: Space, action_space: spaces.Discrete, seed: int, alpha: float = 15
    ) -> None:
        from mabwiser.mab import MAB, LearningPolicy

        arms = list(range(action_space.n))
        self.bandit = MAB(arms, LearningPolicy.LinUCB(alpha=alpha), seed=seed % 2**31)
        # It cannot predict before a fit; a row of zeros teaches it nothing.
        self.bandit.fit([0], [0.0], np.zeros((1, spaces.flatdim(observation_space))))

    def act(self, context: np.ndarray) -> int:
        return self.bandit.predict(context[None])

    def update(self, context: np.ndarray, action: int, reward: float) -> None:
        self.bandit.partial_fit([action], [reward], context[None])
