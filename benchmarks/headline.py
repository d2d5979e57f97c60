"""The figures on Mushroom over 50,000 rounds, and on MNIST over 10,000: `mushroom` or `mnist`."""

import sys
import tomllib
from pathlib import Path

from trials import measure, print_table

TUNED = tomllib.loads((Path(__file__).parent.parent / "runs/mushroom.toml").read_text())["agents"]
PLAIN = ["bbb-plain", "bbb-plain,drawn=none", "bbb-plain,drawn=none,exploration=eps-greedy"]
BASELINES = [spec for spec in TUNED.values() if spec != "bbb-thompson"]
PARTS = {
    "mushroom": [
        (["bbb-thompson"], 100, 50_000),
        (BASELINES, 20, 50_000),
        (["auto", *PLAIN], 5, 50_000),
    ],
    "mnist": [(["neural-ucb", "neural-ts", "auto", "bbb-thompson"], 3, 10_000)],
}

if __name__ == "__main__":
    for problem in sys.argv[1:] or PARTS:
        for agents, seeds, rounds in PARTS[problem]:
            trials = measure(agents, [problem], range(100, 100 + seeds), rounds)
            figures = trials.groupby("agent", sort=False)["regret"].agg(
                ["count", "mean", "sem", "max"]
            )
            print_table(figures.map("{:,.0f}".format))
