"""When the learner writes its policy to the store."""

import time
from dataclasses import dataclass

from banditlab.serving.policy import Policy
from banditlab.store import agents
from banditlab.store.database import Database


@dataclass
class _Copies:
    """When a kind of copy is next due. The longer one takes, the rarer they are."""

    kind: str
    least_seconds: float
    times_as_long: float
    due_at: float = 0.0

    def write(self, database: Database, policy: Policy) -> None:
        began, data = time.monotonic(), policy.to_bytes(can_learn=self.kind == "checkpoint")
        agents.write(database, self.kind, data, policy.revision)
        ended = time.monotonic()
        self.due_at = ended + max(self.least_seconds, self.times_as_long * (ended - began))


class Saver:
    def __init__(self, database: Database, saved: Policy) -> None:
        self.database, self._saved = database, (saved.revision, saved.position)
        self._checkpoints = _Copies("checkpoint", 5.0, 30.0, time.monotonic() + 5)
        self._snapshots = _Copies("snapshot", 0.2, 10.0)

    def save_if_due(self, policy: Policy) -> None:
        if time.monotonic() > self._snapshots.due_at and agents.is_snapshot_wanted(self.database):
            self._snapshots.write(self.database, policy)
        if time.monotonic() > self._checkpoints.due_at:
            self.save(policy)

    def save(self, policy: Policy) -> None:
        if (reached := (policy.revision, policy.position)) != self._saved:
            self._checkpoints.write(self.database, policy)
            self._saved = reached
