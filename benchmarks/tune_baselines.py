"""Random search for the greedy baselines on Mushroom, on seeds below 100.

It starts from the defaults that they share with bbb-thompson, and tries about as many settings
as were tried on Mushroom for that agent. Each finished step is kept under runs/out/.
"""

import numpy as np
from recording import JOBS, OUT

import banditlab

SETTINGS, FINALISTS = 50, 8
RANGES = {
    "learning_rate": (5e-4, 2e-2),
    "anchor": (0.003, 3),
    "ridge": (0.1, 100),
    "warmup": (3, 300),
    "priority": (0.2, 0.9),
    "decay_after": (50, 500),
}


def random_options(rng: np.random.Generator) -> str:
    options = {name: np.exp(rng.uniform(*np.log(bounds))) for name, bounds in RANGES.items()}
    options["warmup"], options["decay_after"] = int(options["warmup"]), int(options["decay_after"])
    switches = [f"{name}={str(rng.random() < 0.6).lower()}" for name in ("linear", "radial")]
    return ",".join([*switches, *(f"{name}={x:.3g}" for name, x in options.items())])


def ranked(agents: list[str], steps: int, seeds: range, out: str) -> list[str]:
    """Best first, by regret at 50,000 rounds as extrapolated from the last third of a run."""
    rounds = banditlab.run(agents, steps=steps, seeds=seeds, jobs=JOBS, out=OUT / out).to_frame()
    late = rounds[rounds["step"] > steps * 2 / 3]
    so_far, rate = (part.groupby("agent")["regret"].mean() for part in (rounds, late))
    return list((so_far * steps + rate * (50_000 - steps)).sort_values().index)


if __name__ == "__main__":
    for epsilon in (0, 0.01, 0.05):
        rng, base = np.random.default_rng(0), f"eps-greedy,epsilon={epsilon}"
        agents = [base, *(f"{base},{random_options(rng)}" for _ in range(SETTINGS - 1))]
        finalists = ranked(agents, 6_000, range(4), f"search-{epsilon}")[:FINALISTS]
        # A greedy agent fails on a few seeds and badly, so it takes many to judge one.
        print(ranked(finalists, 20_000, range(4, 24), f"final-{epsilon}")[0], flush=True)
