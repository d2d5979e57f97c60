"""A Service's `calls` beside a plain `decide`, and its cost as ever more `items` are seen.

The agent is `auto`, the store is a SQLite file, and a record has ten fields.
"""

import itertools
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from recording import main, publish

import banditlab

RNG, NUMBERS = np.random.default_rng(100), itertools.count()


def record() -> dict:
    numbers = {f"x{at}": x for at, x in enumerate(RNG.normal(size=7).tolist())}
    return numbers | {f"c{at}": f"level {x}" for at, x in enumerate(RNG.integers(5, size=3))}


def offer() -> dict:
    return {f"item {next(NUMBERS)}": record() for _ in range(50)}


def teach(service: banditlab.Service, requests: int, top: int | None = None) -> float:
    """Return the median seconds of a request."""
    times = []
    for _ in range(requests):
        context, items = record(), None if service.arms else offer()
        began = time.perf_counter()
        made = service.decide(context, candidates=items, top=top)
        times.append(time.perf_counter() - began)
        fit = items[made.arm]["x0"] if items else (made.arm == "a") - 0.5
        service.reward(
            made.id, RNG.random() < 0.3 + 0.2 * np.tanh(fit * context["x0"]), arm=made.arm
        )
    service.flush()
    return np.median(times)


def seconds(call, arguments: list[dict]) -> float:
    began = time.perf_counter()
    for own in arguments:
        call(**own)
    return (time.perf_counter() - began) / len(arguments)


def calls() -> None:
    """Each has learned from 2,000 decisions, and then learns no more. They take turns."""
    with tempfile.TemporaryDirectory() as folder:
        kinds = {Path(folder, "a"): {"arms": list("abc")}, Path(folder, "b"): {"candidates": True}}
        for path, kind in kinds.items():
            with banditlab.Service(path, reward_window=0.1, **kind) as service:
                teach(service, 2000)
        plain, ranked = (banditlab.Service(path, reward_window=3600) for path in kinds)
        with plain, ranked:
            times = pd.DataFrame(turn(plain, ranked) for _ in range(15))
    table = {"Milliseconds a decision": 1e3 * times.median()}
    table["Over a plain one"] = times.div(times.iloc[:, 0], axis=0).median()
    publish("request_speed.py calls", pd.DataFrame(table).map("{:.2g}".format))


def turn(plain: banditlab.Service, ranked: banditlab.Service) -> dict[str, float]:
    alone = [{"context": record()} for _ in range(40)]
    offers = [x | {"candidates": offer()} for x in alone]
    batch = {"contexts": [record() for _ in range(1000)]}
    return {
        "`decide`": seconds(plain.decide, alone),
        "With 50 candidates": seconds(ranked.decide, offers),
        "The same, with `top=3`": seconds(ranked.decide, [x | {"top": 3} for x in offers]),
        "`decide_many`, of 1,000": seconds(plain.decide_many, [batch]) / 1000,
    }


def items() -> None:
    """Every candidate is new, and the agent learns meanwhile."""
    rows = {}
    with (
        tempfile.TemporaryDirectory() as folder,
        banditlab.Service(Path(folder, "a"), candidates=True, reward_window=0.1) as service,
    ):
        for seen in range(25_000, 200_001, 25_000):
            took, megabytes = teach(service, 500, top=3), psutil.Process().memory_info().rss / 2**20
            rows[f"{seen:,}"] = {
                "Milliseconds": f"{1e3 * took:.1f}",
                "Megabytes": f"{megabytes:.0f}",
            }
    table = pd.DataFrame(rows).iloc[:, [0, 1, 3, 7]].rename_axis("Items seen")
    publish("request_speed.py items", table)


if __name__ == "__main__":
    main(calls, items)
