"""The time of a user's own loop: with default threads, with one, and in the last release.

Each timing is a process of its own, and they take turns. Run it on an idle machine.
"""

import os
import subprocess
import sys

import pandas as pd
from recording import ROOT
from trials import checkout

RELEASE = "5433f56"
LOOP = """
import sys, time, gymnasium, banditlab
env = gymnasium.make(f"banditlab/{sys.argv[2]}-v0")
for rounds in (300, int(sys.argv[3])):  # the first loads the kernels
    agent = banditlab.make_agent(sys.argv[1], env.observation_space, env.action_space, seed=100)
    context, _ = env.reset(seed=100)
    began = time.perf_counter()
    for _ in range(rounds):
        following, reward, *_ = env.step(action := agent.act(context))
        agent.update(context, action, reward)
        context = following
print(time.perf_counter() - began)
"""
CASES = [
    ("bbb-thompson", "Mushroom", "50000"),
    ("bbb-thompson", "Steady", "10000"),
    ("bbb-thompson", "Clicks", "10000"),
    ("auto", "Clicks", "10000"),
]


def seconds(case: tuple[str, ...], folder: object, **threads: str) -> float:
    env = {name: value for name, value in os.environ.items() if "NUM_THREADS" not in name}
    command = [sys.executable, "-c", LOOP, *case]
    return float(subprocess.check_output(command, cwd=str(folder), env=env | threads))


def least_times(case: tuple[str, ...]) -> pd.Series:
    turns = [
        {
            "Default threads": seconds(case, ROOT),
            "One thread": seconds(case, ROOT, OMP_NUM_THREADS="1"),
            "0.3.0, one thread": seconds(case, checkout(RELEASE), OMP_NUM_THREADS="1"),
        }
        for _ in range(3)
    ]
    return pd.DataFrame(turns).min()


if __name__ == "__main__":
    print(
        pd.DataFrame({" ".join(case): least_times(case) for case in CASES}).T.round(2).to_string()
    )
