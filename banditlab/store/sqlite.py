"""A store in one file. Nothing but SQLite may open it: see `files.is_database`."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import sqlalchemy as sa
from sqlalchemy.dialects import sqlite

from banditlab.errors import UsageError
from banditlab.files import PRIVATE
from banditlab.store import database


class SQLite(database.Database):
    insert = staticmethod(sqlite.insert)

    def __init__(self, path: Path) -> None:
        self.name, self.path = str(path), path.expanduser().resolve()
        if self.name == ":memory:" or self.path.is_dir():
            raise UsageError(f"the store {path} must be a file, such as offers.db")
        self._journal, self._writer = Path(f"{self.path}-wal"), threading.Lock()
        self._held: tuple[sa.Connection, tuple[int, int]] | None = None
        url = sa.URL.create("sqlite", database=str(self.path))
        self._engine = sa.create_engine(
            url, connect_args={"timeout": database.WAIT}, max_overflow=-1
        )
        sa.event.listen(self._engine, "connect", lambda x, _: x.execute("PRAGMA synchronous=FULL"))

    def locked(self, connection: sa.Connection, rows: sa.Select) -> sa.Select:
        self._exclude_others(connection)
        return rows

    def freeze(self, connection: sa.Connection) -> None:
        connection.exec_driver_sql("BEGIN")

    def has(self, table: sa.Table) -> bool:
        return self.path.exists() and super().has(table)

    def prepare(self) -> None:
        if not self.path.exists():
            self.require_no_journal()
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self.path.touch(PRIVATE)
        with self.reading() as connection:
            connection.exec_driver_sql("PRAGMA journal_mode=WAL")  # readers need not wait

    def require_no_journal(self) -> None:
        if self._journal.exists() and self._journal.stat().st_size:
            raise UsageError(
                f"{self._journal.name} is the journal of a store that is no longer there; put that "
                "store back, or remove the journal"
            )

    def hold(self) -> None:
        """While one connection stays open, the file and its journal must stay the same files."""
        self.prepare()
        with self._explaining_failure():
            connection = self._engine.connect()
            connection.exec_driver_sql("PRAGMA schema_version").all()
            self._held = connection, self._inodes()

    def scrub(self) -> None:
        """Even with `secure_delete`, a page keeps copies of the rows that were moved out of it."""
        with self.reading() as connection, self._turn():
            connection.exec_driver_sql("VACUUM")
            if connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar():
                raise TimeoutError("a long read keeps the erased rows in its journal; erase again")

    def close(self) -> None:
        if self._held:
            with suppress(OSError):
                self._require_same_files()
            self._held[0].close()
        super().close()

    def _exclude_others(self, connection: sa.Connection) -> None:
        own = connection.connection.driver_connection
        if not (isinstance(own, sqlite3.Connection) and own.in_transaction):
            connection.exec_driver_sql("BEGIN IMMEDIATE")

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """SQLite's own way to wait for another writer is to sleep and try again, which is slow."""
        if not self._writer.acquire(timeout=database.WAIT):
            raise TimeoutError("it is busy")
        try:
            yield
        finally:
            self._writer.release()

    @contextmanager
    def _explaining_failure(self) -> Iterator[None]:
        with super()._explaining_failure():
            self._require_same_files()
            yield

    def _inodes(self) -> tuple[int, int]:
        return self.path.stat().st_ino, self._journal.stat().st_ino

    def _require_same_files(self) -> None:
        """Writes to a file that was deleted or replaced would succeed, and be lost."""
        if self._held is None:
            self.path.stat()  # or SQLite would make an empty one
        elif self._inodes() != self._held[1]:
            # Or the next to open the new file would apply the old one's journal to it.
            with self._turn(), suppress(sa.exc.DBAPIError):
                self._held[0].exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").all()
            raise OSError("its file was replaced while in use. Stop every server, and start again")
