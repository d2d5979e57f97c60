"""A bandit whose rounds are the rows of a table."""

import hashlib
from collections.abc import Iterator
from typing import Any, Literal, Protocol

import numpy as np
from gymnasium import spaces

from banditlab.envs.base import BanditEnv
from banditlab.options import Options

Order = Literal["replacement", "shuffled", "file"]


class OrderOptions(Options):
    order: Order = "replacement"
    """How rows are drawn: with replacement, shuffled, or in file order."""


class PackedRows(Protocol):
    """Rows that are stored more compactly than as float32."""

    def __len__(self) -> int: ...

    def __getitem__(self, row: int) -> np.ndarray: ...

    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """The least and the greatest value of each feature."""

    def arrays(self) -> Iterator[np.ndarray]:
        """All that is stored, for a fingerprint."""


def bounded_space(low: np.ndarray, high: np.ndarray) -> spaces.Box:
    """Reaching out to 0 and 1 keeps a constant column's bounds apart, as Gymnasium wants."""
    return spaces.Box(np.minimum(low, 0), np.maximum(high, 1))


def fingerprint(*arrays: np.ndarray) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(np.ascontiguousarray(array).reshape(-1).data)
    return digest.hexdigest()


def repetition_caution(steps: int, count: int, what: str) -> str | None:
    if steps <= count:
        return None
    return (
        f"{steps:,} rounds is more than its {count:,} {what}, so {what} repeat and an agent is "
        f"rewarded for memorising them. For regret on fresh {what}, use at most {count:,} steps "
        "and order=shuffled"
    )


class RowOrder:
    def __init__(self, rows: int, order: Order) -> None:
        self.order, self._sequence, self._shown = order, np.arange(rows), 0

    def restart(self, is_seeded: bool) -> None:
        """An episode's end goes on from the row that was shown last and not played."""
        self._shown = 0 if is_seeded else max(self._shown - 1, 0)

    def next(self, rng: np.random.Generator) -> int:
        rows = len(self._sequence)
        if self.order == "replacement":
            return int(rng.random() * rows)
        if self.order == "shuffled" and self._shown % rows == 0:
            self._sequence = rng.permutation(rows)
        self._shown += 1
        return int(self._sequence[(self._shown - 1) % rows])


class RowsEnv(BanditEnv):
    """Each round shows a row of `features`. The arms' means are `payoffs[cases[row]]`."""

    def __init__(
        self,
        features: np.ndarray | PackedRows,
        payoffs: np.ndarray,
        cases: np.ndarray | None = None,
        order: Order = "replacement",
    ) -> None:
        self.payoffs, self.order = payoffs, order
        self.cases = np.arange(len(features)) if cases is None else cases
        if isinstance(features, np.ndarray):
            features = np.ascontiguousarray(features, dtype=np.float32)
            low, high = features.min(axis=0), features.max(axis=0)
        else:
            low, high = features.bounds()
        self.features = features
        super().__init__(bounded_space(low, high), arms=payoffs.shape[1])
        self.row, self._order = 0, RowOrder(len(features), order)

    def data_fingerprint(self) -> str:
        arrays = (
            [self.features] if isinstance(self.features, np.ndarray) else self.features.arrays()
        )
        return fingerprint(*arrays, self.payoffs, self.cases)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        self._order.restart(is_seeded=seed is not None)
        return super().reset(seed=seed)

    def sample_context(self, rng: np.random.Generator) -> np.ndarray:
        self.row = self._order.next(rng)
        return self.features[self.row].copy()

    def expected_rewards(self, context: np.ndarray) -> np.ndarray:
        return self.payoffs[self.cases[self.row]]
