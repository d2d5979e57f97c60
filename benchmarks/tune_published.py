"""The search behind the published baselines' defaults: four values of each one's main setting.

Each is played on the same problems with seed 0. A score is the geometric mean of its regrets.
"""

from trials import geometric_mean, means, measure

PROBLEMS = ["pocket", "waves", "clicks", "clusters", "mushroom", "shuttle", "covertype"]
GRIDS = {
    "neural-ucb": ("nu", [0.01, 0.03, 0.1, 0.3]),
    "neural-ts": ("nu", [0.005, 0.015, 0.05, 0.15]),
    "square-cb": ("gamma_scale", [3, 10, 30, 100]),
    "lin-ucb-paper": ("alpha", [0.1, 0.3, 1, 3]),
    "lin-ts-paper": ("v", [0.03, 0.1, 0.3, 1]),
    "neural-linear-paper": ("b0", [0.2, 1, 6, 30]),
    "bootstrap-paper": ("p", [0.5, 0.8, 0.95, 1]),
}

if __name__ == "__main__":
    for name, (option, values) in GRIDS.items():
        trials = measure([f"{name},{option}={x}" for x in values], PROBLEMS, range(1), 10_000)
        print(geometric_mean(means(trials)).round(1).to_string(), flush=True)
