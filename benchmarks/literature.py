"""Mistakes in 10,000 shuffled rows, none twice, as in the repository yanshuotan/bart-playground.

Mushroom has only 8,124 rows. BANDITLAB_DATA must name a folder that has the other tables.
"""

from trials import measure, print_table

EDIBLE_OR_NOT = "literature:edible_or_not"
PROBLEMS = {f"{name},order=shuffled": 10_000 for name in ("magic", "shuttle", "adult")}


def edible_or_not() -> object:
    from banditlab import TableEnv  # late, as `trials` needs
    from banditlab.data.datasets.mushroom import embedded_mushrooms

    features, edible = embedded_mushrooms()
    return TableEnv(features.assign(edible=edible), label="edible", order="shuffled")


if __name__ == "__main__":
    for problem, rounds in (PROBLEMS | {EDIBLE_OR_NOT: 8124}).items():
        trials = measure(["auto", "bbb-thompson"], [problem], range(100, 104), rounds)
        print_table(trials.groupby(["problem", "agent"])["regret"].agg(["mean", "max"]).round())
