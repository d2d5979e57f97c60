"""What the harness asks of an agent. No base class is needed; docs/plugins.md has the rules."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np


class PluginAgent(Protocol):
    """Its class or factory is called as `(observation_space, action_space, **options)`.

    It is also given `seed=` if it takes that. The protocols below are optional.
    """

    def act(self, context: Any, /) -> int:
        """One of the action space's own values."""

    def update(self, context: Any, action: int, reward: float, /) -> None:
        """Learn from a round, which need not be the last one played."""


class TakesMask(Protocol):
    def act(self, context: Any, /, mask: np.ndarray | None = None) -> int:
        """`mask` has a boolean for each arm, and is given only where the environment masks arms."""


class TakesOutcomes(Protocol):
    def update(
        self,
        context: Any,
        action: int,
        reward: float,
        /,
        outcomes: Mapping[str, float] | None = None,
    ) -> None:
        """`outcomes` is given only where the environment reports some."""


class Ranks(Protocol):
    def rank(self, context: Any, k: int, /, mask: np.ndarray | None = None) -> Sequence[int]:
        """`k` different actions, best first. It is called in place of `act` where `top` > 1."""


class HasDiagnostics(Protocol):
    def diagnostics(self) -> Mapping[str, float]:
        """Numbers to store with the round. It is called after each `act`."""


class Reseedable(Protocol):
    def reseed(self, seed: int, /) -> None:
        """Called on each run's copy of an agent that was given as an instance."""
