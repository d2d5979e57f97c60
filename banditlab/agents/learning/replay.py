"""The latest rounds, and minibatches drawn from them."""

from dataclasses import dataclass, field, fields

import numpy as np
from numpy.typing import ArrayLike

from banditlab.agents.kernels import sum_tree
from banditlab.agents.kernels.vector_math import f32
from banditlab.agents.state import GROWING


@dataclass
class Rounds:
    """A row for each round. Round `t` lies in slot `t % capacity`."""

    contexts: np.ndarray = field(metadata=GROWING)
    arms: np.ndarray = field(metadata=GROWING)
    rewards: np.ndarray = field(metadata=GROWING)
    notes: np.ndarray = field(metadata=GROWING)
    """The value model's own numbers. The first is the squared error of its prediction."""

    def resized(self, rows: int) -> "Rounds":
        return Rounds(*(_resized(getattr(self, column.name), rows) for column in fields(self)))


@dataclass
class ReplayState:
    added: int
    rounds: Rounds
    priorities: np.ndarray = field(metadata=GROWING)


class Replay:
    """A ring of at most `capacity` rounds, allocated as it fills."""

    def __init__(self, features: int, arms: int, capacity: int, notes: int) -> None:
        self.arms, self.capacity, self.added = arms, capacity, 0
        contexts, played = np.zeros((1, features), f32), np.zeros(1, np.int64)
        self.rounds = Rounds(contexts, played, np.zeros(1), np.zeros((1, notes)))
        self._tree = np.zeros(2)

    def __len__(self) -> int:
        return min(self.added, self.capacity)

    @property
    def held(self) -> Rounds:
        return self.rounds.resized(len(self))

    @property
    def state(self) -> ReplayState:
        return ReplayState(self.added, self.held, self._priorities()[: len(self)])

    @state.setter
    def state(self, state: ReplayState) -> None:
        self.added, self.rounds = state.added, state.rounds
        columns = [*vars(state.rounds).values(), state.priorities]
        in_range = (state.rounds.arms >= 0) & (state.rounds.arms < self.arms)
        if any(len(column) != len(self) for column in columns) or not in_range.all():
            raise ValueError("its replay is inconsistent")
        self._allocate(max(len(self), 1), state.priorities)

    def add(self, context: np.ndarray, arm: int, reward: float) -> None:
        slot = self.added % self.capacity
        if slot == len(self.rounds.arms):
            self._allocate(slot + 1, self._priorities())
        rounds = self.rounds
        rounds.contexts[slot], rounds.arms[slot], rounds.rewards[slot] = context, arm, reward
        self.added += 1

    def annotate(self, slots: np.ndarray, notes: ArrayLike) -> None:
        sum_tree.annotate(self._tree, self.rounds.notes, slots, np.ascontiguousarray(notes))

    def latest(self, count: int) -> np.ndarray:
        """The slots of so many rounds, oldest first."""
        slots = np.arange(self.added - count, self.added)
        return slots % self.capacity if self.added > self.capacity else slots

    def keep(self, slots: np.ndarray) -> None:
        """Start again from these rounds alone."""
        rounds = Rounds(*(column[slots] for column in vars(self.rounds).values()))
        self.state = ReplayState(len(slots), rounds, self._priorities()[slots])

    def sample(
        self, size: int, priority: float, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Slots, a share `priority` of them drawn in proportion to their error, and weights.

        The weights undo the bias: a weighted sum estimates the plain mean over all rounds.
        """
        return sum_tree.sample(self._tree, len(self), priority, rng.random(size))

    def set_errors(self, slots: np.ndarray, errors: np.ndarray) -> None:
        sum_tree.set_leaves(self._tree, slots, errors)

    def _priorities(self) -> np.ndarray:
        return self._tree[len(self._tree) // 2 :]

    def _allocate(self, rows: int, priorities: np.ndarray) -> None:
        leaves = 1 << (rows - 1).bit_length()
        self.rounds = self.rounds.resized(min(leaves, self.capacity))
        self._tree = np.zeros(2 * leaves)
        self.set_errors(np.arange(len(priorities)), priorities)


def _resized(array: np.ndarray, rows: int) -> np.ndarray:
    if rows <= len(array):
        return array[:rows]
    longer = np.zeros((rows, *array.shape[1:]), array.dtype)
    longer[: len(array)] = array  # the rest takes no memory until it is written
    return longer
