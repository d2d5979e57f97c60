"""Regret where the world changes, and where it only seems to. Name the parts to run, or none.

The last two parts need BANDITLAB_DATA, with a folder `tables`.
"""

import os
from pathlib import Path

from recording import main, publish
from tables import tables_in
from trials import IN_ORDER, labelled, mean_and_worst, means, measure

AGENTS, SEEDS = ["auto", "bbb-thompson"], range(100, 110)
NO_GUARD = ",guards=[forced_exploration,outliers,bounds]"


def changing() -> None:
    swap, bare = "mushroom,drift_at=4000", AGENTS[1] + NO_GUARD
    problems = [swap, "shuffle", "turn", "outage", "new_unit", "seasons", "steady"]
    table = mean_and_worst(measure([*AGENTS, bare], problems, SEEDS, 10_000))
    labels = {swap: "Mushroom, arms swapped", bare: "The same, without the guard for change"}
    publish("change.py changing", labelled(table, **labels))


def awkward() -> None:
    folder = Path(os.environ["BANDITLAB_DATA"], "tables")
    problems = ["nights", "mailings", "bad_start", "newcomers"]
    problems += [f"{folder / name}.csv.gz{IN_ORDER}" for name in ("electricity", "weather")]
    publish("change.py awkward", labelled(mean_and_worst(measure(AGENTS, problems, SEEDS, 10_000))))
    print(means(measure(AGENTS, ["ruin"], SEEDS, 10_000), "losses"))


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
    main(changing, awkward, needless)
