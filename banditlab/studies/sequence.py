"""Parity as a sequence: PonderNet solves longer cases than it was trained on, by taking more steps.

It is not the paper's task, which is the study `parity`. There, a cell reads the whole vector at
each step. Here, each position reads only itself and the next.
"""

from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import torch
from pydantic import Field, PositiveInt

from banditlab.display.drawing import draw_lines
from banditlab.envs.parity import draw_parity, draw_sequences, is_odd
from banditlab.nn import LocalStep
from banditlab.options import with_defaults
from banditlab.studies.lab import Lab, Trial, gather
from banditlab.studies.pondering import ADAPTIVE, PONDERNET, Examples, PonderSettings, Reasoner
from banditlab.studies.training import Trainer

_KEY = ["method", "seed"]
_LESSON = 40  # updates


# At the paper's β of 0.01, some seeds learn never to halt.
@with_defaults(
    updates=1600, batch_size=64, learning_rate=0.006, max_steps=24, lambda_p=0.1, beta=0.04
)
class Settings(PonderSettings):
    longest: PositiveInt = 16
    """The longest sequence in training."""
    tested: PositiveInt = 96
    """The longest in the test. The summary is of those over half as long as this."""
    depths: tuple[PositiveInt, ...] = (8, 16, 24)
    """The fixed depths to train."""
    limits: tuple[PositiveInt, ...] = Field((8, 16, 24, 48, 72, 96, 192), min_length=1)
    """The step limits under which each model is tested. A fixed depth then takes that many."""
    hidden: PositiveInt = 16
    """The size of each position's state."""
    mastery: float = Field(0.95, ge=0, le=1)
    """Training starts with two elements, and adds one whenever the longest have this accuracy."""
    vectors: bool = False
    """Use the paper's vectors, with zeros among the elements. A length then counts the others, and
    a vector has as many places as the longest: in training, the longest so far."""
    test_rows: PositiveInt = 500
    """Test sequences drawn for each range of lengths."""


PRESETS: dict[str, dict[str, Any]] = {
    "quick": {"updates": 40, "longest": 2, "tested": 8, "max_steps": 3, "test_rows": 50}
    | {"depths": [2], "limits": [2, 8], "learning_rate": 0.03},
}


def run(settings: Settings, lab: Lab) -> dict[str, pd.DataFrame]:
    models = dict.fromkeys((PONDERNET, ADAPTIVE), settings)
    for depth in settings.depths:
        models[f"depth {depth}"] = settings.model_copy(update={"max_steps": depth})
    results = lab.run(
        {
            (method, seed): Trial(partial(train, own, method), settings.updates, seed)
            for method, own in models.items()
            for seed in settings.all_seeds
        }
    )
    lengths, compute = (gather(results, part, _KEY) for part in ("lengths", "compute"))
    by_limit = _summary(compute, "limit")
    with lab.panels("sequence", 3) as panels:
        draw_lines(lengths, "length", "accuracy", "method", panels[0], most=1)
        draw_lines(lengths, "length", "steps", "method", panels[1])
        draw_lines(by_limit.assign(seed=0), "steps", "accuracy", "method", panels[2], most=1)
    return {"summary": _summary(lengths, "lengths"), "compute": by_limit}


def train(settings: Settings, method: str, trainer: Trainer) -> dict[str, Any]:
    def examples(rows: int, shortest: int, longest: int, rng: np.random.Generator) -> Examples:
        if settings.vectors:
            sequences = draw_parity(rows, longest, shortest, longest, rng)
        else:
            sequences = draw_sequences(rng.integers(shortest, longest + 1, rows), longest, rng)
        return torch.from_numpy(sequences), torch.from_numpy(is_odd(sequences))

    def draw(update: int, rng: np.random.Generator) -> Examples:
        reached = model.get_buffer("reached")
        if (longest := int(reached)) < settings.longest and update % _LESSON == 0:
            reached.add_(model.score(examples(200, longest, longest, rng))[0] >= settings.mastery)
        return examples(settings.batch_size, 1, longest, rng)

    model = Reasoner(method, LocalStep(1, settings.hidden, 2), settings)
    # On a fixed schedule, the lengths outrun one seed in five, which then never learns the rule.
    model.register_buffer("reached", torch.tensor(min(2, settings.longest)))
    held_out = partial(
        examples, settings.test_rows, rng=np.random.default_rng([trainer.seed, 0, 1])
    )
    model.fit(trainer, draw, [held_out(1, settings.longest)])

    def scores(tested: Examples, limit: int | None) -> dict[str, float]:
        return dict(zip(("accuracy", "steps"), model.score(tested, limit), strict=True))

    limit = max(settings.limits) if method in (PONDERNET, ADAPTIVE) else None
    ends = sorted(
        {0, settings.longest // 2, settings.longest, settings.tested // 2, settings.tested}
    )
    lengths = [
        {"lengths": f"{low + 1} to {high}", "length": (low + 1 + high) / 2}
        | scores(held_out(low + 1, high), limit)
        for low, high in pairwise(ends)
    ]
    longest = held_out(settings.tested // 2 + 1, settings.tested)
    compute = [{"limit": limit} | scores(longest, limit) for limit in settings.limits]
    return {"lengths": lengths, "compute": compute}


def _summary(scores: pd.DataFrame, by: str) -> pd.DataFrame:
    return scores.groupby(["method", by], sort=False, as_index=False).agg(
        accuracy=("accuracy", "mean"), worst_seed=("accuracy", "min"), steps=("steps", "mean")
    )
