"""How long `act` waits while a second thread updates the same agent, beside a refit's length."""

import threading
import time

import gymnasium
import numpy as np
from threadpoolctl import threadpool_limits

import banditlab

ROUNDS = 60_000


def timed(call, *arguments) -> float:
    start = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - start


def measure(name: str) -> None:
    env = gymnasium.make(f"banditlab/{name}-v0")
    agent = banditlab.make_agent("bbb-thompson", env.observation_space, env.action_space, seed=0)
    rounds, context = [], env.reset(seed=0)[0]
    for step in range(ROUNDS):
        following, reward, *_ = env.step(arm := step % env.action_space.n)
        rounds.append((context, arm, reward))
        context = following
    for round_ in rounds[:500]:  # compiles
        agent.update(*round_), agent.act(context)
    updates, acts = [], []
    learner = threading.Thread(
        target=lambda: updates.extend(timed(agent.update, *x) for x in rounds[500:])
    )
    learner.start()
    while learner.is_alive():
        acts.append(timed(agent.act, context))
        time.sleep(0.001)
    median, p99, longest = 1000 * np.quantile(acts, [0.5, 0.99, 1])
    print(
        f"{name}: longest update {1000 * max(updates):.0f} ms; act: median {median:.2f} ms, "
        f"99th percentile {p99:.1f} ms, longest {longest:.1f} ms"
    )


if __name__ == "__main__":
    with threadpool_limits(1):
        for problem in ("Mushroom", "Clicks", "Clusters"):
            measure(problem)
