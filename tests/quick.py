"""Options that make the slow agents quick enough for the suites that cover every agent."""

import pytest
import torch

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
DEVICES = ["cpu", pytest.param("cuda", marks=needs_cuda)]

_SHOWDOWN = {"hidden": [16], "batch_size": 32, "steps": 15, "period": 20}
QUICK = {
    "bbb-paper": {
        "warmup": 15,
        "updates": 3,
        "min_updates": 3,
        "learning_rate": 3e-3,
        "hidden": [24],
    },
    "bbb-plain": {"hidden": [32, 32], "updates": 2, "noise_pseudocount": 5},
    "bootstrap": {"hidden": [16], "members": 3, "updates": 1},
    "ponder-thompson": {"units": 16, "max_steps": 3, "updates": 1, "min_updates": 0.5},
    "ponder-greedy": {"units": 16, "max_steps": 3, "updates": 1, "min_updates": 0.5},
    "neural-ucb": {"hidden": [24], "steps": 200},
    "neural-ts": {"hidden": [24], "steps": 200},
    "neural-linear-paper": _SHOWDOWN,
    "bootstrap-paper": _SHOWDOWN,
    "lin-ucb-paper": {"intercept": True},
    "lin-ts-paper": {"intercept": True},
    "beta-ts": {"reward_range": [-20, 20]},
    "ucb1": {"reward_range": [-20, 20]},
}
for _name in ("auto", "bbb-thompson", "eps-greedy", "greedy", "neural-linear", "dropout"):
    QUICK[_name] = {"updates": 0.3, "hidden": [32]}

BLIND = ("uniform", "thompson", "ucb", "beta-ts", "ucb1")
"""They ignore the context."""
RAW = (
    "square-cb",
    "lin-ucb-paper",
    "lin-ts-paper",
    "neural-linear-paper",
    "bootstrap-paper",
    "beta-ts",
    "ucb1",
)
"""As in their papers, they take rewards in the units that they come in."""
