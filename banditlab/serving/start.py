"""The agent that a service starts from, and the policies that begin from it.

A trained one keeps its columns, since its rounds are held only as their features. The store's other
fields, and new levels of its categories, get columns after those.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from gymnasium import spaces

from banditlab.agents import access
from banditlab.agents.base import Agent
from banditlab.agents.settings import LearnerOptions
from banditlab.data.encoding.encoder import Encoder
from banditlab.data.encoding.features import NumberColumn
from banditlab.data.reading.cells import MISSING
from banditlab.data.requests import extended
from banditlab.loading import agent_from
from banditlab.saved.file import SavedAgent
from banditlab.serving.policy import Policy
from banditlab.store import agents
from banditlab.store.database import Database
from banditlab.store.settings import Settings

_NAME = "the agent that the service starts from"
_USUAL_MEMORY = LearnerOptions.model_fields["memory"].default
_REMEMBERED_NUMBERS = 2**25  # so that a checkpoint stays a size that a database takes


@dataclass(frozen=True)
class Start:
    revision: int
    saved: bytes
    agent: Agent
    """It is only ever read."""

    @classmethod
    def read(cls, database: Database) -> Self:
        revision, saved = agents.read_start(database)
        return cls(revision, saved, loaded(saved))

    @property
    def encoder(self) -> Encoder:
        """One that was trained on arrays reads the columns that it saw, or a list `features`."""
        if self.agent.encoder:
            return self.agent.encoder
        return Encoder(tuple(_by_position(self.agent)), MISSING, ".")

    def fitted(
        self, contexts: Sequence[Mapping], text: Sequence[str]
    ) -> tuple[Encoder, dict[str, str]]:
        """Its encoder with columns for these contexts, and why some fields have none."""
        is_trained = access.rounds_learned(self.agent) > 0
        if not contexts or (is_trained and access.memory_of(self.agent) is None):
            return self.encoder, {}  # a published agent could not learn its rounds again
        return extended(self.encoder, contexts, text)

    def memory(self, encoder: Encoder) -> int:
        """How many rounds it can hold."""
        own = getattr(self.agent.options, "memory", _USUAL_MEMORY)
        room = _REMEMBERED_NUMBERS // len(encoder.feature_names)
        return own if own < _USUAL_MEMORY else min(own, room)

    def policy(self, known: Settings, encoder: Encoder, position: int = 0) -> Policy:
        """One that has yet to learn the decisions after `position`."""
        agent, inputs = loaded(self.saved), access.inputs_of(self.agent)
        arms = tuple(agent.arm_names or list(known.arms)[: inputs.arms])
        agent.encoder = agent.arm_names = None
        if encoder != self.encoder or not access.rounds_learned(agent):
            width, options = len(encoder.feature_names), dict(agent.options)
            options |= {"memory": self.memory(encoder)} if "memory" in options else {}
            agent = type(agent)(unbounded(width), spaces.Discrete(len(arms)), seed=0, **options)
            if not position and (rounds := access.memory_of(self.agent)):
                contexts = encoder.transform_requests([{}]).repeat(len(rounds.arms), axis=0)
                if self.encoder.columns:
                    contexts[:, : inputs.features] = rounds.contexts
                access.learn(agent, rounds._replace(contexts=contexts), int)
        return Policy(agent, encoder, arms, self.revision, known.revision, position)


def loaded(saved: bytes) -> Agent:
    return agent_from(SavedAgent.from_bytes(saved, _NAME), _NAME)


def unbounded(width: int) -> spaces.Box:
    return spaces.Box(-np.inf, np.inf, (width,))


def _by_position(agent: Agent) -> Iterator[NumberColumn]:
    inputs = access.inputs_of(agent)
    if access.rounds_learned(agent):
        for name in inputs.columns.learned or [f"features[{at}]" for at in range(inputs.features)]:
            yield NumberColumn(name, 0.0, False)
