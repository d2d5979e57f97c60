"""A throwaway PostgreSQL server on loopback. Run this file to keep one up until Ctrl-C."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import uuid
from contextlib import suppress
from pathlib import Path

import psycopg

_PLACES = [*map(str, sorted(Path("/usr/lib/postgresql").glob("*/bin"))[::-1]), *os.get_exec_path()]
PROGRAM = shutil.which("pg_ctl", path=os.pathsep.join(_PLACES))


class Postgres:
    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp())
        self.user = (
            "nobody" if os.name == "posix" and os.geteuid() == 0 else None
        )  # it refuses root
        if self.user:
            shutil.chown(self.folder, self.user)
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self._control("initdb", "-o", "--auth=trust --username=bandit --no-sync --encoding=UTF8")
        self.start()
        return self

    def __exit__(self, *_):
        self.crash()
        shutil.rmtree(self.folder)

    def start(self):
        flags = f"-h 127.0.0.1 -p {self.port} -k '' -c fsync=off"
        self._control("start", "-o", flags, "-l", self.folder / "log")

    def crash(self):
        self._control("stop", "-m", "immediate")

    def new_database(self):
        name, server = f"d{uuid.uuid4().hex}", f"postgresql://bandit@127.0.0.1:{self.port}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{server}/{name}"

    def _control(self, *words):
        command = [PROGRAM, *words, "--silent", "--pgdata", self.folder / "data"]
        subprocess.run(command, check=True, user=self.user, cwd=self.folder)


if __name__ == "__main__":
    with Postgres() as server, suppress(KeyboardInterrupt):
        print(f"Until Ctrl-C, there is an empty database at {server.new_database()}", flush=True)
        signal.pause()
