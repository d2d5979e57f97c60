"""Telling equal rows, by a 64-bit hash."""

import numpy as np

from banditlab.agents.kernels.compiling import kernel

u64 = np.uint64


@kernel
def hash_rows(words: np.ndarray, hashes: np.ndarray) -> np.ndarray:
    """Mix each row of 32-bit `words` into its hash. The float32 -0 counts as 0."""
    for i in range(len(words)):
        value = hashes[i]
        for word in words[i]:
            value = (value ^ u64(word * (word != 0x80000000))) * u64(0xBF58476D1CE4E5B9) + u64(1)
            value ^= value >> u64(29)
        hashes[i] = value
    return hashes


@kernel
def first_copies(rows: np.ndarray) -> np.ndarray:
    """For each float32 row, the position of the first that equals it."""
    hashes = hash_rows(rows.view(np.uint32), np.zeros(len(rows), u64))
    size = u64(2 * len(rows) + 1)
    table, firsts = np.full(size, -1), np.arange(len(rows))
    for i in range(len(rows)):
        at = hashes[i] % size
        while table[at] >= 0 and hashes[table[at]] != hashes[i]:
            at = (at + u64(1)) % size
        if table[at] < 0:
            table[at] = i
        firsts[i] = table[at]
    return firsts
