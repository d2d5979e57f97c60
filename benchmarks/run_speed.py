"""A whole 50,000-round Mushroom run against the peers, in turns on one core.

Ours goes through the harness, with the environment. Vowpal Wabbit has its own bare loop, with
every row's text and every reward prepared beforehand. `--mabwiser` adds that LinUCB.
"""

import sys
import time

import numpy as np
from peers import MabwiserLinUCB
from vowpalwabbit import Workspace

import banditlab
from banditlab.envs.mushroom import MushroomEnv

ROUNDS = 50_000


def vowpal_wabbit_seconds(seed: int, rounds: int = ROUNDS) -> float:
    env, rng = MushroomEnv(), np.random.default_rng(seed)
    rows = rng.integers(len(env.features), size=rounds)
    texts = [
        "shared |c " + " ".join(f"f{i}" for i in np.flatnonzero(x)) for x in env.features[rows]
    ]
    harmed = ~env.edible[rows] & (rng.random(rounds) < 0.5)
    costs = np.column_stack([np.zeros(rounds), np.where(harmed, 35, -5)]).tolist()
    uniforms = rng.random(rounds).tolist()
    workspace = Workspace("--cb_explore_adf -q ca --squarecb --quiet")
    start = time.perf_counter()
    for text, cost, uniform in zip(texts, costs, uniforms, strict=True):
        lines = [text, "|a pass", "|a eat"]
        chances = workspace.predict(lines)
        arm = int(uniform > chances[0])
        lines[arm + 1] = f"0:{cost[arm]}:{chances[arm]} {lines[arm + 1]}"
        workspace.learn(lines)
    return time.perf_counter() - start


def seconds(agent: object, seed: int, steps: int = ROUNDS) -> float:
    results = banditlab.run(agent, steps=steps, seeds=[seed], jobs=1, progress=False)
    return results.totals()["seconds"].item()


if __name__ == "__main__":
    seconds("bbb-thompson", 0, steps=500)  # loads the kernels
    for seed in range(100, 103):
        ours, theirs = seconds("bbb-thompson", seed), vowpal_wabbit_seconds(seed)
        line = f"bbb-thompson {ours:.1f} s, Vowpal Wabbit {theirs:.1f} s, ratio {ours / theirs:.2f}"
        if "--mabwiser" in sys.argv:
            line += f"; MABWiser {seconds(MabwiserLinUCB, seed):.1f} s"
        print(line, flush=True)
