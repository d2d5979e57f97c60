"""A batch of rounds: putting it in an order of its own, and learning all of it or none."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from banditlab.agents.kernels.hashing import hash_rows
from banditlab.agents.memory import Observations


def shuffled(rounds: Observations) -> Observations:
    """In a random order, which is the same whatever order they came in."""
    hashes = rounds.arms.astype(np.uint64)
    for column in (rounds.contexts, rounds.rewards[:, None] + 0.0, rounds.weights[:, None]):
        hash_rows(np.ascontiguousarray(column).view(np.uint32), hashes)
    return rounds.take(hashes.argsort()[np.random.default_rng(0).permutation(len(hashes))])


@contextmanager
def holding_ctrl_c() -> Iterator[None]:
    """It waits for the end of the block, unless it is pressed again."""
    is_usual = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if not is_usual or threading.current_thread() is not threading.main_thread():
        yield
        return
    signal.signal(
        signal.SIGINT, lambda *_: signal.signal(signal.SIGINT, signal.default_int_handler)
    )
    try:
        yield
    finally:
        handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    if handler is signal.default_int_handler:
        raise KeyboardInterrupt
