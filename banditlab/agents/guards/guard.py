"""What a guard is."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from banditlab.agents.learner import Snapshot, Stage
from banditlab.agents.memory import History
from banditlab.agents.rewards import RewardSummary
from banditlab.agents.state import fields_from_plain


class GuardConfig(NamedTuple):
    options: Any
    """The agent's."""
    features: int
    arms: int
    has_candidates: bool
    """If so, the model has one arm, and reads a candidate's features beside the context."""


@dataclass
class Guard(Stage):
    """It wraps the stage `inner`, and by default passes everything through.

    Override `update` to change the rounds that are learned from, or `snapshot` to change the policy
    or the predictions. Fields with defaults are the guard's state, and are saved with the agent.
    """

    config: GuardConfig
    inner: Stage = field(init=False, repr=False)

    needs_robust: ClassVar[bool] = True
    """Whether `robust=false` leaves it off."""

    @classmethod
    def build(cls, config: GuardConfig) -> Self:
        return cls(config)

    @property
    def rewards(self) -> RewardSummary:  # type: ignore[override]
        return self.inner.rewards

    def update(self, history: History, count: int, rng: np.random.Generator) -> np.ndarray:
        return self.inner.update(history, count, rng)

    def snapshot(self) -> Snapshot:
        return self.inner.snapshot()

    def refit_soon(self) -> None:
        self.inner.refit_soon()

    def restored(self, plain: dict[str, Any] | None) -> Self:
        """A file from before the guard existed has no state for it."""
        return self if plain is None else fields_from_plain(self, plain)
