"""Mushroom with late feedback, and with arms that swap: regret a round, before and after."""

import banditlab

AGENTS = ["bbb-thompson", "lin-ts", "neural-linear"]
SETTINGS = {"steps": 20_000, "seeds": 4, "first_seed": 100}
WINDOWS = [(7_000, 8_000), (8_000, 9_000), (18_000, 20_000)]


def report(title: str, results: banditlab.Results) -> None:
    rounds = results.to_frame()
    table = results.summary().set_index("agent")[["regret_mean", "regret_worst"]].round()
    for start, end in WINDOWS:
        window = rounds[rounds["step"].between(start + 1, end)]
        rates = window.groupby(["agent", "seed"])["regret"].mean().groupby("agent")
        table[f"{start}-{end}"] = rates.mean().round(2)
    table["worst at the end"] = rates.max().round(2)
    print(title, table.to_string(), sep="\n", flush=True)


if __name__ == "__main__":
    report("100 rounds late", banditlab.run(AGENTS, delay=100, **SETTINGS))
    forgetful = [*(f"{agent},memory=3000" for agent in AGENTS), AGENTS[0]]
    report("Swap at 8,000", banditlab.run(forgetful, "mushroom,drift_at=8000", **SETTINGS))
