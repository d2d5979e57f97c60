"""Carrying on a run of a built-in agent.

A checkpoint holds the agent's state and the rounds so far, but no environment: stepping a fresh one
through the same actions brings it to the same place, whoever wrote it.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from banditlab.agents.access import budget_of, restore, state_of
from banditlab.archive import damage_reported, pack, unpack
from banditlab.harness.play.tally import PLACE, diagnostic_names
from banditlab.harness.specs.experiment import Schedule
from banditlab.plugins.adapter import Adapter
from banditlab.saved.file import FORMAT_VERSION

_KIND = "run checkpoint"


class NotRepeatable(Exception):
    """The environment did not repeat itself for the same seed and actions."""


def make_checkpoint(agent: Any, rounds: pd.DataFrame, seconds: float) -> bytes:
    columns = {name: rounds[name].to_numpy() for name in rounds.columns}
    content = {"agent": state_of(agent), "rounds": columns, "seconds": seconds}
    return pack(_KIND, content, FORMAT_VERSION)  # it changes whenever a saved agent's state does


class Resumed:
    """Stands in for a fresh `agent`: it repeats the checkpoint's rounds, then hands over to
    `player`, which acts for it."""

    def __init__(self, agent: Any, player: Any, checkpoint: bytes, schedule: Schedule) -> None:
        content = unpack(_KIND, checkpoint, "its checkpoint", FORMAT_VERSION).content
        with damage_reported(_KIND, "its checkpoint"):
            restore(agent, content["agent"])
            self._past: Mapping[str, np.ndarray] = content["rounds"]
            self.seconds, self.rounds = content["seconds"], len(self._past["step"])
        self.agent, self._player = agent, Adapter(player)
        self.budget, self._acts, self._updates = budget_of(agent), 0, 0
        last_handover = self.rounds - self.rounds % schedule.batch
        places = [self._past[name] for name in self._past if name.startswith(PLACE)]
        self._shown = np.column_stack([self._past["action"], *places])
        self._counts = np.isfinite(self._shown).sum(axis=1)
        self._past_updates, self._paid = max(0, last_handover - schedule.delay), list[float]()

    def act(self, context: Any, mask: Any = None) -> int:
        self._acts += 1
        if self._acts > self.rounds:
            return self._player.act(context, mask)
        return self._past["action"][self._acts - 1]

    def rank(self, context: Any, k: int, mask: Any = None) -> Sequence[int]:
        self._acts += 1
        if self._acts > self.rounds:
            return self._player.rank(context, k, mask)
        if k != self._counts[self._acts - 1]:
            raise NotRepeatable
        return self._shown[self._acts - 1, :k].astype(int).tolist()

    def update(self, context: Any, action: int, reward: float, outcomes: Any = None) -> None:
        if self._updates >= self._past_updates:
            self.agent.update(context, action, reward, outcomes)
            return
        self._paid.append(reward)
        if len(self._paid) == self._counts[self._updates]:
            if np.sum(self._paid) != self._past["reward"][self._updates]:
                raise NotRepeatable
            self._updates, self._paid = self._updates + 1, []

    def diagnostics(self) -> Mapping[str, float]:
        if self._acts > self.rounds:
            return self._player.diagnostics()
        past = self._past
        return {name: past[name][self._acts - 1] for name in diagnostic_names(past)}
