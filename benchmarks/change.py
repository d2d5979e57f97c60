"""Regret where the world changes, and where it only seems to. Name the parts to run, or none.

The last two parts need BANDITLAB_DATA, with a folder `tables`.
"""

import os
import sys
from pathlib import Path

import pandas as pd
from tables import tables_in
from trials import IN_ORDER, mean_and_worst, means, measure, print_table

AGENTS, SEEDS = ["auto", "bbb-thompson"], range(100, 110)
NO_GUARD = ",guards=[forced_exploration,outliers,bounds]"


def changing() -> None:
    swap = "mushroom,drift_at=4000"
    problems = [swap, "shuffle", "turn", "outage", "new_unit", "seasons", "steady"]
    print_table(mean_and_worst(measure([*AGENTS, AGENTS[1] + NO_GUARD], problems, SEEDS, 10_000)))


def awkward() -> None:
    trials = measure(
        AGENTS, ["nights", "mailings", "bad_start", "newcomers", "ruin"], SEEDS, 10_000
    )
    print_table(mean_and_worst(trials))
    print_table(pd.concat({x: means(trials, x) for x in ("changes", "losses")}))


def ordered() -> None:
    folder = Path(os.environ["BANDITLAB_DATA"], "tables")
    paths = [f"{folder / name}.csv.gz{IN_ORDER}" for name in ("electricity", "weather")]
    print_table(mean_and_worst(measure([*AGENTS, AGENTS[1] + NO_GUARD], paths, SEEDS, 10_000)))


def needless() -> None:
    """What the guard costs on shuffled tables and on `wheel`, where nothing changes."""
    tables = tables_in(Path(os.environ["BANDITLAB_DATA"], "tables"))
    for agent in AGENTS:
        for problems, seeds, rounds in (
            (tables, range(100, 103), 5000),
            (["wheel"], SEEDS, 10_000),
        ):
            trials = measure([agent], problems, seeds, rounds)
            print(
                f"{agent} adopted a change in {(trials['changes'] > 0).sum()} of {len(trials)} runs"
            )
            for _, trial in trials.query("changes > 0").iterrows():
                problem = next(x for x in problems if trial["problem"] in str(x))
                plain = measure([agent + NO_GUARD], [problem], [trial["seed"]], rounds)[
                    "score"
                ].item()
                print(
                    *trial[["problem", "seed", "score"]], "and without the guard", plain, flush=True
                )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (changing, awkward, ordered, needless)}
    for name in sys.argv[1:] or parts:
        parts[name]()
