"""The tables of docs/leaderboard.md: runs/suite.toml, Jester, the peers, beta-ts and ucb1.

BANDITLAB_DATA must name a folder that has the Jester table.
"""

import os
import tomllib
from pathlib import Path

import pandas as pd
from recording import main, publish
from trials import geometric_mean, labelled, means, measure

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


def leaderboard() -> None:
    trials = pd.concat(play(*item) for item in problems().items())
    scores, worst = means(trials).T, trials.pivot_table("score", "agent", "problem", "max")
    cells = (scores.map(short) + " (" + worst.map(short) + ")").where(scores.notna(), "")
    overall = geometric_mean(scores.dropna().T).sort_values()
    cells = cells.loc[[*overall.index, *scores.index.difference(overall.index)], scores.columns]
    cells.insert(0, "All 14", overall.map("{:.1f}".format))
    publish("leaderboard.py, first half", labelled(cells.fillna("").iloc[:, :8]))
    publish("leaderboard.py, second half", labelled(cells.iloc[:, 8:]))
    peers = overall[["auto", "MABWiser LinUCB", "Vowpal Wabbit"]].map("{:.0f}".format)
    heading = "Regret on 14 problems, with uniform play at 100"
    publish("leaderboard.py, peers", labelled(peers.to_frame(heading)))


def short(score: float) -> str:
    return f"{score:.0f}" if score >= 10 else f"{score:.1f}"


if __name__ == "__main__":
    main(leaderboard)
