"""A small log whose truth is known: the young like coupons, and everyone else e-mail."""

import numpy as np
import pandas as pd

import banditlab

ARMS = ["call", "coupon", "email"]
COLUMNS = {"action": "offer", "reward": "bought", "propensity": "chance"}


def means(frame):
    young = frame["age"].to_numpy() < 40
    return np.column_stack([0.1 + 0 * young, 0.1 + 0.6 * young, 0.6 - 0.4 * young])


def campaign(rows=1200, seed=0, chances=(0.25, 0.25, 0.5)):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "age": rng.integers(20, 60, rows),
            "city": rng.choice(["Oslo", "Rome", "Zürich"], rows),
            "balance": rng.normal(0, 100, rows).round(2),
        }
    )
    arms = rng.choice(3, rows, p=chances)
    bought = (rng.random(rows) < means(frame)[np.arange(rows), arms]) * 1
    return frame.assign(offer=np.take(ARMS, arms), chance=np.take(chances, arms), bought=bought)


def read(table, **options):
    return banditlab.read_log(table, **COLUMNS | options)


def evaluate(log, policies, **options):
    """The summary by label, with a quick reward model."""
    options = {"reward_model": "lin-ts", "folds": 2, "progress": False} | options
    return banditlab.evaluate(log, policies, **options).summary().set_index("policy")
