"""Connections, locks and failures: all that differs between SQLite and PostgreSQL."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from os import PathLike
from pathlib import Path
from typing import Any

import filelock
import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from banditlab.errors import StoreUnavailable, UsageError, needs_extra

_WAIT = 5  # seconds, for a connection or a lock
_SETTING_UP, _LEARNING = 0x62616E64, 0x62616E65  # PostgreSQL's advisory locks
_LOST_AFTER = {"idle": 5, "interval": 2, "count": 3}  # TCP keepalives, for a host that vanishes


class Database(ABC):
    """A failure of any kind reaches the caller as `StoreUnavailable`."""

    name: str
    """For messages. It has no password."""
    insert: Any
    """One that can say what to do on a conflict."""
    has_failed_to_write = False
    _engine: sa.Engine

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        with self._explaining_failure(), self._engine.connect() as connection:
            yield connection

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        """A transaction, which is on disk when the block ends."""
        try:
            with self._explaining_failure(), self._turn(), self._engine.begin() as connection:
                yield connection
        except StoreUnavailable:
            self.has_failed_to_write = True
            raise
        self.has_failed_to_write = False

    @abstractmethod
    def exclude_others(self, connection: sa.Connection) -> None:
        """Until the transaction ends, no other that calls this goes on."""

    def has(self, table: sa.Table) -> bool:
        with self.reading() as connection:
            return sa.inspect(connection).has_table(table.name)

    def prepare(self) -> None:  # noqa: B027
        """Get ready to hold a new store."""

    @abstractmethod
    def lead(self) -> bool:
        """Become the one learner if there is none, and say whether this is it.

        The lock ends with its process, so that another can take over.
        """

    @abstractmethod
    def resign(self) -> None: ...

    def close(self) -> None:
        self.resign()
        self._engine.dispose()

    @contextmanager
    def _turn(self) -> Iterator[None]:
        yield

    @contextmanager
    def _explaining_failure(self) -> Iterator[None]:
        try:
            yield
        except (sa.exc.DBAPIError, sa.exc.TimeoutError, OSError) as error:
            cause = str(getattr(error, "orig", error)).partition("\n")[0]
            raise StoreUnavailable(f"the store {self.name} cannot be used: {cause}") from None


def connect(store: object) -> Database:
    if not isinstance(store, str | PathLike):
        raise UsageError(f"a store is a file's path or a database URL, not {store!r}")
    if not (isinstance(store, str) and "://" in store):
        return _SQLite(Path(store))
    try:
        url = sa.make_url(store)
    except (sa.exc.ArgumentError, ValueError):
        raise UsageError("the store's URL should be like postgresql://user@host/database") from None
    if url.get_backend_name() == "sqlite":
        return _SQLite(Path(url.database or ":memory:"))
    if url.get_backend_name() not in ("postgresql", "postgres"):
        raise UsageError(f"a store is in SQLite or PostgreSQL, not {url.get_backend_name()}")
    return _PostgreSQL(url)


class _SQLite(Database):
    insert = staticmethod(sqlite.insert)

    def __init__(self, path: Path) -> None:
        self.name, self._path = str(path), path.expanduser().resolve()
        if self.name == ":memory:" or self._path.is_dir():
            raise UsageError(f"the store {path} must be a file, such as offers.db")
        self._inode: int | None = None
        self._writer = threading.Lock()
        self._lock = filelock.FileLock(f"{self._path}.lock", timeout=0, thread_local=False)
        url = sa.URL.create("sqlite", database=str(self._path))
        self._engine = sa.create_engine(url, connect_args={"timeout": _WAIT}, max_overflow=-1)
        sa.event.listen(self._engine, "connect", lambda x, _: x.execute("PRAGMA synchronous=FULL"))

    def exclude_others(self, connection: sa.Connection) -> None:
        connection.exec_driver_sql("BEGIN IMMEDIATE")

    def has(self, table: sa.Table) -> bool:
        return self._path.exists() and super().has(table)

    def prepare(self) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        if not self._path.exists():  # closing it would else drop this process's locks on it
            self._path.touch()
        with self.reading() as connection:
            connection.exec_driver_sql("PRAGMA journal_mode=WAL")  # readers need not wait

    def lead(self) -> bool:
        with self._explaining_failure(), suppress(filelock.Timeout):
            if not self._lock.is_locked:
                self._lock.acquire()
        return self._lock.is_locked

    def resign(self) -> None:
        self._lock.release(force=True)

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """SQLite's own way to wait for another writer is to sleep and try again, which is slow."""
        if not self._writer.acquire(timeout=_WAIT):
            raise TimeoutError("it is busy")
        try:
            yield
        finally:
            self._writer.release()

    @contextmanager
    def _explaining_failure(self) -> Iterator[None]:
        with super()._explaining_failure():
            # Writes to a file that was deleted or replaced would succeed, and be lost.
            if (inode := self._path.stat().st_ino) != self._inode:
                self._engine.dispose()
                self._inode = inode
            yield


class _PostgreSQL(Database):
    insert = staticmethod(postgresql.insert)

    def __init__(self, url: sa.URL) -> None:
        self.name = url.set(query={}).render_as_string(hide_password=True)
        self._leading: sa.Connection | None = None
        settings: dict[str, Any] = {
            f"keepalives_{name}": value for name, value in _LOST_AFTER.items()
        }
        settings |= {"connect_timeout": _WAIT, "tcp_user_timeout": 2000 * _WAIT}
        # So that a server which freezes in a transaction does not hold up the others for good.
        settings["options"] = f"-c lock_timeout={_WAIT}s -c idle_in_transaction_session_timeout=60s"
        with needs_extra("serve"):
            self._engine = sa.create_engine(
                url.set(drivername="postgresql+psycopg"),
                connect_args={name: x for name, x in settings.items() if name not in url.query},
                pool_size=10,
                max_overflow=0,
                pool_timeout=_WAIT,
            )

    def exclude_others(self, connection: sa.Connection) -> None:
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_SETTING_UP)))

    def lead(self) -> bool:
        with self._explaining_failure():
            if self._leading is not None:
                self._leading.execute(sa.select(1))  # it raises if the lock went with the session
                return True
            connection = self._engine.connect().execution_options(isolation_level="AUTOCOMMIT")
            try:
                if connection.scalar(sa.select(sa.func.pg_try_advisory_lock(_LEARNING))):
                    self._leading = connection
                    for name, value in _LOST_AFTER.items():
                        connection.exec_driver_sql(f"SET tcp_keepalives_{name} = {value}")
            finally:
                if self._leading is None:
                    connection.close()
        return self._leading is not None

    def resign(self) -> None:
        if self._leading is not None:
            self._leading.invalidate()
            self._leading.close()
            self._leading = None
