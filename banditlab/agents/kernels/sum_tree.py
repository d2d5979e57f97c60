"""A sum tree: the second half of the array holds the leaves, and node i sums 2i and 2i + 1."""

import numpy as np

from banditlab.agents.kernels.compiling import kernel
from banditlab.agents.kernels.vector_math import f32


@kernel
def set_leaves(tree: np.ndarray, slots: np.ndarray, errors: np.ndarray) -> None:
    for i in range(len(slots)):
        node = len(tree) // 2 + slots[i]
        tree[node] = abs(errors[i])
        while node > 1:
            node //= 2
            tree[node] = tree[2 * node] + tree[2 * node + 1]


@kernel
def sample(
    tree: np.ndarray, held: np.ndarray, priority: float, uniforms: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Slots, a share `priority` of them drawn in proportion to their error, and their weights.

    The weights undo the bias: a weighted sum estimates the plain mean over the slots `held`.
    """
    size, leaves, total = len(uniforms), len(tree) // 2, tree[1]
    by_error = int(priority * size) if 0 < total < np.inf else 0
    slots, weights = np.empty(size, np.int64), np.empty(size, f32)
    for i in range(size):
        slot = held[int(uniforms[i] * len(held))]
        if i < by_error:
            node, mass = 1, uniforms[i] * total
            while node < leaves:
                left = tree[2 * node]
                right = mass >= left
                node, mass = 2 * node + right, mass - left * right
            slot = node - leaves if tree[node] else slot  # rounding can end on an empty leaf
        favour = len(held) * tree[leaves + slot] / total if by_error and slot < leaves else 0.0
        slots[i], weights[i] = slot, 1 / (size - by_error + by_error * favour)
    return slots, weights
