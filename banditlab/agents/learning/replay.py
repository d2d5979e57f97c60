"""The latest rounds, and minibatches drawn from them."""

from typing import Any, NamedTuple

import numpy as np

from banditlab.agents.vector_math import f32, kernel


class Minibatch(NamedTuple):
    features: np.ndarray
    arms: np.ndarray
    rewards: np.ndarray
    weights: np.ndarray
    slots: np.ndarray
    rounds: int
    """How many rounds it was drawn from."""


class Replay:
    """A ring of at most `capacity` rounds, allocated as it fills."""

    saved = ("added", "contexts", "arms", "rewards", "surprises", "novelties", "tree")

    def __init__(self, width: int, arms: int, capacity: int) -> None:
        self.arm_count, self.capacity, self.added = arms, capacity, 0
        self.contexts = np.zeros((1, width), f32)
        self.arms = np.zeros(1, np.int64)
        self.rewards = np.zeros(1)
        self.surprises = np.zeros(1)
        self.novelties = np.zeros(1)
        # A sum tree: the second half holds each round's latest error, node i sums 2i and 2i + 1.
        self.tree = np.zeros(2)

    def __len__(self) -> int:
        return min(self.added, self.capacity)

    def add(
        self, context: np.ndarray, arm: int, reward: float, surprise: float, novelty: float
    ) -> None:
        slot = self.added % self.capacity
        if slot == len(self.arms):
            self._grow()
        self.contexts[slot], self.arms[slot] = context, arm
        self.rewards[slot], self.surprises[slot], self.novelties[slot] = reward, surprise, novelty
        _set_leaf(self.tree, slot, surprise**0.5)
        self.added += 1

    def sample(
        self, size: int, priority: float, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Slots, a share `priority` of them drawn in proportion to their error, and weights.

        The weights undo the bias: a weighted sum estimates the plain mean over all rounds.
        """
        return _sample(self.tree, len(self), priority, rng.random(size))

    def set_errors(self, slots: np.ndarray, errors: np.ndarray) -> None:
        _set_leaves(self.tree, slots, errors)

    def make_room(self, state: dict[str, Any]) -> None:
        """Grow to the size of a state that is about to be restored."""
        arms = state["arms"]
        held = min(state["added"], self.capacity)
        if not (0 <= held <= len(arms) and 0 <= arms.min() <= arms.max() < self.arm_count):
            raise ValueError("its replay is inconsistent")
        while len(self.arms) < held:
            self._grow()

    def _grow(self) -> None:
        held = len(self.arms)
        extra = min(held, self.capacity - held)
        self.contexts, self.arms, self.rewards, self.surprises, self.novelties = (
            _extended(array, extra)
            for array in (self.contexts, self.arms, self.rewards, self.surprises, self.novelties)
        )
        errors, self.tree = self.tree[held:], np.zeros(4 * held)
        self.set_errors(np.arange(held), errors)


def _extended(array: np.ndarray, extra: int) -> np.ndarray:
    longer = np.zeros((len(array) + extra, *array.shape[1:]), array.dtype)
    longer[: len(array)] = array  # the rest takes no memory until it is written
    return longer


@kernel
def _set_leaf(tree: np.ndarray, slot: int, error: float) -> None:
    node = len(tree) // 2 + slot
    tree[node] = abs(error)
    while node > 1:
        node //= 2
        tree[node] = tree[2 * node] + tree[2 * node + 1]


@kernel
def _set_leaves(tree: np.ndarray, slots: np.ndarray, errors: np.ndarray) -> None:
    for i in range(len(slots)):
        _set_leaf(tree, slots[i], errors[i])


@kernel
def _sample(
    tree: np.ndarray, count: int, priority: float, uniforms: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    size, leaves, total = len(uniforms), len(tree) // 2, tree[1]
    by_error = int(priority * size) if total > 0 else 0
    slots, weights = np.empty(size, np.int64), np.empty(size, f32)
    for i in range(size):
        slot = int(uniforms[i] * count)
        if i < by_error:
            node, mass = 1, uniforms[i] * total
            while node < leaves:
                left = tree[2 * node]
                right = mass >= left
                node, mass = 2 * node + right, mass - left * right
            slot = node - leaves
        slots[i] = slot = min(slot, count - 1)
        favour = count * tree[leaves + slot] / total if by_error else 0.0
        weights[i] = 1 / (size - by_error + by_error * favour)
    return slots, weights
