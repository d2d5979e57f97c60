"""PonderNet on parity: interpolation, extrapolation and the sweep over λₚ (section 3.1)."""

from functools import partial
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
import torch
from pydantic import Field, NonNegativeFloat, PositiveInt

from banditlab.display.drawing import draw_lines
from banditlab.envs.parity import draw_parity, is_odd
from banditlab.nn import GRUStep, MLPStep, RNNStep
from banditlab.options import with_defaults
from banditlab.studies.lab import Lab, Trial, gather
from banditlab.studies.pondering import (
    ADAPTIVE,
    ONE_STEP,
    PONDERNET,
    Examples,
    PonderSettings,
    Reasoner,
    draw_learning,
)
from banditlab.studies.training import Trainer

_STEPS: dict[str, Any] = {"rnn": RNNStep, "gru": GRUStep, "mlp": MLPStep}
_KEY = ["experiment", "method", "seed"]


@with_defaults(
    updates=8000,
    max_steps=4,
    weight_decay=0.03,
    lambda_p=0.9,
    beta=0.02,
    every_step=1.0,
    tau=0.03,
    halt_bias=-2.0,
)
class Settings(PonderSettings):
    elements: int = Field(16, ge=1)
    """The length of a vector in interpolation and the sweep."""
    extrapolation_elements: int = Field(12, ge=0)
    """The length in extrapolation, which trains with up to half of them set. 0 leaves it out."""
    extrapolation_weight_decay: NonNegativeFloat = 1.0
    """The weight decay in extrapolation. With little of it, no model extrapolates."""
    hidden: PositiveInt = 32
    """Units of the step module."""
    step: Literal["rnn", "gru", "mlp"] = "mlp"
    """The step module. The paper has a tanh RNN."""
    sweep: tuple[Annotated[float, Field(gt=0, lt=1)], ...] = (0.1, 0.5)
    """Values of λₚ to try. The sweep also has β = 0, and every_step = 0."""
    curriculum: float = Field(0, ge=0, le=1)
    """Share of the updates over which the most elements set rises from 2 to its full value."""
    test_rows: PositiveInt = 2000
    """Test vectors drawn for each difficulty."""


PRESETS: dict[str, dict[str, Any]] = {
    "quick": {"updates": 60, "elements": 2, "extrapolation_elements": 4, "sweep": [0.9]}
    | {"hidden": 16, "max_steps": 3, "test_rows": 100, "learning_rate": 0.03},
    # The paper gives no training length.
    "paper": {"updates": 1_000_000, "elements": 64, "extrapolation_elements": 96, "hidden": 128}
    | {"max_steps": 20, "lambda_p": 0.2, "learning_rate": 3e-4, "anneal": False, "seeds": 10}
    | {"step": "rnn", "beta": 0.01, "every_step": 0, "tau": 0.001, "halt_bias": 1}
    | {"weight_decay": 0, "extrapolation_weight_decay": 0}
    | {"sweep": [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9]},
}


def run(settings: Settings, lab: Lab) -> dict[str, pd.DataFrame]:
    results = lab.run(
        {
            (experiment, label, seed): Trial(train, settings.updates, seed)
            for (experiment, label), train in _models(settings).items()
            for seed in settings.all_seeds
        }
    )
    scores, history = (gather(results, part, _KEY) for part in ("scores", "history"))
    for experiment, rows in scores.groupby("experiment"):
        with lab.panels(str(experiment), 4) as panels:
            draw_lines(rows, "difficulty", "accuracy", "method", panels[0], most=1)
            draw_lines(rows, "difficulty", "steps", "method", panels[1])
            draw_learning(history[history["experiment"] == experiment], panels[2:])
    tested = scores[(scores["experiment"] != "extrapolation") | ~scores["trained on"]]
    by_seed = tested.groupby(_KEY, sort=False)[["accuracy", "steps"]].mean()
    summary = by_seed.groupby(_KEY[:2], sort=False).agg(
        accuracy=("accuracy", "mean"), worst_seed=("accuracy", "min"), steps=("steps", "mean")
    )
    compared = scores[scores["experiment"] != "sweep"]
    by_difficulty = compared.groupby([*_KEY[:2], "difficulty"], sort=False)[["accuracy", "steps"]]
    return {"summary": summary.reset_index(), "difficulty": by_difficulty.mean().reset_index()}


def _models(settings: Settings) -> dict[tuple[str, str], partial]:
    def model(method: str, elements: int, most: int, **changes: float) -> partial:
        return partial(train, settings.model_copy(update=changes), method, elements, most)

    methods, size = (PONDERNET, ADAPTIVE, ONE_STEP), settings.elements
    models = {("interpolation", method): model(method, size, size) for method in methods}
    if length := settings.extrapolation_elements:
        half, decay = max(1, length // 2), settings.extrapolation_weight_decay
        for method in methods:
            models["extrapolation", method] = model(method, length, half, weight_decay=decay)
    for value in settings.sweep:
        models["sweep", f"λₚ = {value}"] = model(PONDERNET, size, size, lambda_p=value)
    if settings.sweep:
        models["sweep", "β = 0"] = model(PONDERNET, size, size, beta=0.0)
    if settings.sweep and settings.every_step:
        models["sweep", "every_step = 0"] = model(PONDERNET, size, size, every_step=0.0)
    return models


def train(
    settings: Settings, method: str, elements: int, most: int, trainer: Trainer
) -> dict[str, Any]:
    """Train with up to `most` elements set, and test at every difficulty."""

    def examples(rows: int, fewest: int, most: int, rng: np.random.Generator) -> Examples:
        vectors = draw_parity(rows, elements, fewest, most, rng)
        return torch.from_numpy(vectors), torch.from_numpy(is_odd(vectors))

    def draw(update: int, rng: np.random.Generator) -> Examples:
        so_far = trainer.rising(2, most, settings.curriculum, update)
        return examples(settings.batch_size, 1, so_far, rng)

    model = Reasoner(method, _STEPS[settings.step](elements, settings.hidden, 2), settings)
    held_out = np.random.default_rng([trainer.seed, 0, 1])
    history = model.fit(trainer, draw, [examples(settings.test_rows, 1, most, held_out)])
    scores = []
    for count in range(1, elements + 1):
        accuracy, steps = model.score(examples(settings.test_rows, count, count, held_out))
        scores.append(
            {"difficulty": count, "trained on": count <= most, "accuracy": accuracy, "steps": steps}
        )
    return {"history": history, "scores": scores}
