"""What a store asks of its database. `sqlite.py` and `postgres.py` have all that differs."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import sqlalchemy as sa

from banditlab.errors import StoreUnavailable

WAIT = 5  # seconds, for a connection or a lock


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

    @contextmanager
    def writing_alone(self) -> Iterator[sa.Connection]:
        """One that takes turns with every other of its kind, in any process."""
        with self.writing() as connection:
            self._exclude_others(connection)
            yield connection

    @abstractmethod
    def locked(self, connection: sa.Connection, rows: sa.Select) -> sa.Select:
        """A query whose rows cannot change until the transaction ends."""

    @abstractmethod
    def freeze(self, connection: sa.Connection) -> None:
        """Until it is closed, this connection sees the store as it is now."""

    @contextmanager
    def patiently(self) -> Iterator[None]:
        """For work on a whole store, whose length is no sign that the database has stalled."""
        yield

    def has(self, table: sa.Table) -> bool:
        with self.reading() as connection:
            return sa.inspect(connection).has_table(table.name)

    @abstractmethod
    def prepare(self) -> None:
        """Get ready to hold a new store."""

    def hold(self) -> None:  # noqa: B027
        """Get ready to serve from this store for a long time."""

    def scrub(self) -> None:  # noqa: B027
        """Leave no trace of what has been deleted, if a client can see to that."""

    def close(self) -> None:
        self._engine.dispose()

    @abstractmethod
    def _exclude_others(self, connection: sa.Connection) -> None: ...

    @contextmanager
    def _turn(self) -> Iterator[None]:
        yield

    @contextmanager
    def _explaining_failure(self) -> Iterator[None]:
        try:
            yield
        except StoreUnavailable:
            raise
        except (sa.exc.DBAPIError, sa.exc.TimeoutError, OSError) as error:
            cause = str(getattr(error, "orig", error)).partition("\n")[0]
            raise StoreUnavailable(f"the store {self.name} cannot be used: {cause}") from None
