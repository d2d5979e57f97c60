"""The tables of docs/leaderboard.md: runs/suite.toml, Jester, the peers, beta-ts and ucb1.

BANDITLAB_DATA must name a folder that has the Jester table. With `release`, it instead sets `auto`
and `bbb-thompson` beside the last release, in regret and in time.
"""

import os
import sys
import tomllib
from pathlib import Path

import pandas as pd
from ablations import NOISY
from trials import geometric_mean, means, measure, print_table

SUITE = tomllib.loads((Path(__file__).parent.parent / "runs/suite.toml").read_text())
SEEDS = range(SUITE["first_seed"], SUITE["first_seed"] + SUITE["seeds"])
LARGE_REWARDS = ("mushroom", "wheel", "pocket", "jester")
RATES = ["clicks", "blind", "clusters", "shuttle", "magic", "covertype", "adult"]


def problems() -> dict[str, str]:
    path = Path(os.environ["BANDITLAB_DATA"], "jester/jester_40jokes_19181users.csv.gz")
    jokes = ",".join(pd.read_csv(path, nrows=0).columns[-8:])
    jester = f"table,path={path},rewards=[{jokes}],order=shuffled"
    return {name: name for name in SUITE["env"]} | {"jester": jester}


def play(name: str, problem: str) -> pd.DataFrame:
    alpha = 15 if name in LARGE_REWARDS else 1  # MABWiser does not learn the rewards' scale
    peers = {
        "peers:best_wabbit": "Vowpal Wabbit",
        f"peers:mabwiser,alpha={alpha}": "MABWiser LinUCB",
    }
    agents = [*SUITE["agents"], *["beta-ts", "ucb1"] * (name in RATES), *peers]
    trials = measure(agents, [problem], SEEDS, SUITE["steps"])
    return trials.assign(problem=name).replace({"agent": peers})


def cell(scores: pd.Series) -> str:
    digits = 0 if scores.mean() >= 10 else 1
    return f"{scores.mean():.{digits}f} ± {scores.sem():.{digits}f} ({scores.max():.{digits}f})"


def leaderboard() -> None:
    trials = pd.concat(play(*item) for item in problems().items())
    cells = (
        trials.groupby(["agent", "problem"], sort=False)["score"].apply(cell).unstack(sort=False)
    )
    print_table(cells.fillna("").iloc[:, :7])
    print_table(cells.fillna("").iloc[:, 7:])
    scores = means(trials).dropna(axis=1)
    overall = {"Geometric mean": geometric_mean(scores), "Mean rank": scores.rank(axis=1).mean()}
    overall["Seconds a run"] = means(trials, "seconds").mean()
    print_table(pd.DataFrame(overall).dropna().sort_values("Geometric mean").round(1))


def release() -> None:
    named = {problem: name for name, problem in problems().items()}
    for agent in ("bbb-thompson", "auto"):
        agents = [f"{agent}@5433f56", agent]
        trials = pd.concat(
            measure(agents, [problem], range(100, 130 if name in NOISY else 110), SUITE["steps"])
            for problem, name in named.items()
        )
        for column in ("score", "seconds"):
            found = means(trials, column).rename(named)
            print_table(found.round(2))
            ratio = geometric_mean(found.iloc[:, 1] / found.iloc[:, 0])
            print(f"{column}: {ratio:.3f} of the release's")


if __name__ == "__main__":
    release() if "release" in sys.argv else leaderboard()
