"""The rounds that an agent remembers, and views of them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from banditlab.agents.rewards import RewardSummary
from banditlab.agents.state import GROWING

CHUNK_ROWS = 2048
"""So many rows are worked on at a time, to bound the scratch memory."""
_NO_REWARDS = RewardSummary.empty(0)


class Observations(NamedTuple):
    """Some rounds, with a row for each."""

    contexts: np.ndarray
    arms: np.ndarray
    """Counted from 0."""
    rewards: np.ndarray
    weights: np.ndarray
    """How many rounds each row stands for."""

    def take(self, rows: Any) -> "Observations":
        return Observations(*(column[rows] for column in self))


@dataclass
class MemoryState:
    added: int
    contexts: np.ndarray = field(metadata=GROWING)
    arms: np.ndarray = field(metadata=GROWING)
    rewards: np.ndarray = field(metadata=GROWING)
    weights: np.ndarray = field(metadata=GROWING)


class Memory:
    """A ring that is allocated as it fills. Round `t` lies in slot `t % capacity`."""

    def __init__(self, features: int, arms: int, capacity: int) -> None:
        self.arm_count, self.capacity = arms, capacity
        contexts, played = np.zeros((0, features), np.float32), np.zeros(0, np.int64)
        self.state = MemoryState(0, contexts, played, np.zeros(0), np.zeros(0))

    def __len__(self) -> int:
        return min(self.added, self.capacity)

    @property
    def state(self) -> MemoryState:
        return MemoryState(self.added, *self.rounds.take(slice(len(self))))

    @state.setter
    def state(self, state: MemoryState) -> None:
        self.added = state.added
        self.rounds = Observations(state.contexts, state.arms, state.rewards, state.weights)
        in_range = (state.arms >= 0) & (state.arms < self.arm_count)
        if any(len(column) != len(self) for column in self.rounds) or not in_range.all():
            raise ValueError("its memory is inconsistent")
        self._slots = np.zeros(0, np.int64)

    def add(self, count: int, *columns: Any) -> None:
        """Keep `count` rounds, which fit. For one, the columns may be its bare values."""
        slots: Any = self.added % self.capacity
        if type(columns[1]) is np.ndarray:
            slots = np.arange(slots, slots + count) % self.capacity
        self.added += count
        if self.capacity > len(self.rounds.arms) < self.added:
            rows = min(max(len(self), 4 * len(self.rounds.arms)), self.capacity)
            self.rounds = Observations(*(_longer(column, rows) for column in self.rounds))
        contexts, arms, rewards, weights = self.rounds
        contexts[slots], arms[slots], rewards[slots], weights[slots] = columns

    def history(self) -> "History":
        first = (self.added - len(self)) % self.capacity
        if first + len(self) > len(self._slots):  # twice round the ring, so that any span is a view
            self._slots = np.arange(2 * len(self)) % self.capacity
        return History(self, self._slots[first : first + len(self)])


@dataclass(slots=True)
class History:
    """Some of the rounds in memory, oldest first. Indexing it gives fewer, and copies none."""

    memory: Memory
    slots: np.ndarray
    """A number for each round, by which a model can keep its own figures on it: see `put`."""
    recode: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None
    """From rewards and their arms to the rewards that are shown."""
    units: np.ndarray | None = None
    """Rows of a feature, a round, a factor and a shift: how its values before then are shown."""
    scaler: Callable[[np.ndarray], np.ndarray] = np.asarray
    summary: RewardSummary = _NO_REWARDS
    advance: Callable[[int], object] = int
    """It is told each time that so many more rounds have been learned."""

    def __len__(self) -> int:
        return len(self.slots)

    def __getitem__(self, index: Any) -> "History":
        return self.at(self.slots[index])

    @property
    def numbers(self) -> np.ndarray:
        """Of its rounds, counting all that were ever added."""
        last = self.memory.added - 1
        return last - (last - self.slots) % self.memory.capacity

    @property
    def first(self) -> int:
        return self[:1].numbers.item()

    def at(self, slots: np.ndarray) -> "History":
        shown = self.recode, self.units, self.scaler, self.summary
        return History(self.memory, slots, *shown, self.advance)

    def through(self, scaler: Callable, summary: RewardSummary) -> "History":
        return History(self.memory, self.slots, self.recode, self.units, scaler, summary)

    @property
    def contexts(self) -> np.ndarray:
        rows = self.memory.rounds.contexts.take(self.slots, axis=0)
        if self.units is not None:
            numbers = self.numbers
            for feature, began, factor, shift in self.units.tolist():
                column = rows[:, int(feature)]
                np.copyto(column, factor * column + shift, where=numbers < began)
        return self.scaler(rows)

    @property
    def arms(self) -> np.ndarray:
        return self.memory.rounds.arms[self.slots]

    @property
    def rewards(self) -> np.ndarray:
        rewards = self.memory.rounds.rewards[self.slots]
        return self.recode(rewards, self.arms) if self.recode else rewards

    @property
    def weights(self) -> np.ndarray:
        return self.memory.rounds.weights[self.slots]

    @property
    def total_weight(self) -> float:
        """Estimated from some of the rounds, so that the time does not grow with them."""
        weights = self[:: 1 + len(self) // CHUNK_ROWS].weights
        return float(weights.sum() * len(self) / len(weights))

    def observations(self) -> Observations:
        return Observations(self.contexts, self.arms, self.rewards, self.weights)

    def by_arm(self) -> list["History"]:
        arms = self.arms
        ends = np.bincount(arms, minlength=self.memory.arm_count).cumsum()
        return list(map(self.at, np.split(self.slots[arms.argsort(kind="stable")], ends[:-1])))

    def mapped(self, function: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """`function` of the contexts, a chunk at a time."""
        first = function(self[:CHUNK_ROWS].contexts)
        found = _longer(first, len(self))
        for rows in list(chunks(len(self)))[1:]:
            found[rows] = function(self[rows].contexts)
        return found


def chunks(rows: int, size: int = CHUNK_ROWS) -> Iterator[slice]:
    return (slice(start, start + size) for start in range(0, rows, size))


def put(kept: np.ndarray, slots: np.ndarray, values: Any) -> np.ndarray:
    """`kept`, or a longer copy of it, with `values` at `slots`."""
    try:
        kept[slots] = values
    except IndexError:
        kept = covering(kept, slots)
        kept[slots] = values
    return kept


def covering(kept: np.ndarray, slots: np.ndarray) -> np.ndarray:
    """`kept`, with rows of zeros added if it lacks any of `slots`."""
    last = int(slots.max())
    return kept if last < len(kept) else _longer(kept, 1 << last.bit_length())


def _longer(array: np.ndarray, rows: int) -> np.ndarray:
    if rows <= len(array):
        return array
    longer = np.zeros((rows, *array.shape[1:]), array.dtype)
    longer[: len(array)] = array  # the rest takes no memory until it is written
    return longer
