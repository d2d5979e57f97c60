"""The tables of docs/leaderboard.md: runs/suite.toml, plus Jester, the peers and bbb-paper.

BANDITLAB_DATA must name a folder that has the Jester table. Finished runs are kept in runs/out/.
"""

import argparse
import os
import tomllib
from pathlib import Path

import pandas as pd

import banditlab
from banditlab.display.statistics import mean_and_interval

HERE = Path(__file__).parent
SUITE = tomllib.loads((HERE.parent / "runs/suite.toml").read_text())
LARGE_REWARDS = ("mushroom", "wheel", "pocket", "jester")


def environments() -> dict[str, object]:
    path = Path(os.environ["BANDITLAB_DATA"], "jester/jester_40jokes_19181users.csv.gz")
    jokes = list(pd.read_csv(path, nrows=0).columns)
    jester = {"target": "table", "path": str(path), "rewards": jokes[-8:], "order": "shuffled"}
    return {name: name for name in SUITE["env"]} | {"jester": jester}


def peers(problem: str) -> dict[str, str]:
    alpha = 15 if problem in LARGE_REWARDS else 1  # it does not learn the rewards' scale
    return {
        "Vowpal Wabbit": f"{HERE}/peers.py:vowpal_wabbit,flags=--squarecb --gamma_scale 1000",
        "MABWiser LinUCB": f"{HERE}/peers.py:mabwiser,alpha={alpha}",
    }


def play(name: str, agents: object, envs: dict[str, object], seeds: int) -> pd.DataFrame:
    settings = {"steps": SUITE["steps"], "first_seed": SUITE["first_seed"], "seeds": seeds}
    return banditlab.run(agents, envs, **settings, out=f"runs/out/leaderboard-{name}").totals()


def cell(scores: pd.Series) -> str:
    mean, _, high = mean_and_interval(scores.to_numpy())
    digits = 0 if mean >= 10 else 1
    spread = f" ± {high - mean:.{digits}f} ({scores.max():.{digits}f})" if len(scores) > 1 else ""
    return f"{mean:.{digits}f}{spread}"


def print_table(cells: pd.Series) -> None:
    table = cells.unstack(sort=False)
    print("\n| Agent |", " | ".join(table.columns), "|\n|---|" + "---:|" * table.shape[1])
    for agent, row in table.iterrows():
        print(f"| {agent} |", " | ".join(row), "|")


def print_tables(totals: pd.DataFrame) -> None:
    totals = totals.assign(score=100 * totals["regret"] / totals["uniform_regret"])
    for is_hard in (True, False):
        part = totals[totals["env"].isin(SUITE["env"][:7]) == is_hard]
        print_table(part.groupby(["agent", "env"], sort=False)["score"].apply(cell))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--paper", action="store_true", help="add one seed of bbb-paper")
    with_paper, envs, seeds = parser.parse_args().paper, environments(), SUITE["seeds"]
    parts = [play("built-in", SUITE["agents"], envs, seeds)]
    parts += [play(name, peers(name), {name: env}, seeds) for name, env in envs.items()]
    parts += [play("paper", "bbb-paper", envs, seeds=1)] if with_paper else []
    totals = pd.concat(parts, ignore_index=True)
    print_tables(totals)


if __name__ == "__main__":
    main()
