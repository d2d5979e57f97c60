"""Paired associative inference: having seen A-B and B-C, link A to C (section 3.3)."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from banditlab.data.studies.vectors import load_vectors
from banditlab.errors import UsageError
from banditlab.harness.specs.identity import digest
from banditlab.options import with_defaults
from banditlab.studies.lab import Lab
from banditlab.studies.pondering import Examples, Reasoner, TransformerSettings, compare_methods
from banditlab.studies.training import Trainer

QUERIES = {"A-B": (0, 1), "B-C": (1, 2), "A-C": (0, 2)}
"""The places in a triple of the cue and of its match."""
_MIX = np.array([QUERIES[name] for name in ("A-B", "B-C", "A-C", "A-C")])


@with_defaults(
    updates=8000,
    batch_size=32,
    learning_rate=1.5e-3,
    heads=2,
    max_steps=4,
    lambda_p=0.5,
    beta=0.15,
    halt_bias=-2.0,
)
class Settings(TransformerSettings):
    triples: int = Field(16, ge=2)
    """Triples in an example. Its memory holds twice as many pairs."""
    path: Path | None = None
    """A .npy file with a vector for each item. By default the items are random vectors."""
    items: PositiveInt = 5000
    """How many random items there are. A tenth is for validation and a tenth for the test."""
    item_width: PositiveInt = 32
    """The length of an item's vector. Longer ones are cut to their principal components."""
    curriculum: float = Field(0.6, ge=0, le=1)
    """Share of the updates over which the triples rise from 2 to their full number."""
    test_rows: PositiveInt = 2000
    """Test examples of each kind of query."""


PRESETS: dict[str, dict[str, Any]] = {
    "quick": {"triples": 2, "updates": 20, "width": 16, "max_steps": 2, "test_rows": 100},
    "paper": {"updates": 1_000_000, "batch_size": 64, "learning_rate": 3e-4, "anneal": False}
    | {"width": 128, "heads": 8, "dropout": 0.1, "max_steps": 10, "lambda_p": 0.2}
    | {"beta": 0.01, "item_width": 64, "curriculum": 0},
}


def data_fingerprint(settings: Settings) -> str:
    return digest(np.concatenate(item_pools(settings)).round(3).tobytes())


def run(settings: Settings, lab: Lab) -> dict[str, pd.DataFrame]:
    scores = compare_methods(settings, lab, train, "pai", x="query", y="accuracy")
    summary = scores.groupby(["method", "query"], sort=False).agg(
        accuracy=("accuracy", "mean"), worst_seed=("accuracy", "min"), steps=("steps", "mean")
    )
    return {"summary": summary.reset_index()}


def item_pools(settings: Settings) -> list[np.ndarray]:
    """The items for training, validation and the test, which share none."""
    rng = np.random.default_rng(0)
    if settings.path:
        items = rng.permutation(np.unique(load_vectors(settings.path), axis=0))
    else:
        items = rng.standard_normal((settings.items, settings.item_width))
    held_out, needed = len(items) // 10, 3 * settings.triples
    if held_out < needed:
        raise UsageError(
            f"{settings.triples} triples need at least {10 * needed} different items, so that the "
            f"test has its own; there are {len(items)}"
        )
    pools = np.split(items, [-2 * held_out, -held_out])
    centre = pools[0].mean(axis=0)
    _, sizes, axes = np.linalg.svd(pools[0] - centre, full_matrices=False)
    kept = min(settings.item_width, np.count_nonzero(sizes > 1e-6 * sizes[0]))
    whitening = axes[:kept].T / sizes[:kept] * np.sqrt(len(pools[0]))
    return [((pool - centre) @ whitening).astype(np.float32) for pool in pools]


def make_examples(
    pool: np.ndarray, triples: int, places: np.ndarray, rng: np.random.Generator
) -> Examples:
    """One example for each row of `places`: its query, its memory, and which choice matches."""
    rows = np.arange(len(places))
    drawn = np.array([rng.choice(len(pool), (triples, 3), replace=False) for _ in rows])
    pairs = np.concatenate([drawn[:, :, :2], drawn[:, :, 1:]], axis=1)
    memory = pairs[rows[:, None], rng.random(pairs.shape[:2]).argsort(axis=1)]
    cue = drawn[rows, 0, places[:, 0]]
    answers = rng.integers(2, size=len(rows))
    # The match is in the cue's triple, 0, and the lure is in the same place of triple 1.
    first, second = (drawn[rows, triple, places[:, 1]] for triple in (answers, 1 - answers))
    query = np.stack([cue, first, second], axis=1)
    inputs = torch.from_numpy(pool[query]), torch.from_numpy(pool[memory])
    return inputs, torch.from_numpy(answers)


class PairEmbedding(nn.Module):
    """A token for the query, then one for each pair. A token is the sum of its items' embeddings.

    Its role in the token adds to an item's embedding, by a map that starts at zero.
    """

    def __init__(self, item_width: int, width: int) -> None:
        super().__init__()
        self.item = nn.Linear(item_width, width, bias=False)
        self.query, self.pair = nn.Linear(3 * item_width, width), nn.Linear(2 * item_width, width)
        for roles in (self.query, self.pair):
            nn.init.zeros_(roles.weight)

    def forward(self, inputs: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        """The tokens, and the two choices."""
        query, memory = inputs
        asked = self.item(query[:, 0]) + self.query(query.flatten(1))
        pairs = self.item(memory.sum(dim=2)) + self.pair(memory.flatten(2))
        return torch.cat([asked[:, None], pairs], dim=1), query[:, 1:]


class Choosing(nn.Module):
    """The block recalls a vector, and each choice scores its dot product with that.

    The halting logit also reads the gap between the scores. It is never told the kind of query.
    """

    def __init__(self, block: nn.Module) -> None:
        super().__init__()
        self.block, self.trust = block, nn.Parameter(torch.zeros(()))

    def forward(
        self, inputs: tuple[Tensor, Tensor], state: Tensor | None
    ) -> tuple[Tensor, Tensor, Tensor]:
        tokens, choices = inputs
        recalled, state, halt_logit = self.block(tokens, state)
        scores = (choices * recalled[:, None]).sum(dim=2) / recalled.shape[1] ** 0.5
        gap = (scores[:, 0] - scores[:, 1]).abs().detach()
        return scores, state, halt_logit + self.trust * gap


def train(settings: Settings, method: str, trainer: Trainer) -> dict[str, Any]:
    training, validation, test = item_pools(settings)

    def mixed(pool: np.ndarray, triples: int, rows: int, rng: np.random.Generator) -> Examples:
        return make_examples(pool, triples, _MIX[rng.integers(len(_MIX), size=rows)], rng)

    def draw(update: int, rng: np.random.Generator) -> Examples:
        triples = trainer.rising(2, settings.triples, settings.curriculum, update)
        return mixed(training, triples, settings.batch_size, rng)

    embed = PairEmbedding(training.shape[1], settings.width)
    model = Reasoner(method, Choosing(settings.step(training.shape[1])), settings, embed)
    held_out = np.random.default_rng([trainer.seed, 0, 1])
    checks = [mixed(validation, settings.triples, settings.test_rows // 2 + 1, held_out)]
    history, scores = model.fit(trainer, draw, checks), []
    for name, places in QUERIES.items():
        examples = make_examples(
            test, settings.triples, np.tile(places, (settings.test_rows, 1)), held_out
        )
        accuracy, steps = model.score(examples)
        scores.append({"query": name, "accuracy": accuracy, "steps": steps})
    return {"history": history, "scores": scores}
