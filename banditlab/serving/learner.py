"""Learning from a store's closed decisions, in the order of their positions.

A policy and its position are saved together. So whichever checkpoint a learner goes on from, each
decision is in its agent exactly once.
"""

import json
import time
from dataclasses import dataclass, replace

import numpy as np

from banditlab.agents import access
from banditlab.agents.composed import ComposedAgent
from banditlab.agents.memory import Observations
from banditlab.serving.policy import Noticed, Policy
from banditlab.serving.start import Start
from banditlab.serving.vocabulary import Sightings
from banditlab.store import agents, decisions
from banditlab.store.database import Database

_AT_A_TIME = 128  # an agent takes a longer batch to have no order, and would miss a change in it


@dataclass
class _Saving:
    """When a kind of copy is next due. The longer one takes, the rarer they are."""

    kind: str
    least_seconds: float
    times_as_long: float
    due_at: float = 0.0

    def write(self, database: Database, policy: Policy) -> None:
        began = time.monotonic()
        agents.write(database, self.kind, policy.to_bytes(can_learn=self.kind == "checkpoint"))
        ended = time.monotonic()
        self.due_at = ended + max(self.least_seconds, self.times_as_long * (ended - began))


class Learner:
    def __init__(self, database: Database, start: Start, policy: Policy) -> None:
        self.database, self.start, self.policy = database, start, policy
        self._sightings, self._sighted, self._saved = Sightings(), policy.position, policy.position
        self._checkpoints = _Saving("checkpoint", 5.0, 30.0, time.monotonic() + 5)
        self._snapshots = _Saving("snapshot", 0.2, 10.0)

    @property
    def is_replaying(self) -> bool:
        """Whether it has a wider agent, which has not caught up with the one before."""
        return self.policy.position < self._sighted

    def learn_some(self, arms: list[str], closed: int) -> None:
        """Up to the position `closed`, by which no arms but these had been played."""
        while self.policy.arms < len(arms):
            self.policy.agent.add_arm()
        if (count := min(closed - self.policy.position, _AT_A_TIME)) <= 0:
            return
        rows = decisions.closed_after(self.database, self.policy.position, count)
        policy, contexts = self.policy, [json.loads(row.context) for row in rows]
        fresh = contexts[max(self._sighted - policy.position, 0) :]
        vocabulary = policy.vocabulary
        if self.start.can_widen:
            vocabulary = self._sightings.extended(vocabulary, fresh)
        self._sighted = max(self._sighted, rows[-1].position)
        if vocabulary.width > policy.width:
            self.policy = self.start.wider(vocabulary, len(arms), policy.position)
            return
        actions = {name: action for action, name in enumerate(arms)}
        rounds = Observations(
            np.array([vocabulary.encode(context, policy.width) for context in contexts]),
            np.array([actions[row.arm] for row in rows]),
            np.array([row.reward for row in rows], float),
            np.ones(len(rows)),
        )
        known = len(self._changes())
        access.learn(policy.agent, rounds, int)
        new = [
            Noticed(rows[-1].made_at, None if x is None else arms[x])
            for x in self._changes()[known:]
        ]
        self.policy = replace(
            policy,
            vocabulary=vocabulary,
            position=rows[-1].position,
            changes=(*policy.changes, *new),
        )

    def save_if_due(self) -> None:
        if time.monotonic() > self._snapshots.due_at and agents.is_snapshot_wanted(self.database):
            self._snapshots.write(self.database, self.policy)
        if time.monotonic() > self._checkpoints.due_at:
            self.save()

    def save(self) -> None:
        if self.policy.position > self._saved:
            self._checkpoints.write(self.database, self.policy)
            self._saved = self.policy.position

    def _changes(self) -> list[int | None]:
        agent = self.policy.agent
        return [x.arm for x in agent.changes()] if isinstance(agent, ComposedAgent) else []
