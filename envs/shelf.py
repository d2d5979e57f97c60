"""A plain Gymnasium environment, with masks, episodes that end, and actions that start at 1.

banditlab run --env envs/shelf.py:Shelf --steps 5000
"""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

APPEAL = np.array([[0.8, 0.5, 0.1], [0.2, 0.7, 0.4], [0.1, 0.3, 0.9]])  # customer × product


class Shelf(gymnasium.Env):
    """Recommend product 1, 2 or 3. One is out of stock each round; a day has ten customers."""

    def __init__(self) -> None:
        self.observation_space = spaces.Discrete(3)
        self.action_space = spaces.Discrete(3, start=1)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[int, dict]:
        super().reset(seed=seed)
        self.served = 0
        return self.next_customer()

    def step(self, action: int) -> tuple[int, float, bool, bool, dict]:
        chances = APPEAL[self.customer].copy()
        sold = self.np_random.random() < chances[action - 1]
        self.served += 1
        customer, info = self.next_customer()
        # expected_rewards is for the round just played, and the mask for the one to come.
        return customer, float(sold), self.served == 10, False, info | {"expected_rewards": chances}

    def next_customer(self) -> tuple[int, dict]:
        self.customer, out_of_stock = self.np_random.integers(3, size=2).tolist()
        return self.customer, {"action_mask": (np.arange(3) != out_of_stock).astype(np.int8)}
