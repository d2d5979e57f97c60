"""Stopping a long batch between two rounds, and saying where."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def resumable_rounds(total: int, progress: bool) -> Iterator[Iterator[int]]:
    """Yield the rounds' indices. Ctrl-C waits for the end of a round, so none is half learned."""
    from tqdm import tqdm  # late, to keep it out of the command's start-up

    done = 0

    def indices() -> Iterator[int]:
        nonlocal done
        while done < total and not interrupted.is_set():
            yield done
            done += 1
            bar.update()

    try:
        with (
            tqdm(total=total, unit=" rounds", disable=not progress) as bar,
            _holding_ctrl_c() as interrupted,
        ):
            yield indices()
    except BaseException as stop:
        stop.add_note(f"The first {done} of {total} rounds were learned. Go on from index {done}.")
        raise


@contextmanager
def _holding_ctrl_c() -> Iterator[threading.Event]:
    interrupted = threading.Event()
    is_usual = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if not is_usual or threading.current_thread() is not threading.main_thread():
        yield interrupted
        return

    def hold(*_: object) -> None:
        if interrupted.is_set():  # pressed again, so the round may never end
            raise KeyboardInterrupt
        interrupted.set()

    signal.signal(signal.SIGINT, hold)
    try:
        yield interrupted
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    if interrupted.is_set():
        raise KeyboardInterrupt
