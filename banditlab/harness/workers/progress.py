"""What jobs say while they work, and one progress bar over them all."""

import sys
import threading
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from tqdm import tqdm

from banditlab.files import write_file
from banditlab.harness.workers.processes import Listener, Send
from banditlab.limits import CHECKPOINT_SECONDS

_PROGRESS_SECONDS = 0.25
_STALL_SECONDS = 30.0
_WORK_PER_SAVE = 30  # a slow checkpoint is taken less often, to cost at most a thirtieth


@dataclass(frozen=True)
class Progress:
    done: int
    totals: dict[str, float] | None = None


@dataclass(frozen=True)
class Checkpoint:
    data: bytes


def say(message: str) -> None:
    tqdm.write(message, file=sys.stderr)


class Reporter:
    """A job's side: call it often, and it sends progress and checkpoints when they are due."""

    def __init__(self, send: Send, checkpoint_seconds: float = CHECKPOINT_SECONDS) -> None:
        self._send, self._interval = send, checkpoint_seconds
        self._progress_due, self._checkpoint_due = 0.0, time.monotonic() + checkpoint_seconds

    def __call__(
        self,
        done: int,
        checkpoint: Callable[[], bytes] | None = None,
        totals: Callable[[], dict[str, float]] | None = None,
    ) -> None:
        now = time.monotonic()
        if now >= self._progress_due:
            self._progress_due = now + _PROGRESS_SECONDS
            self._send(Progress(done, totals() if totals else None))
        if checkpoint and now >= self._checkpoint_due:
            self._send(Checkpoint(checkpoint()))
            spent = time.monotonic() - now
            self._checkpoint_due = now + max(self._interval, _WORK_PER_SAVE * spent)


class ProgressBar:
    """The owner's side, on standard error. `totals` has the size of each job."""

    def __init__(self, totals: dict[Any, int], unit: str, show: bool) -> None:
        self._totals, self._done = totals, dict.fromkeys(totals, 0)
        self._heard: dict[Any, float] = {}
        self._has_ended = threading.Event()
        live = sys.stderr.isatty() or "ipykernel" in sys.modules
        self._bar = tqdm(
            total=sum(totals.values()),
            desc="1 run" if len(totals) == 1 else f"{len(totals)} runs",
            unit=f" {unit}",
            unit_scale=True,
            smoothing=0,
            miniters=0,
            mininterval=0.25 if live else 5,
            disable=not (show and totals),
        )

    def listener(
        self,
        checkpoint_file: Callable[[Any], Path],
        finish: Listener,
        watch: Listener | None = None,
    ) -> Listener:
        """It moves the bar, writes checkpoints, and gives each job's last message to `finish`."""

        def listen(key: Hashable, message: Any) -> None:
            self._heard[key] = time.monotonic()
            if isinstance(message, Progress):
                self._advance(key, message.done)
                if watch:
                    watch(key, message)
            elif isinstance(message, Checkpoint):
                write_file(checkpoint_file(key), message.data, private=True)
            else:
                self._heard.pop(key, None)
                self._advance(key, self._totals[key])
                finish(key, message)

        return listen

    def _advance(self, key: Hashable, done: int) -> None:
        self._bar.update(done - self._done[key])
        self._done[key] = done

    def _name_stalls(self) -> None:
        named = set()
        while not self._has_ended.wait(_STALL_SECONDS / 10):
            for key, heard in self._heard.copy().items():
                if time.monotonic() - heard > _STALL_SECONDS and key not in named:
                    named.add(key)
                    say(f"No progress for {_STALL_SECONDS:g} s: {key}")

    def __enter__(self) -> Self:
        threading.Thread(target=self._name_stalls, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._has_ended.set()
        self._bar.close()
