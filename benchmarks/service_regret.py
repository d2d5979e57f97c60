"""Regret through a Service beside the harness's, and what text is worth in routing prompts.

Run it with `late`, `routing`, or neither for both. `routing` needs BANDITLAB_DATA.
Time is simulated: each decision takes a second.
"""

import os
import sys
import tempfile
from collections import deque
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import gymnasium
import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import banditlab

ROUNDS, DELAY, FLOOR, SEEDS = 10_000, 100, 0.01, range(100, 105)


@contextmanager
def simulated(arms, **settings):
    """Yield a service, and a function that moves its clock on."""
    now = [1.8e9]
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch("time.time", lambda: now[0]),
        banditlab.Service(Path(folder, "store.db"), arms, floor=FLOOR, **settings) as service,
    ):

        def tick():
            now[0] += 1
            if now[0] % 10 == 0:
                service.flush()

        yield service, tick


def through_service(name: str, seed: int) -> float:
    """Rewards come just before their windows close, and those of 0 are never sent."""
    env = gymnasium.make(banditlab.envs.ENVIRONMENTS[name]).unwrapped
    context, _ = env.reset(seed=seed)
    regret, uniform, waiting = 0.0, 0.0, deque()
    with simulated(range(env.action_space.n), reward_window=DELAY + 0.5) as (service, tick):
        for _ in range(ROUNDS):
            made = service.decide({f"x{at}": value for at, value in enumerate(context.tolist())})
            _, reward, _, _, info = env.step(int(made.arm))
            means = np.array(info["expected_rewards"])
            regret += means.max() - means[int(made.arm)]
            uniform += means.max() - means.mean()
            waiting.append((made.id, reward))
            if len(waiting) > DELAY and (oldest := waiting.popleft())[1]:
                service.reward(*oldest)
            context, _ = env.reset()
            tick()
    return 100 * regret / uniform


def late() -> None:
    for name in ("clicks", "mushroom"):
        settings = {"steps": ROUNDS, "delay": DELAY, "keep_log": True, "floor": FLOOR}
        totals = banditlab.run(
            "auto", name, seeds=SEEDS, jobs=1, progress=False, **settings
        ).totals()
        scores = pd.DataFrame({"harness": 100 * totals["regret"] / totals["uniform_regret"]})
        scores["service"] = [through_service(name, seed) for seed in SEEDS]
        print(name, scores.agg(["mean", "sem", "max"]).round(2), sep="\n", flush=True)


def routing() -> None:
    """The stronger model is priced at its mean lead, so that neither is better on average."""
    table = pd.read_csv(Path(os.environ["BANDITLAB_DATA"], "routing/routellm.csv.gz"))
    table["gpt4"] -= table["gpt4"].mean() - table["mixtral"].mean()
    earned = {}
    for seed in SEEDS[:3]:
        for text in ([], ["prompt"]):
            rewards = []
            with simulated(["mixtral", "gpt4"], reward_window=0.5, text=text) as (service, tick):
                for row in table.sample(frac=1, random_state=seed).to_dict("records"):
                    made = service.decide({name: row[name] for name in text})
                    rewards.append(row[made.arm])
                    service.reward(made.id, rewards[-1])
                    tick()
            earned.setdefault("with text" if text else "without", []).append(np.mean(rewards))
    scores = pd.DataFrame(earned).assign(gain=lambda x: x["with text"] - x["without"])
    print(scores.agg(["mean", "sem", "min"]).round(4), flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        for part in sys.argv[1:] or ("late", "routing"):
            globals()[part]()
