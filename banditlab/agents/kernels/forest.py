"""Summing regression trees.

A node is a row of `nodes`, which has its feature and its two children, and one of `values`, which
is its threshold. A leaf has the feature -1, and its value is what it adds.
"""

import numpy as np

from banditlab.agents.kernels.compiling import kernel


@kernel
def sum_trees(
    x: np.ndarray, nodes: np.ndarray, values: np.ndarray, roots: np.ndarray, ends: np.ndarray
) -> np.ndarray:
    """Rows × forests. Forest i has the `roots` from `ends[i - 1]` to `ends[i]`."""
    found = np.zeros((len(x), len(ends)))
    for at in range(len(x)):
        row, tree = x[at], 0
        for forest in range(len(ends)):
            while tree < ends[forest]:
                node = np.uint64(roots[tree])
                while nodes[node, 0] >= 0:
                    is_above = row[np.uint64(nodes[node, 0])] > values[node]
                    node = np.uint64(nodes[node, np.uint64(1 + is_above)])
                found[at, forest] += values[node]
                tree += 1
    return found
