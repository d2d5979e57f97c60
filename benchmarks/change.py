"""Regret where the world changes, with and without the guard that notices it."""

from trials import measure, print_table

PROBLEMS = ["mushroom,drift_at=4000", "shuffle", "turn", "outage", "new_unit", "seasons", "steady"]
AGENTS = ["auto", "bbb-thompson", "bbb-thompson,guards=[forced_exploration,outliers,bounds]"]

if __name__ == "__main__":
    trials = measure(AGENTS, PROBLEMS, range(100, 110), 10_000)
    cells = trials.groupby(["agent", "problem"], sort=False)["score"].agg(["mean", "max"])
    print_table(cells.apply(lambda x: "{:.1f} ({:.1f})".format(*x), axis=1).unstack(sort=False))
