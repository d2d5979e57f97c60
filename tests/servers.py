"""Services for tests to talk to, on loopback."""

import json
import shutil
import socket
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager
from pathlib import Path

import httpx
import psycopg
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


def version_1_store(store):
    """Fill a new store, of either kind, with what release 0.3.0 recorded. Return its decisions."""
    folder = Path(__file__).parent / "formats/store-v1"
    if "://" not in store:
        shutil.copy(folder / "offers.db", store)
        return json.loads((folder / "expected.json").read_text())
    source = sqlite3.connect(f"{(folder / 'offers.db').as_uri()}?immutable=1", uri=True)
    with closing(source), psycopg.connect(store) as target:
        target.execute((folder / "postgresql.sql").read_text())
        for (table,) in source.execute("SELECT name FROM sqlite_master WHERE type = 'table'"):
            rows = source.execute(f"SELECT * FROM {table}")
            names = [column[0] for column in rows.description if column[0] != "number"]
            marks = ["%s::int::bool" if name.startswith("is_") else "%s" for name in names]
            insert = f"INSERT INTO {table} ({', '.join(names)}) VALUES ({', '.join(marks)})"
            target.cursor().executemany(insert, [row[-len(names) :] for row in rows])
    return json.loads((folder / "expected.json").read_text())
