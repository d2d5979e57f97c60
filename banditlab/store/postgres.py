"""A store in PostgreSQL. Whatever it depends on is set on connecting, and not inherited."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import psycopg
import sqlalchemy as sa
from sqlalchemy.dialects import postgresql

from banditlab.errors import UsageError
from banditlab.store import database

_LOCK = 0x62616E64  # an advisory one
_IS_PATIENT = ContextVar("is_patient", default=False)
_SETTINGS = """SELECT
    set_config('lock_timeout', %s, false),
    -- So that a server which freezes in a transaction does not hold up the others for good.
    set_config('idle_in_transaction_session_timeout', %s, false),
    set_config('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on'),
        false)
"""


class PostgreSQL(database.Database):
    insert = staticmethod(postgresql.insert)

    def __init__(self, url: sa.URL) -> None:
        self.name = url.set(query={}).render_as_string(hide_password=True)
        self._engine = sa.create_engine(
            url.set(drivername="postgresql+psycopg"),
            isolation_level="READ COMMITTED",
            pool_size=10,
            max_overflow=0,
            pool_timeout=database.WAIT,
        )
        sa.event.listen(self._engine, "do_connect", _connected)
        sa.event.listen(self._engine, "handle_error", _reconnect_if_read_only)

    def locked(self, connection: sa.Connection, rows: sa.Select) -> sa.Select:
        return rows.with_for_update()

    def freeze(self, connection: sa.Connection) -> None:
        connection.execution_options(isolation_level="REPEATABLE READ")

    @contextmanager
    def patiently(self) -> Iterator[None]:
        token = _IS_PATIENT.set(True)
        try:
            yield
        finally:
            _IS_PATIENT.reset(token)

    def prepare(self) -> None:
        with self.reading() as connection:
            encoding = connection.exec_driver_sql("SHOW server_encoding").scalar()
        if encoding not in ("UTF8", "SQL_ASCII"):  # the second keeps whatever bytes it is sent
            raise UsageError(
                f"{self.name} has the encoding {encoding}, which cannot hold every context; "
                "use a database whose encoding is UTF8"
            )

    def _exclude_others(self, connection: sa.Connection) -> None:
        if _IS_PATIENT.get():
            connection.exec_driver_sql("SET LOCAL lock_timeout = 0")
        schema = sa.func.hashtext(sa.func.current_schema())
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_LOCK, schema)))


class _Connection(psycopg.Connection):
    """A server that has stalled keeps its sockets open, so only the client can give up on it."""

    def wait(self, gen: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            return super().wait(gen if _IS_PATIENT.get() else _hurried(gen), *args, **kwargs)
        except TimeoutError:
            self.close()
            raise psycopg.OperationalError("it does not answer") from None


def _hurried(steps: Any) -> Any:
    """Psycopg resumes these several times a second, even if its socket is not ready."""
    deadline, ready = time.monotonic() + 2 * database.WAIT, None
    while ready or time.monotonic() < deadline:
        try:
            wanted = steps.send(ready)
        except StopIteration as done:
            return done.value
        ready = yield wanted
    raise TimeoutError


def _connected(dialect: object, record: object, args: list, given: dict[str, Any]) -> _Connection:
    chosen: Any = {"connect_timeout": database.WAIT} | given | {"client_encoding": "utf8"}
    connection = _Connection.connect(*args, **chosen)
    connection.execute(_SETTINGS, [f"{database.WAIT}s", f"{12 * database.WAIT}s"])
    connection.commit()
    return connection


def _reconnect_if_read_only(failure: sa.engine.ExceptionContext) -> None:
    """After a failover, sessions may stay with a server that has become a replica."""
    if isinstance(failure.original_exception, psycopg.errors.ReadOnlySqlTransaction):
        failure.is_disconnect = True
