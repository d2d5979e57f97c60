"""What the PonderNet studies share: the methods, their training, and their scoring."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd
import torch
from matplotlib.axes import Axes
from pydantic import (
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    model_validator,
)
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from banditlab.display.drawing import draw_bars, draw_lines
from banditlab.nn import ACT, FixedDepth, PonderNet, TransformerStep
from banditlab.nn.ponder.base import Ponderer, parts, rebuilt
from banditlab.studies.lab import Lab, StudySettings, Trial, gather
from banditlab.studies.training import History, Trainer

PONDERNET, ADAPTIVE, ONE_STEP = "PonderNet", "ACT", "one step"

Examples = tuple[Any, Tensor]
"""A batch of inputs, and the class of each."""


class PonderSettings(StudySettings):
    _betas: ClassVar = (0.9, 0.999)

    updates: PositiveInt = 5000
    """Updates of each model."""
    batch_size: PositiveInt = 128
    """Examples in an update."""
    learning_rate: PositiveFloat = 0.01
    """Adam's step size."""
    weight_decay: NonNegativeFloat = 0.0
    """AdamW's weight decay."""
    anneal: bool = True
    """Whether the step size rises at the start and falls to zero at the end."""
    max_steps: PositiveInt = 8
    """The step limit in training, and the fixed depth."""
    lambda_p: float = Field(0.4, gt=0, lt=1)
    """The chance of halting in PonderNet's prior."""
    beta: NonNegativeFloat = 0.01
    """The weight of PonderNet's KL."""
    every_step: NonNegativeFloat = 0.0
    """The weight of PonderNet's mean loss over all steps, which the paper does not have."""
    tau: NonNegativeFloat = 0.001
    """ACT's cost for a step."""
    halt_bias: float = 1.0
    """Added to ACT's halting logit. The lower it is, the more steps training starts with."""

    def optimiser(self, model: nn.Module) -> torch.optim.Optimizer:
        rate, decay = self.learning_rate, self.weight_decay
        return torch.optim.AdamW(
            model.parameters(), rate, self._betas, weight_decay=decay, fused=True
        )


class TransformerSettings(PonderSettings):
    _betas: ClassVar = (0.9, 0.99)

    methods: tuple[Literal["PonderNet", "ACT", "fixed depth", "one step"], ...] = Field(
        ("PonderNet", "ACT", "fixed depth"), min_length=1
    )
    """The methods to compare. Each has the same block, data and updates."""
    width: PositiveInt = 64
    """The length of a token."""
    heads: PositiveInt = 4
    """Attention heads."""
    dropout: float = Field(0.0, ge=0, lt=1)
    """Dropout in the block."""

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError("width must be a multiple of heads")
        return self

    def step(self, classes: int) -> TransformerStep:
        return TransformerStep(self.width, self.heads, classes, dropout=self.dropout)


class Reasoner(nn.Module):
    """A classifier: `embed` prepares the inputs once, and one of the methods repeats `step`."""

    def __init__(
        self, method: str, step: nn.Module, settings: PonderSettings, embed: nn.Module | None = None
    ) -> None:
        super().__init__()
        self.settings, self.embed = settings, embed or nn.Identity()
        limit = 1 if method == ONE_STEP else settings.max_steps
        self.ponderer: Ponderer = FixedDepth(step, limit)
        if method == PONDERNET:
            loss = settings.model_dump(include={"lambda_p", "beta", "every_step"})
            self.ponderer = PonderNet(step, limit, **loss)
        elif method == ADAPTIVE:
            self.ponderer = ACT(step, limit, tau=settings.tau, halt_bias=settings.halt_bias)

    def fit(
        self,
        trainer: Trainer,
        draw: Callable[[int, np.random.Generator], Examples],
        validation: Iterable[Examples],
    ) -> History:
        def loss_at(update: int, rng: np.random.Generator) -> Tensor:
            inputs, classes = self._on_device(draw(update, rng))
            task_loss = partial(cross_entropy, target=classes, reduction="none")
            return self.ponderer.loss(self.embed(inputs), task_loss).total

        def validate() -> dict[str, float]:
            scores = np.mean([self.score(batch) for batch in validation], axis=0)
            return {"error": 1 - scores[0], "steps": scores[1]}

        adam = self.settings.optimiser(self.to(self.settings.device))
        return trainer.fit(self, [adam], loss_at, validate, clip=1, anneal=self.settings.anneal)

    @torch.no_grad()
    def score(self, examples: Examples, limit: int | None = None) -> tuple[float, float]:
        """The accuracy and the mean steps. PonderNet halts by sampling, as in its paper."""
        inputs, classes = self._on_device(examples)
        prediction, steps = self.ponderer(self.embed(inputs), max_steps=limit)
        is_right = prediction.argmax(dim=1) == classes
        return is_right.double().mean().item(), steps.double().mean().item()

    def _on_device(self, examples: Examples) -> Examples:
        (inputs, classes), device = examples, self.settings.device
        return rebuilt(inputs, [part.to(device) for part in parts(inputs)]), classes.to(device)


def compare_methods(
    settings: TransformerSettings,
    lab: Lab,
    train: Callable[..., dict[str, Any]],
    name: str,
    *,
    x: str,
    y: str,
) -> pd.DataFrame:
    """Train every method and seed, plot `y` and the steps against `x`, and return the scores."""
    results = lab.run(
        {
            (method, seed): Trial(partial(train, settings, method), settings.updates, seed)
            for method in settings.methods
            for seed in settings.all_seeds
        }
    )
    scores, history = (gather(results, part, ["method", "seed"]) for part in ("scores", "history"))
    with lab.panels(name, 4) as panels:
        draw_bars(scores, x, y, "method", panels[0])
        draw_bars(scores, x, "steps", "method", panels[1])
        draw_learning(history, panels[2:])
    return scores


def draw_learning(history: pd.DataFrame, panels: list[Axes]) -> None:
    history = history.rename(columns={"error": "validation error"})
    for column, ax in zip(("validation error", "steps"), panels, strict=True):
        draw_lines(history, "update", column, "method", ax, np.inf if column == "steps" else 1)
