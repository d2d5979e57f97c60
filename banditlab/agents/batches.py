"""A batch of rounds: putting it in an order of its own, and learning all of it or none."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from banditlab.agents.kernels.hashing import hash_rows
from banditlab.agents.memory import Observations


def round_hashes(contexts: np.ndarray, arms: np.ndarray, rewards: np.ndarray) -> np.ndarray:
    """The same for equal rounds."""
    hashes = arms.astype(np.uint64)
    hash_rows(np.ascontiguousarray(contexts, np.float32).view(np.uint32), hashes)
    return hash_rows((rewards[:, None] + 0.0).view(np.uint32), hashes)


def shuffling(rounds: Observations) -> np.ndarray:
    """A random order, which is the same whatever order they came in."""
    hashes = round_hashes(rounds.contexts, rounds.arms, rounds.rewards)
    hash_rows(np.ascontiguousarray(rounds.weights[:, None]).view(np.uint32), hashes)
    return hashes.argsort()[np.random.default_rng(0).permutation(len(hashes))]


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
