"""What an agent has learned, and the snapshot of it that it acts on."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from banditlab.agents.memory import Observations
from banditlab.agents.models.model import Posterior
from banditlab.agents.policies.policy import Policy
from banditlab.agents.rewards import RewardSummary

Advance = Callable[[int], object]
"""It is told each time that so many more rounds have been learned."""


class Snapshot(NamedTuple):
    """All that deciding needs. Nothing in it changes, so it is read without a lock."""

    posterior: Posterior
    policy: Policy
    rewards: RewardSummary
    scaler: Callable[[np.ndarray], np.ndarray] = np.asarray
    bounds: tuple[float, float] | None = None
    """Predictions are clipped to these. The policy sees them unclipped, so that arms do not tie."""


class Knowledge(ABC):
    """An agent has one. Its fields are all that the agent has learned."""

    @abstractmethod
    def learn(self, rounds: Observations, rng: np.random.Generator, advance: Advance) -> None: ...

    @abstractmethod
    def snapshot(self) -> Snapshot: ...

    @property
    def room(self) -> int:
        """How many more rounds will come before it next learns, counting the one that starts it."""
        return 1

    def hold(self, count: int, contexts: np.ndarray, arms: Any, rewards: Any) -> bool:
        """Keep rounds to be learned with later ones, if they may wait. Return whether it did.

        For one round, the arguments may be its bare values.
        """
        return False

    def remembered(self) -> np.ndarray:
        """The `round_hashes` of its latest rounds."""
        return np.zeros(0, np.uint64)

    def recent(self, count: int) -> np.ndarray | None:
        """Some of its latest rounds' contexts, if it keeps them."""
        return None

    def refit_soon(self) -> None:  # noqa: B027
        """Work out afresh, at the next update, whatever the arms share."""

    def cautions(self) -> list[str]:
        """What the user has yet to be warned of. Each is given once."""
        return []
