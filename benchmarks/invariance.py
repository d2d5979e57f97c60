"""Mushroom regret, in the original units, when the problem is disguised."""

import gymnasium
import numpy as np

import banditlab


class Disguised(gymnasium.Wrapper):
    """The agent sees the disguise; `expected_rewards`, and so regret, keeps its units."""

    def __init__(
        self, swap: bool = False, shuffle: bool = False, scale: float = 1, shift: float = 0
    ) -> None:
        super().__init__(gymnasium.make("banditlab/Mushroom-v0"))
        self.arms = [1, 0] if swap else [0, 1]
        self.columns = np.random.default_rng(0).permutation(117) if shuffle else np.arange(117)
        self.scale, self.shift = scale, shift

    def reset(self, **arguments: object) -> tuple:
        context, info = self.env.reset(**arguments)
        return context[self.columns], info

    def step(self, action: int) -> tuple:
        context, reward, *ends, info = self.env.step(self.arms[action])
        info = {"expected_rewards": info["expected_rewards"][self.arms]}
        return context[self.columns], self.scale * reward + self.shift, *ends, info


if __name__ == "__main__":
    disguises = {
        "arms swapped": {"swap": True},
        "columns shuffled": {"shuffle": True},
        "rewards × 1000 + 50,000": {"scale": 1000, "shift": 50_000},
        "rewards × 0.001 - 7": {"scale": 0.001, "shift": -7},
    }
    envs = {label: {"target": Disguised, **options} for label, options in disguises.items()}
    summary = banditlab.run("bbb-thompson", envs, seeds=5, first_seed=100).summary()
    print(summary[["env", "regret_mean", "regret_low", "regret_high", "regret_worst"]].round())
