"""`Encoder.transform` on 20 mixed columns, beside the `act` that follows it in `choose`."""

import time
import timeit
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

import banditlab

ROWS = 100_000


def microseconds(function: Callable[[], object], calls: int = 200) -> float:
    return min(timeit.repeat(function, timer=time.process_time, number=calls)) / calls * 1e6


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    numbers = {f"number {i}": rng.normal(size=ROWS).round(3) for i in range(10)}
    words = {f"word {i}": rng.choice(list("abcdefgh"), ROWS) for i in range(10)}
    frame = pd.DataFrame(numbers | words | {"y": rng.integers(3, size=ROWS)})
    env = banditlab.TableEnv(frame, label="y")
    transform, row = env.encoder.transform, frame.iloc[0].to_dict()
    agent = banditlab.make_agent("bbb-thompson", env.observation_space, env.action_space, seed=0)
    agent.update_batch(transform(frame[:30]), np.arange(30) % 3, rng.random(30))
    act = microseconds(partial(agent.act, transform(row)[0]))
    awkward = {name: f"{row[name]}" for name in numbers} | dict.fromkeys(words, "unseen")
    forms = {
        "a dict": row,
        "a dict of numbers as text and unseen levels": awkward,
        "a dict of gaps": dict.fromkeys(row),
        "a Series": frame.iloc[0],
        "a one-row DataFrame": frame[:1],
    }
    costs = {name: microseconds(partial(transform, form)) for name, form in forms.items()}
    costs[f"each of {ROWS:,} rows"] = microseconds(partial(transform, frame), calls=1) / ROWS
    for name, cost in costs.items():
        print(f"{name}: {cost:.1f} µs, {cost / act:.2f} acts")
