"""Services for tests to talk to, on loopback."""

import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager

import httpx
import uvicorn
import warm

from banditlab.agents import access
from banditlab.serving.http import build_app
from banditlab.serving.service import status_of


@contextmanager
def in_thread(service, token=None):
    """Yield a client."""
    server = uvicorn.Server(uvicorn.Config(build_app(service, token), log_level="error"))
    with socket.socket(proto=socket.IPPROTO_TCP) as listener:
        listener.bind(("127.0.0.1", 0))
        listener.listen()
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            with client_for(f"http://127.0.0.1:{listener.getsockname()[1]}") as client:
                yield client
        finally:
            server.should_exit = True
            thread.join()


class Command:
    """`banditlab serve`, in a process of its own."""

    def __init__(self, *flags, start=warm.Popen):
        command = [sys.executable, "-m", "banditlab", "serve", *map(str, flags), "--port", "0"]
        self.process = start(command, stdout=subprocess.PIPE, text=True)

    def __enter__(self):
        self.url = self.process.stdout.readline().split()[-1]
        self.client = client_for(self.url)
        return self

    def __exit__(self, *_):
        with self.process:
            self.process.kill()
        self.client.close()


def client_for(url):
    return httpx.Client(base_url=url, trust_env=False, verify=False, timeout=60)


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def learned_rewards(service):
    """Those in the memory of the agent that is deciding."""
    return sorted(access.memory_of(status_of(service).policy.agent).rewards.tolist())
