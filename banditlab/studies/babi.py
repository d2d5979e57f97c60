"""A shared-weight Transformer on bAbI: PonderNet, ACT and fixed depth (section 3.2)."""

import hashlib
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from banditlab.data.studies.babi import Question, Task, load_babi
from banditlab.errors import UsageError
from banditlab.options import with_defaults
from banditlab.studies.lab import Lab
from banditlab.studies.pondering import Examples, Reasoner, TransformerSettings, compare_methods
from banditlab.studies.training import Trainer

_SOLVED = 5.0  # per cent
_REVIEW_EVERY, _REVIEW_ROWS = 300, 64
_LEAST_WEIGHT = 0.05  # so that a task once learned is not forgotten
_LENGTH_GROUPS = 6


@with_defaults(
    updates=12_000,
    batch_size=32,
    learning_rate=3e-3,
    weight_decay=0.02,
    max_steps=4,
    lambda_p=0.3,
    beta=0.05,
)
class Settings(TransformerSettings):
    tasks: tuple[Annotated[int, Field(ge=1, le=20)], ...] = Field(tuple(range(1, 21)), min_length=1)
    """The tasks that one model is trained on jointly."""
    path: Path | None = None
    """The bAbI folder or archive. By default, babi/ under BANDITLAB_DATA."""
    memory: PositiveInt = 30
    """How many of a story's latest sentences the model reads."""
    focus: bool = True
    """Whether tasks with more training error are drawn more often."""
    validation_rows: PositiveInt = 200
    """Questions held out of each task's training file, at most a tenth of it."""
    test_rows: PositiveInt = 1000
    """Questions used from each task's test file."""


PRESETS: dict[str, dict[str, Any]] = {
    "quick": {"tasks": [1], "updates": 20, "width": 16, "max_steps": 2, "test_rows": 100}
    | {"validation_rows": 20},
    "paper": {"updates": 2_000_000, "batch_size": 128, "learning_rate": 3e-4, "anneal": False}
    | {"width": 128, "heads": 8, "dropout": 0.1, "max_steps": 10, "lambda_p": 0.2}
    | {"beta": 0.01, "weight_decay": 0, "memory": 320, "focus": False, "validation_rows": 1000},
}


def data_fingerprint(settings: Settings) -> str:
    digest = hashlib.sha256()
    for task in load_babi(settings.path, settings.tasks).values():
        if len(task.train) < 10:
            raise UsageError(f"the task {task.name} needs at least 10 training questions")
        digest.update(repr(task).encode())
    return digest.hexdigest()[:16]


def run(settings: Settings, lab: Lab) -> dict[str, pd.DataFrame]:
    scores = compare_methods(settings, lab, train, "babi", x="task", y="error %")
    by_seed = scores.assign(solved=scores["error %"] <= _SOLVED).groupby(
        ["method", "seed"], sort=False
    )
    totals = by_seed.agg({"error %": "mean", "solved": "sum", "steps": "mean"})
    described = ["task", "name", "training questions"]
    by_task = scores.pivot_table(["error %", "steps"], described, "method", sort=False)
    by_task.columns = [f"{method} {measure}" for measure, method in by_task.columns]
    return {"tasks": by_task.reset_index(), "summary": totals.reset_index()}


class Vocabulary:
    """Built from the training questions. 0 pads, and 1 is any other word."""

    def __init__(self, questions: list[Question]) -> None:
        sentences = {sentence for q in questions for sentence in (q.words, *q.story)}
        words = sorted({word for sentence in sentences for word in sentence})
        self.words = {word: index for index, word in enumerate(words, 2)}
        self.answers = {a: index for index, a in enumerate(sorted({q.answer for q in questions}))}
        self.longest = max(map(len, sentences))

    def encode(self, questions: list[Question], memory: int) -> Examples:
        """Questions × sentences × words: the question, then the story from its end backwards."""
        sentences: dict[tuple[str, ...], int] = {(): 0}
        chosen = np.zeros((len(questions), 1 + memory), np.int64)
        for row, question in zip(chosen, questions, strict=True):
            shown = (question.words, *question.story[::-1][:memory])
            row[: len(shown)] = [sentences.setdefault(each, len(sentences)) for each in shown]
        table = np.zeros((len(sentences), self.longest), np.int16)
        for line, sentence in zip(table, sentences, strict=True):
            line[: len(sentence)] = [self.words.get(word, 1) for word in sentence[: self.longest]]
        answers = [self.answers.get(question.answer, -1) for question in questions]
        return torch.from_numpy(table[chosen]), torch.tensor(answers)


