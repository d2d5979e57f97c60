"""A sum tree: the second half of the array holds the leaves, and node i sums 2i and 2i + 1."""

import numpy as np

from banditlab.agents.kernels.vector_math import f32, kernel


@kernel
def set_leaf(tree: np.ndarray, slot: int, error: float) -> None:
    node = len(tree) // 2 + slot
    tree[node] = abs(error)
    while node > 1:
        node //= 2
        tree[node] = tree[2 * node] + tree[2 * node + 1]


@kernel
def set_leaves(tree: np.ndarray, slots: np.ndarray, errors: np.ndarray) -> None:
    for i in range(len(slots)):
        set_leaf(tree, slots[i], errors[i])


@kernel
def annotate(tree: np.ndarray, kept: np.ndarray, slots: np.ndarray, notes: np.ndarray) -> None:
    """Keep each slot's notes. Its leaf is the root of the first."""
    for i in range(len(slots)):
        for j in range(notes.shape[1]):
            kept[slots[i], j] = notes[i, j]
        set_leaf(tree, slots[i], notes[i, 0] ** 0.5)


@kernel
def sample(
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
