"""Python processes that start at once, as forks of one that has loaded the libraries.

A new interpreter takes seconds to load them. Tests of starting up use `subprocess` itself.
"""

import multiprocessing
import os
import runpy
import signal
import subprocess
import sys
from multiprocessing.connection import Connection
from pathlib import Path
from unittest.mock import patch


class _Fork:
    """As much of `subprocess.Popen` as the tests use, for `python -m` and `python -c`."""

    def __init__(self, command, *, text=False, cwd=".", env=None, process_group=None, **pipes):
        self.stdin = self.stdout = self.stderr = None
        streams = []
        for number, name in enumerate(["stdin", "stdout", "stderr"]):
            if name in pipes:
                theirs, ours = os.pipe()[:: -1 if number else 1]
                setattr(self, name, os.fdopen(ours, "wrr"[number] + "bt"[text]))
            streams.append(Connection(theirs if name in pipes else os.dup(number)))
        place = Path(cwd).absolute(), dict(env or os.environ), process_group
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["preloaded"])
        self._process = context.Process(target=_run, args=(command[1:], streams, *place))
        with patch.dict(os.environ, PYTHONPATH=str(Path(__file__).parent)):
            self._process.start()
        self.pid, self.kill = self._process.pid, self._process.kill
        for stream in streams:
            stream.close()

    def poll(self):
        return self._process.exitcode

    returncode = property(poll)

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.returncode is None:
            raise subprocess.TimeoutExpired(self._process.name, timeout)
        return self.returncode

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for pipe in filter(None, (self.stdin, self.stdout, self.stderr)):
            pipe.close()
        self.wait()


def _run(command, streams, folder, environment, process_group):
    for number, stream in enumerate(streams):
        os.dup2(stream.fileno(), number)
        stream.close()
    sys.stdout = os.fdopen(1, "w", closefd=False)  # the old one may take its pipe for a file
    if process_group is not None:
        os.setpgid(0, process_group)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    flag, *sys.argv = map(str, command)
    if flag == "-m":
        runpy.run_module(sys.argv[0], run_name="__main__")
    else:
        exec(sys.argv[0], {"__name__": "__main__"})


Popen = _Fork if sys.platform == "linux" else subprocess.Popen
