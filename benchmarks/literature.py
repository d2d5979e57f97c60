"""Mistakes in 10,000 shuffled rows, none twice, as in the repository yanshuotan/bart-playground.

Mushroom has only 8,124 rows. BANDITLAB_DATA must name a folder that has the other tables.
"""

import pandas as pd
from recording import publish
from trials import labelled, means, measure

EDIBLE_OR_NOT = "literature:edible_or_not"
PROBLEMS = {f"{name},order=shuffled": 10_000 for name in ("magic", "shuttle", "adult")}


def edible_or_not() -> object:
    from banditlab import TableEnv  # late, as `trials` needs
    from banditlab.data.datasets.mushroom import embedded_mushrooms

    features, edible = embedded_mushrooms()
    return TableEnv(features.assign(edible=edible), label="edible", order="shuffled")


if __name__ == "__main__":
    trials = pd.concat(
        measure(["auto", "bbb-thompson"], [problem], range(100, 104), rounds)
        for problem, rounds in (PROBLEMS | {EDIBLE_OR_NOT: 8124}).items()
    )
    table = means(trials, "regret").T.set_axis(["Magic", "Shuttle", "Adult", "Mushroom"], axis=1)
    table.loc["Thompson sampling with BART"] = 1517, 154, 1572, 54  # as its authors stored them
    publish("literature.py", labelled(table.map("{:,.0f}".format)))
