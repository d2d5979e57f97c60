"""Mistakes on a folder of classification tables, each a CSV file with a column `label`.

Every other table, from the first in the alphabet, may be tuned on; the halves are reported apart.
Stop it at any time, and the same command resumes.
"""

import argparse
import os
import sys
from pathlib import Path

import pandas as pd
from recording import publish
from trials import PEERS, geometric_mean, labelled, means, measure

AGENTS = ["bbb-thompson", "auto", "greedy", "lin-ucb", *PEERS]


def tables_in(folder: Path) -> list[Path]:
    paths = sorted([*folder.glob("*.csv"), *folder.glob("*.csv.gz")])
    return [path for path in paths if "label" in pd.read_csv(path, nrows=0)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "folder", type=Path, nargs="?", help="by default, tables/ in BANDITLAB_DATA"
    )
    parser.add_argument(
        "--agent", action="append", help="see trials.py; the first is the yardstick"
    )
    parser.add_argument("--rounds", type=int, default=5000)
    parser.add_argument("--first-seed", type=int, default=100)
    parser.add_argument("--seeds", type=int, default=3)
    given = parser.parse_args()
    if not (
        paths := tables_in(folder := given.folder or Path(os.environ["BANDITLAB_DATA"], "tables"))
    ):
        parser.error(f"{folder} has no CSV file with a column label")
    seeds = range(given.first_seed, given.first_seed + given.seeds)
    trials = measure(given.agent or AGENTS, paths, seeds, given.rounds)
    mistakes, seconds = means(trials, "regret"), means(trials, "seconds")
    ratios, ranks = mistakes.div(mistakes.iloc[:, 0], axis=0), mistakes.rank(axis=1)
    by_seed = trials.pivot_table("regret", ["seed", "problem"], "agent", sort=False)
    summary = {
        "Mistakes": geometric_mean(ratios),
        "Tuned half": geometric_mean(ratios[::2]),
        "Other half": geometric_mean(ratios[1::2]),
        "Worst seed": by_seed.div(by_seed.iloc[:, 0], axis=0)
        .groupby("seed")
        .apply(geometric_mean)
        .max(),
        "Mean rank": ranks.mean(),
        "Wins": mistakes.eq(mistakes.min(axis=1), axis=0).sum(),
        "Time": geometric_mean(seconds.div(seconds.iloc[:, 0], axis=0)),
    }
    print(mistakes.round().to_string())
    table = labelled(pd.DataFrame(summary).map("{:.2f}".format).assign(Wins=summary["Wins"]))
    publish("your own tables" if sys.argv[1:] else "tables.py", table)


if __name__ == "__main__":
    main()
