"""Which of a store's servers learns.

The learner keeps raising a counter, and another takes over when that stands still. So a frozen
learner is replaced as a dead one is, and no clocks need agree. If two learn for a moment, no harm
is done: each checkpoint is whole in itself.
"""

import os
import socket
import time
import uuid

from banditlab.store import tables
from banditlab.store.database import Database
from banditlab.store.settings import Settings

SECONDS = 10.0


class Lease:
    def __init__(self, database: Database, known: Settings) -> None:
        self.database, self._name = (
            database,
            f"{uuid.uuid4().hex} {os.getpid()} {socket.gethostname()}",
        )
        self._seen, self._seen_at = known.beat, time.monotonic()
        self._dead = known.learner if known.learner and _has_died(known.learner) else None

    def silence(self, known: Settings) -> float:
        """For how many seconds no learner has shown a sign of life."""
        if known.beat != self._seen:
            self._seen, self._seen_at = known.beat, time.monotonic()
        return time.monotonic() - self._seen_at

    def keep(self, known: Settings) -> bool:
        """Take it if it is free, and say whether this server has it."""
        has_lapsed = self.silence(known) > SECONDS
        if known.learner == self._name:
            return True
        if not (has_lapsed or known.learner in (None, self._dead)):
            return False
        unchanged = tables.settings.update().where(tables.settings.c.beat == known.beat)
        with self.database.writing() as connection:
            taken = connection.execute(unchanged.values(learner=self._name, beat=known.beat + 1))
        return bool(taken.rowcount)

    def renew(self) -> None:
        self._change(beat=tables.settings.c.beat + 1)

    def give_up(self) -> None:
        self._change(learner=None)

    def _change(self, **values: object) -> None:
        own = tables.settings.update().where(tables.settings.c.learner == self._name)
        with self.database.writing() as connection:
            connection.execute(own.values(values))


def _has_died(learner: str) -> bool:
    """So that a server which is restarted after a crash need not wait for its own old lease."""
    _, process, host = learner.split(" ", 2)
    try:
        if os.name == "posix" and host == socket.gethostname():
            os.kill(int(process), 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False
