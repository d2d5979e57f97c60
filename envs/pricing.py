"""A bandit from a context sampler and a reward function. Copy this file to start your own.

banditlab run --env envs/pricing.py:Pricing --steps 10000
"""

import numpy as np
from gymnasium import spaces

from banditlab import BanditEnv

PRICES = np.array([5.0, 10.0, 20.0, 40.0])


class Pricing(BanditEnv):
    """Offer each visitor one of four prices. The lower it is, the likelier they are to buy."""

    def __init__(self, member_bonus: float = 10.0) -> None:
        visitor = spaces.Dict(basket=spaces.Box(0, 100, (1,)), member=spaces.Discrete(2))
        super().__init__(visitor, arms=len(PRICES))
        self.member_bonus = member_bonus

    def sample_context(self, rng: np.random.Generator) -> dict:
        return {"basket": rng.uniform(0, 100, 1).astype(np.float32), "member": rng.integers(2)}

    def expected_rewards(self, context: dict) -> np.ndarray:
        budget = 5 + 0.4 * context["basket"][0] + self.member_bonus * context["member"]
        return PRICES / (1 + np.exp((PRICES - budget) / 3))

    def sample_rewards(self, expected: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return PRICES * (rng.random() < expected / PRICES)
