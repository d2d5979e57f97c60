"""Workers that begin as copies of their owner, with its libraries, kernels and data loaded.

A new process takes over a second to load those. But a copy lacks the owner's other threads, which
torch or a user's code may count on, and only on Linux do the system's own libraries allow it.
"""

import multiprocessing
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

from threadpoolctl import threadpool_limits

from banditlab.agents import AGENTS
from banditlab.envs import ENVIRONMENTS
from banditlab.harness.specs.experiment import Experiment, worker_count
from banditlab.harness.workers.processes import ONE_THREAD, Worker, serve


@contextmanager
def forked_workers(experiment: Experiment, jobs: int | None) -> Iterator[list[Worker]]:
    """As many as a prepared `experiment` can use, or none where a fork is not known to be safe."""
    runs = len(experiment.envs) * len(experiment.agents) * len(experiment.seeds)
    count = min(worker_count(jobs), runs) if _is_safe(experiment) else 0
    with ExitStack() as stack:
        yield [stack.enter_context(closing(Worker(_Fork()))) for _ in range(count)]


def _is_safe(experiment: Experiment) -> bool:
    return (
        sys.platform == "linux"
        and "torch" not in sys.modules
        and all(spec.target in list(AGENTS) for spec in experiment.agents)
        and all(spec.target in list(ENVIRONMENTS) for spec in experiment.envs)
    )


class _Fork:
    """A process that serves jobs, with as much of `subprocess.Popen` as a `Worker` uses."""

    def __init__(self) -> None:
        (requests, to_worker), (from_worker, replies) = os.pipe(), os.pipe()
        self.stdin, self.stdout = os.fdopen(to_worker, "wb"), os.fdopen(from_worker, "rb")
        process = multiprocessing.get_context("fork").Process(
            target=self._serve, args=(requests, replies)
        )
        process.start()
        os.close(requests)
        os.close(replies)
        self._process, self.pid = process, process.pid
        self.wait, self.kill = process.join, process.kill

    def _serve(self, requests: int, replies: int) -> None:
        os.setpgid(0, 0)  # Ctrl-C is for the owner to handle
        os.environ.update(ONE_THREAD)  # for the libraries that are yet to load
        threadpool_limits(1)
        self.stdin.close()  # or it would never see its owner go
        self.stdout.close()
        os.dup2(requests, 0)
        os.dup2(replies, 1)
        serve()

    def poll(self) -> int | None:
        return self._process.exitcode

    returncode = property(poll)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        with self.stdin, self.stdout:
            self.wait()
