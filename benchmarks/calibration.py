"""How often `predict`'s 90% interval holds the true mean, after 3,000 rounds."""

from itertools import product

import gymnasium
import numpy as np
import pandas as pd
from recording import publish, resumed

import banditlab

PROBLEMS, SEEDS = ["clicks", "blind", "linear", "waves"], range(100, 120)


def coverage(problem: str, seed: int) -> float:
    env = gymnasium.make(f"banditlab/{problem.capitalize()}-v0").unwrapped
    agent = banditlab.make_agent("bbb-thompson", env.observation_space, env.action_space, seed=seed)
    context, _ = env.reset(seed=seed)
    for _ in range(3000):
        action = agent.act(context)
        following, reward, *_ = env.step(action)
        agent.update(context, action, reward)
        context = following
    fresh = [env.sample_context(env.np_random) for _ in range(500)]
    mean, std = agent.predict(fresh)
    return (np.abs(mean - list(map(env.expected_rewards, fresh))) < 1.645 * std).mean()


if __name__ == "__main__":
    shares = np.reshape(resumed(coverage, product(PROBLEMS, SEEDS)), (len(PROBLEMS), -1))
    rows = {"Mean": shares.mean(axis=1), "Worst seed": shares.min(axis=1)}
    table = pd.DataFrame(rows, [f"`{x}`" for x in PROBLEMS]).T
    publish("calibration.py", table.map("{:.0%}".format))
