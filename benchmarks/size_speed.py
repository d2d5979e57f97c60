"""The mean and the longest round as arms and features grow, over 3,000 rounds of `linear`."""

import time

import numpy as np
from threadpoolctl import threadpool_limits

import banditlab
from banditlab.envs.synthetic import LinearEnv

CASES = [
    ("bbb-thompson", 8, 20),
    ("bbb-thompson", 200, 20),
    ("bbb-thompson", 8, 768),
    ("bbb-thompson", 200, 768),
    ("lin-ucb", 8, 384),
]


def round_times(name: str, arms: int, features: int, rounds: int) -> np.ndarray:
    env, times = LinearEnv(arms=arms, features=features), []
    agent = banditlab.make_agent(name, env.observation_space, env.action_space, seed=100)
    context, _ = env.reset(seed=100)
    for _ in range(rounds):
        start = time.process_time()
        action = agent.act(context)
        following, reward, *_ = env.step(action)
        agent.update(context, action, reward)
        times.append(time.process_time() - start)
        context = following
    return 1e3 * np.array(times)


if __name__ == "__main__":
    with threadpool_limits(1):
        for name, arms, features in CASES:
            round_times(name, arms, features, rounds=5)  # loads the kernels
            times = round_times(name, arms, features, rounds=3000)
            size = f"{name}, {arms} arms, {features} features"
            print(f"{size}: mean {times.mean():.2f} ms, longest {times.max():.0f} ms", flush=True)
