"""Running jobs in worker processes.

The standard pools lose every job when one worker dies, and leave workers behind when their owner
is killed. Here each worker has its own pipes, and exits when they close.

Pebble's pool survives a death, but a busy worker outlives a killed owner, a job cannot send
progress or checkpoints, and a spawned worker runs the user's script again unless it has a main
guard. Mending those takes most of this file.
"""

import gc
import json
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import IO, Any

import cloudpickle

from banditlab.errors import UsageError
from banditlab.harness.failure import Failure

Send = Callable[[Any], None]
Job = Callable[[Send], Any]
"""It may send messages while it works. What it returns is its last message."""
Jobs = Iterable[tuple[Hashable, Job]]
Listener = Callable[[Any, Any], None]
"""Takes a job's key and one of its messages, always in the calling thread."""

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_BOOT = (
    "import gc, json, sys; gc.disable(); sys.path[:] = json.loads(sys.argv[1]); "
    "from banditlab.harness.workers.processes import serve; serve()"
)


def attempt(job: Job, send: Send) -> Any:
    try:
        return job(send)
    except (Exception, SystemExit) as error:
        is_mistake = isinstance(error, UsageError)
        message = str(error) if is_mistake else f"{type(error).__name__}: {error}"
        return Failure(message, traceback.format_exc(), is_mistake)


def run_here(jobs: Jobs, listen: Listener) -> None:
    class ListenerFailed(BaseException):
        """Passes through `attempt`, since a full disk is not the job's fault."""

    def send(key: Hashable, message: Any) -> None:
        try:
            listen(key, message)
        except Exception as error:
            raise ListenerFailed(error) from None

    try:
        for key, job in jobs:
            listen(key, attempt(job, partial(send, key)))
    except ListenerFailed as failed:
        raise failed.args[0] from None


def run_in_workers(
    jobs: Jobs,
    listen: Listener,
    workers: Sequence["Worker"],
    meanwhile: Callable[[], object] | None = None,
) -> None:
    """`meanwhile` is called as the first jobs run. However this ends, no worker outlives it."""
    waiting, turn = iter(jobs), threading.Lock()
    inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def deliver(key: Hashable, message: Any) -> None:
        inbox.put(partial(listen, key, message))

    def drive(worker: Worker) -> None:
        try:
            while not worker.closed:
                with turn:
                    key, job = next(waiting, (None, None))
                if job is None:
                    break
                deliver(key, worker.call(job, partial(deliver, key)))
            inbox.put(None)
        except Exception as error:
            inbox.put(error)

    try:
        for worker in workers:
            threading.Thread(target=drive, args=[worker], daemon=True).start()
        if meanwhile:
            meanwhile()
        for _ in workers:
            for delivery in iter(inbox.get, None):
                if isinstance(delivery, Exception):
                    raise delivery
                delivery()
    finally:
        for worker in workers:
            worker.close()


class Worker:
    """A process with one thread, started when it is needed and again if it dies."""

    def __init__(self, process: Any = None) -> None:
        """`process` is one that serves already."""
        self.closed = False
        self.time_limit: float | None = None
        self._process = process
        self._changing = threading.Lock()

    def call(self, job: Job, send: Send) -> Any:
        try:
            payload = cloudpickle.dumps(job)
        except (TypeError, pickle.PicklingError) as error:
            advice = "pass a class or factory that builds it, or use jobs=1"
            return Failure(f"it cannot be sent to a worker ({error}); {advice}", is_mistake=True)
        process = self._running()
        alarm, started = threading.Timer(self.time_limit or 0, process.kill), None
        try:
            for is_last, message in _exchange(process, payload):
                if is_last:
                    return message
                if self.time_limit and started is None:  # a process's start-up does not count
                    started = time.monotonic()
                    alarm.start()
                send(message)
        finally:
            alarm.cancel()
        is_late = started is not None and time.monotonic() - started >= (self.time_limit or 0)
        with suppress(subprocess.TimeoutExpired):
            process.wait(5)
        self._stop()
        if is_late:
            return Failure(f"it was stopped at the time limit of {self.time_limit:g} s")
        status = process.returncode
        cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        return Failure(f"its worker process died ({cause})")

    def close(self) -> None:
        self.closed = True
        self._stop()

    def _running(self) -> Any:
        with self._changing:
            if self.closed:
                raise RuntimeError("this worker is closed")
            if self._process is None or self._process.poll() is not None:
                self._process = subprocess.Popen(
                    [sys.executable, "-c", _BOOT, json.dumps(sys.path, default=str)],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    env=os.environ | ONE_THREAD,
                    process_group=0,  # Ctrl-C is for the owner to handle
                )
            return self._process

    def _stop(self) -> None:
        with self._changing:
            process, self._process = self._process, None
        if process is not None:
            with suppress(AttributeError, OSError):  # with whatever it started, where that can be
                os.killpg(process.pid, signal.SIGKILL)
            process.kill()
            with suppress(OSError), process:  # closes the pipes and waits
                pass


def _exchange(process: Any, payload: bytes) -> Iterator[tuple[bool, Any]]:
    """Its replies, until it dies. Writing to a dead one is a broken pipe, or on Windows EINVAL."""
    with suppress(EOFError, OSError):
        _write(process.stdin, payload)
        while True:
            yield pickle.loads(_read(process.stdout))


def serve() -> None:
    """The worker's side. It takes over both pipes, so that a job's prints go to standard error."""
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    if hasattr(os, "register_at_fork"):  # a job's own children would hide this one's death
        os.register_at_fork(after_in_child=partial(os.dup2, 0, replies.fileno()))
    payloads: queue.SimpleQueue[bytes] = queue.SimpleQueue()

    def read_until_the_owner_goes() -> None:
        with suppress(EOFError):
            while True:
                payloads.put(_read(requests))
        _leave()

    def reply(message: Any, is_last: bool = False) -> None:
        try:
            _write(replies, cloudpickle.dumps((is_last, message)))
        except OSError:
            _leave()

    def work(payload: bytes, send: Send) -> None:
        job = pickle.loads(payload)
        if not gc.isenabled():  # it was off for the imports, which leave much to search and keep
            gc.freeze()
            gc.enable()
        reply(job(send), is_last=True)

    threading.Thread(target=read_until_the_owner_goes, daemon=True).start()
    while True:
        if failure := attempt(partial(work, payloads.get()), reply):
            reply(failure, is_last=True)


def _leave() -> None:
    with suppress(AttributeError, OSError):
        os.killpg(os.getpid(), signal.SIGKILL)  # its own group, so what its job started too
    os._exit(0)


def _write(pipe: IO[bytes], data: bytes) -> None:
    pipe.write(len(data).to_bytes(8, "little"))
    pipe.write(data)
    pipe.flush()


def _read(pipe: IO[bytes]) -> bytes:
    header = pipe.read(8)
    size = int.from_bytes(header, "little")
    data = pipe.read(size)
    if len(header) < 8 or len(data) < size:
        raise EOFError
    return data
