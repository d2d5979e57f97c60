"""`decide` on 100,000 rows, and `choose` on a raw row, each as a share of one `act`."""

import timeit
import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import banditlab

AGENTS = ["bbb-thompson", "lin-ts", "lin-ucb"]
ROWS = 100_000


def customers(rng: np.random.Generator, rows: int = 3000) -> pd.DataFrame:
    numbers = {f"n{i}": rng.normal(size=rows) for i in range(10)}
    categories = {f"c{i}": rng.choice(list("abcde"), rows) for i in range(10)}
    return pd.DataFrame(numbers | categories | {"plan": np.digitize(numbers["n0"], [-1, 0, 1])})


def seconds(call: object, number: int) -> float:
    return min(timeit.repeat(call, number=number, repeat=3)) / number


def main() -> None:
    table = customers(np.random.default_rng(0))
    envs = {"mushroom": "mushroom", "linear": "linear", "wheel": "wheel"}
    envs["table"] = banditlab.TableEnv(table, label="plan")
    results = banditlab.run(AGENTS, envs, steps=2000, seeds=[100], save_agents=True, progress=False)
    for env, name in results.summary()[["env", "agent"]].to_numpy():
        agent = results.agent(name, env=env)
        contexts = np.tile([agent.observation_space.sample() for _ in range(100)], (ROWS // 100, 1))
        act = seconds(partial(agent.act, contexts[0]), 2000)
        decide = seconds(partial(agent.decide, contexts), 1) / ROWS
        tracemalloc.start()
        agent.decide(contexts)
        peak = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        line = f"{env:9}{name:13} act {act * 1e6:3.0f} µs, decide {decide / act:.2f}, {peak:.0f} MB"
        if env == "table":
            line += (
                f", choose {seconds(partial(agent.choose, dict(table.iloc[0])), 2000) / act:.1f}"
            )
        print(line, flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
