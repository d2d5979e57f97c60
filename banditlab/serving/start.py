"""The agent that a service starts from, and the policies that begin from it.

A trained one keeps its columns, since its rounds are held only as their features. The store's other
fields, and new levels of its categories, get columns after those.
"""

from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from gymnasium import spaces

from banditlab.agents import access
from banditlab.agents.base import Agent
from banditlab.agents.settings import LearnerOptions
from banditlab.arm_features import ArmFeatures
from banditlab.data.candidates import CandidateEncoder
from banditlab.data.encoding.encoder import Encoder
from banditlab.data.encoding.features import NumberColumn
from banditlab.data.reading.cells import MISSING
from banditlab.data.requests import extended
from banditlab.limits import MOST_FEATURES
from banditlab.loading import agent_from
from banditlab.saved.file import SavedAgent
from banditlab.serving.policy import Policy
from banditlab.store import agents
from banditlab.store.database import Database
from banditlab.store.settings import Settings

_NAME = "the agent that the service starts from"
_USUAL_MEMORY = LearnerOptions.model_fields["memory"].default
_REMEMBERED_NUMBERS = 2**25  # so that a checkpoint stays a size that a database takes
_USUAL_CANDIDATES = 8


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
    def encoders(self) -> tuple[Encoder, ...]:
        """One that was trained on arrays reads the columns that it saw, or a list `features`."""
        if isinstance(own := self.agent.encoder, CandidateEncoder):
            return own.context, own.arms
        if own:
            return (own,)
        return tuple(Encoder(columns, MISSING, ".") for columns in _by_position(self.agent))

    def fitted(
        self, records: Sequence[Sequence[Mapping]], text: Sequence[str]
    ) -> tuple[tuple[Encoder, ...], dict[str, str]]:
        """Its encoders with columns for these records of each, and why some fields have none."""
        is_trained = access.rounds_learned(self.agent) > 0
        if not records[0] or (is_trained and access.memory_of(self.agent) is None):
            return self.encoders, {}  # a published agent could not learn its rounds again
        pairs, most = zip(self.encoders, records, strict=True), MOST_FEATURES // len(records)
        encoders, left_out = zip(*(extended(*pair, text, most) for pair in pairs), strict=True)
        return encoders, dict(ChainMap(*left_out))

    def memory(self, encoders: Sequence[Encoder]) -> int:
        """How many rounds it can hold."""
        own = getattr(self.agent.options, "memory", _USUAL_MEMORY)
        room = _REMEMBERED_NUMBERS // sum(len(encoder.feature_names) for encoder in encoders)
        return own if own < _USUAL_MEMORY else min(own, room)

    def policy(self, known: Settings, encoders: tuple[Encoder, ...], position: int = 0) -> Policy:
        """One that has yet to learn the decisions after `position`."""
        agent, inputs = loaded(self.saved), access.inputs_of(self.agent)
        arms = () if inputs.crossing else tuple(agent.arm_names or list(known.arms)[: inputs.arms])
        agent.encoder = agent.arm_names = None
        is_same = encoders == self.encoders and access.budget_of(agent) == known.budget
        if not (is_same and access.rounds_learned(agent)):
            widths, options = [len(x.feature_names) for x in encoders], dict(agent.options)
            options |= {"memory": self.memory(encoders)} if "memory" in options else {}
            options |= {"budget": known.budget} if "budget" in options else {}
            agent = type(agent)(*spaces_for(widths, len(arms)), seed=0, **options)
            if not position and (rounds := access.memory_of(self.agent)):
                outcomes = access.outcomes_in_memory(self.agent)
                rounds = rounds._replace(contexts=self._widened(rounds.contexts, encoders))
                access.learn(
                    agent, rounds, int, outcomes if outcomes.keys() >= known.budget.keys() else None
                )
        return Policy(agent, encoders, arms, self.revision, known.revision, position)

    def _widened(self, features: np.ndarray, encoders: Sequence[Encoder]) -> np.ndarray:
        """Its remembered rounds, in which the new columns are missing."""
        sides, start = [], 0
        for old, new in zip(self.encoders, encoders, strict=True):
            sides.append(new.transform_requests([{}]).repeat(len(features), axis=0))
            width = len(old.feature_names) if old.columns or self.agent.encoder else 0
            own = features[:, start : (start := start + width)]
            if old.columns:
                sides[-1][:, : own.shape[1]] = own
        return np.hstack(sides)


def loaded(saved: bytes) -> Agent:
    return agent_from(SavedAgent.from_bytes(saved, _NAME), _NAME)


def spaces_for(widths: Sequence[int], arms: int) -> tuple[spaces.Space, spaces.Discrete]:
    """With two widths, arms are candidates. A service is not held to the space's number of them."""
    boxes = [spaces.Box(-np.inf, np.inf, (width,)) for width in widths]
    if len(boxes) == 1:
        return boxes[0], spaces.Discrete(arms)
    return ArmFeatures(boxes[0], boxes[1], _USUAL_CANDIDATES), spaces.Discrete(_USUAL_CANDIDATES)


def _by_position(agent: Agent) -> Iterator[tuple[NumberColumn, ...]]:
    inputs = access.inputs_of(agent)
    sides = [(inputs.columns, inputs.features)]
    if crossing := inputs.crossing:
        sides = [(inputs.columns, crossing.context), (inputs.arm_columns, crossing.arm)]
    for columns, width in sides:
        names = columns.learned or [f"features[{at}]" for at in range(width)]
        yield tuple(NumberColumn(x, 0.0, False) for x in names if access.rounds_learned(agent))
