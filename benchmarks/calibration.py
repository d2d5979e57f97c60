"""How often `predict`'s 90% interval holds the true mean, after 3,000 rounds."""

import gymnasium
import numpy as np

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
    for problem in PROBLEMS:
        shares = [coverage(problem, seed) for seed in SEEDS]
        print(f"{problem}: {np.mean(shares):.1%}, by seed {min(shares):.0%} to {max(shares):.0%}")
