"""The figures on `mushroom` over 50,000 rounds, and on `mnist` over 10,000."""

import tomllib

import pandas as pd
from recording import ROOT, main, publish
from trials import measure

TUNED = tomllib.loads((ROOT / "runs/mushroom.toml").read_text())["agents"]
PLAIN = {
    "`bbb-plain`": "bbb-plain",
    "The same network, greedy": "bbb-plain,drawn=none",
    "The same network, ε-greedy": "bbb-plain,drawn=none,exploration=eps-greedy",
}
CONVOLUTIONAL = {
    "`bbb-thompson`, two convolutions": "own_network:agent",
    "With batch norm, shifts and more updates": "own_network:agent,network=pooled,min_updates=0.25",
}


def regrets(problem: str, agents: dict[str, str], seeds: int, rounds: int) -> pd.DataFrame:
    trials = measure(list(agents.values()), [problem], range(100, 100 + seeds), rounds)
    runs = trials.groupby("agent", sort=False)["regret"]
    means = runs.apply(lambda x: f"{x.mean():,.0f} ± {x.sem():,.0f}")
    found = {"Seeds": seeds, "Mean": means, "Worst seed": runs.max().map("{:,.0f}".format)}
    return pd.DataFrame(found).set_axis(list(agents))


def mushroom() -> None:
    baselines = {label: spec for label, spec in TUNED.items() if spec != "bbb-thompson"}
    parts = ({"`bbb-thompson`": "bbb-thompson"}, 100), (baselines, 20), (PLAIN, 5)
    publish("headline.py mushroom", pd.concat(regrets("mushroom", *x, 50_000) for x in parts))


def mnist() -> None:
    agents = {f"`{x}`": x for x in ("neural-ucb", "neural-ts", "auto", "bbb-thompson")}
    publish("headline.py mnist", regrets("mnist", CONVOLUTIONAL | agents, 3, 10_000).iloc[:, 1:])


if __name__ == "__main__":
    main(mushroom, mnist)