class SentenceEmbedding(nn.Module):
    """A token for each sentence: its words, each gated by its place, plus the sentence's age."""

    def __init__(self, vocabulary: Vocabulary, memory: int, width: int) -> None:
        super().__init__()
        self.words = nn.Parameter(0.3 * torch.randn(len(vocabulary.words) + 2, width))
        self.places = nn.Parameter(1 + 0.5 * torch.randn(vocabulary.longest, width))
        ages = torch.arange(1.0 + memory)[:, None] * torch.logspace(0, -2, width)
        self.ages = nn.Parameter(0.5 * (ages + torch.arange(width) % 2 * torch.pi / 2).sin())
        with torch.no_grad():
            self.ages[0].normal_(0, 0.5)  # the question stands apart

    def forward(self, stories: Tensor) -> tuple[Tensor, Tensor]:
        present = stories > 0
        sentences, words = (int(present.any(dim=others).sum()) for others in ((0, 2), (0, 1)))
        stories, present = stories[:, :sentences, :words].long(), present[:, :sentences, :words]
        # One table for every word in every place makes a sentence a single weighted lookup.
        table = (self.words[:, None] * self.places[:words]).flatten(0, 1)
        indices, weights = (
            stories * words + torch.arange(words, device=table.device),
            present.to(table),
        )
        tokens = nn.functional.embedding_bag(
            indices.flatten(0, 1), table, mode="sum", per_sample_weights=weights.flatten(0, 1)
        )
        return tokens.unflatten(0, (-1, sentences)) + self.ages[:sentences], ~present[..., 0]


class Syllabus(nn.Module):
    """Draws training batches. It is a module so that a checkpoint holds its tasks' weights."""

    weights: Tensor

    def __init__(self, tasks: list[Examples]) -> None:
        super().__init__()
        self.stories, self.answers = map(torch.cat, zip(*tasks, strict=True))
        self.sizes = np.array([len(answers) for _, answers in tasks])
        self.starts = self.sizes.cumsum() - self.sizes
        self.lengths = (self.stories[..., 0] > 0).sum(dim=1).numpy()
        self.register_buffer("weights", torch.ones(len(tasks), dtype=torch.float64))

    def review(self, model: Reasoner, rng: np.random.Generator) -> None:
        """Weight each task by the model's error on some of its training questions."""
        for task in range(len(self.sizes)):
            rows = self._rows(np.full(_REVIEW_ROWS, task), rng)
            accuracy, _ = model.score((self.stories[rows], self.answers[rows]))
            self.weights[task] = _LEAST_WEIGHT + 1 - accuracy

    def draw(self, count: int, rng: np.random.Generator) -> Examples:
        """Stories of like length, so that little of a batch is padding."""
        shares = self.weights.cpu().numpy() * self.sizes
        tasks = rng.choice(len(shares), _LENGTH_GROUPS * count, p=shares / shares.sum())
        rows = self._rows(tasks, rng)
        groups = rows[self.lengths[rows].argsort(kind="stable")].reshape(_LENGTH_GROUPS, count)
        rows = groups[rng.integers(_LENGTH_GROUPS)]
        return self.stories[rows], self.answers[rows]

    def _rows(self, tasks: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self.starts[tasks] + rng.integers(self.sizes[tasks])


def train(settings: Settings, method: str, trainer: Trainer) -> dict[str, Any]:
    tasks = load_babi(settings.path, settings.tasks)
    splits = [_split(task, settings.validation_rows) for task in tasks.values()]
    vocabulary = Vocabulary([question for kept, _ in splits for question in kept])
    encode = partial(vocabulary.encode, memory=settings.memory)
    embed = SentenceEmbedding(vocabulary, settings.memory, settings.width)
    model = Reasoner(method, settings.step(len(vocabulary.answers)), settings, embed)
    model.syllabus = syllabus = Syllabus([encode(kept) for kept, _ in splits])

    def draw(update: int, rng: np.random.Generator) -> Examples:
        if settings.focus and (update + 1) % _REVIEW_EVERY == 0:
            syllabus.review(model, rng)
        return syllabus.draw(settings.batch_size, rng)

    history = model.fit(trainer, draw, [encode(held_out) for _, held_out in splits])
    scores = []
    for (number, task), (kept, _) in zip(tasks.items(), splits, strict=True):
        accuracy, steps = model.score(encode(task.test[: settings.test_rows]))
        row = {"task": number, "name": task.name, "training questions": len(kept)}
        scores.append(row | {"error %": round(100 * (1 - accuracy), 6), "steps": steps})
    return {"history": history, "scores": scores}


def _split(task: Task, validation_rows: int) -> tuple[list[Question], list[Question]]:
    held_out = min(validation_rows, len(task.train) // 10)
    return task.train[:-held_out], task.train[-held_out:]
