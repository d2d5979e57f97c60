"""Regret with 120 arms, Gaussian rewards and features that mean nothing. Uniform play has 100."""

import numpy as np
from gymnasium.spaces import Box

import banditlab


class ManyArms(banditlab.BanditEnv):
    """The means and the noise are standard Gaussian. Each seed has its own means."""

    def __init__(self) -> None:
        super().__init__(Box(-20, 20, (8,)), arms=120)

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple:
        self.means = np.random.default_rng([seed or 0, 1]).normal(size=120)
        return super().reset(seed=seed)

    def sample_context(self, rng: np.random.Generator) -> np.ndarray:
        return rng.standard_normal(8, np.float32)

    def expected_rewards(self, context: np.ndarray) -> np.ndarray:
        return self.means

    def sample_rewards(self, expected: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return rng.normal(expected)


if __name__ == "__main__":
    agents = ["auto", "bbb-thompson", "thompson"]
    results = banditlab.run(agents, ManyArms, steps=10_000, seeds=4, first_seed=100)
    print(results.summary()[["agent", "regret_scaled"]])
