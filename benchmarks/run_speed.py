"""50,000 Mushroom rounds against Vowpal Wabbit, in turns on one core.

Each has its own bare loop, with every context and reward prepared beforehand. Ours is also timed
through the harness, with the environment and the log. `--mabwiser` adds that LinUCB.
"""

import sys
import time

import numpy as np
import pandas as pd
from peers import MabwiserLinUCB
from recording import publish
from threadpoolctl import threadpool_limits
from vowpalwabbit import Workspace

import banditlab
from banditlab.envs.mushroom import MushroomEnv

ROUNDS = 50_000
ENV = MushroomEnv()


def rounds(seed: int) -> tuple[np.ndarray, list[list[float]]]:
    """The contexts, and what each arm pays."""
    rng = np.random.default_rng(seed)
    rows = rng.integers(len(ENV.features), size=ROUNDS)
    harmed = ~ENV.edible[rows] & (rng.random(ROUNDS) < 0.5)
    return ENV.features[rows], np.column_stack([np.zeros(ROUNDS), 5 - 40 * harmed]).tolist()


def vowpal_wabbit_seconds(seed: int) -> float:
    contexts, rewards = rounds(seed)
    texts = ["shared |c " + " ".join(f"f{i}" for i in np.flatnonzero(x)) for x in contexts]
    uniforms = np.random.default_rng(seed + 1).random(ROUNDS).tolist()
    workspace = Workspace("--cb_explore_adf -q ca --squarecb --quiet")
    start = time.perf_counter()
    for text, paid, uniform in zip(texts, rewards, uniforms, strict=True):
        lines = [text, "|a pass", "|a eat"]
        chances = workspace.predict(lines)
        arm = int(uniform > chances[0])
        lines[arm + 1] = f"0:{-paid[arm]}:{chances[arm]} {lines[arm + 1]}"
        workspace.learn(lines)
    return time.perf_counter() - start


def own_seconds(seed: int) -> float:
    contexts, rewards = rounds(seed)
    agent = banditlab.make_agent("bbb-thompson", ENV.observation_space, ENV.action_space, seed=seed)
    start = time.perf_counter()
    for context, paid in zip(contexts, rewards, strict=True):
        arm = agent.act(context)
        agent.update(context, arm, paid[arm])
    return time.perf_counter() - start


def harness_seconds(agent: object, seed: int, steps: int = ROUNDS) -> float:
    results = banditlab.run(agent, steps=steps, seeds=[seed], jobs=1, progress=False)
    return results.totals()["seconds"].item()


def main() -> None:
    timers = {"`bbb-thompson` in a bare loop": own_seconds}
    timers["Through the harness"] = lambda seed: harness_seconds("bbb-thompson", seed)
    if "--mabwiser" in sys.argv:
        timers["MABWiser"] = lambda seed: harness_seconds(MabwiserLinUCB, seed)
    harness_seconds("bbb-thompson", 0, steps=500)  # loads the kernels
    timers["Vowpal Wabbit"] = vowpal_wabbit_seconds
    times = pd.DataFrame(
        {x: timer(seed) for x, timer in timers.items()} for seed in range(100, 105)
    )
    table = {
        "Seconds": times.median(),
        "Over Vowpal Wabbit's": times.div(times["Vowpal Wabbit"], axis=0).median(),
    }
    publish("run_speed.py", pd.DataFrame(table).map("{:.2f}".format))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
