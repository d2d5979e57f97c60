"""One progress bar over the rounds of every worker."""

import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from tqdm import tqdm


def say(message: str) -> None:
    tqdm.write(message, file=sys.stderr)


@dataclass(frozen=True)
class Counter:
    """A run's slot in a small shared file. Unlike a queue, it survives a killed worker."""

    path: Path
    slot: int

    def __call__(self, rounds_done: int) -> None:
        with self.path.open("r+b") as file:
            file.seek(8 * self.slot)
            file.write(rounds_done.to_bytes(8, "little"))


@contextmanager
def progress_bar(runs: int, steps: int, show: bool) -> Iterator[list[Counter]]:
    """Yield a counter for each run, and show their sum on standard error."""
    live = sys.stderr.isatty() or "ipykernel" in sys.modules
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
        tqdm(
            total=runs * steps,
            desc=f"{runs} run{'s' * (runs != 1)}",
            unit=" rounds",
            unit_scale=True,
            smoothing=0,
            disable=not (show and runs),
        ) as bar,
    ):
        path = Path(folder) / "rounds"
        path.write_bytes(bytes(8 * runs))
        finished = threading.Event()

        def follow() -> None:
            last = False
            while not last:
                last = finished.wait(0.25 if live else 5)
                bar.update(int(np.fromfile(path, "<i8").sum()) - bar.n)

        follower = threading.Thread(target=follow, daemon=True)
        follower.start()
        try:
            yield [Counter(path, slot) for slot in range(runs)]
        finally:
            finished.set()
            follower.join()
