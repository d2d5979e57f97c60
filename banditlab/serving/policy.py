"""What a service decides with: an agent, its vocabulary, and how far it has learned."""

import zlib
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from banditlab.agents import access
from banditlab.agents.base import Agent
from banditlab.agents.models.model import require_finite
from banditlab.archive import damage_reported, pack, unpack
from banditlab.loading import agent_from
from banditlab.saved.file import SavedAgent
from banditlab.serving.vocabulary import Feature, Key, Vocabulary

_KIND, _NAME = "checkpoint of a service", "the store's checkpoint"


class Noticed(NamedTuple):
    """A change in the world."""

    time: float
    arm: str | None


@dataclass(frozen=True)
class Policy:
    """The learner updates the agent in place, which other threads may read meanwhile."""

    agent: Agent
    vocabulary: Vocabulary
    position: int = 0
    """That of the last decision that it has learned from."""
    changes: tuple[Noticed, ...] = ()

    @property
    def width(self) -> int:
        return access.inputs_of(self.agent).features

    @property
    def arms(self) -> int:
        return access.inputs_of(self.agent).arms

    def chances(self, context: dict[str, Any], allowed: np.ndarray, floor: float) -> np.ndarray:
        """An arm that the agent has yet to be given gets an even share."""
        row, chances = self.vocabulary.encode(context, self.width), allowed / allowed.sum()
        try:
            require_finite((known := access.chances(self.agent, row, allowed)).sum())
        except FloatingPointError:  # the caller still needs an arm
            return chances
        chances[: len(known)] *= floor
        chances[: len(known)] += (1 - floor) * allowed[: len(known)].sum() / allowed.sum() * known
        return chances

    def to_bytes(self, can_learn: bool = True) -> bytes:
        """Unless it `can_learn`, it leaves out the agent's memory, which is most of it."""
        content = {
            "agent": np.frombuffer(access.to_bytes(self.agent, can_learn), np.uint8),
            "features": [[*x.key, x.centre, x.scale] for x in self.vocabulary.features],
            "position": self.position,
            "changes": self.changes,
        }
        return zlib.compress(pack(_KIND, content), 1)

    @classmethod
    def from_bytes(cls, data: bytes, first: Vocabulary) -> Self:
        with damage_reported(_KIND, _NAME):
            content = unpack(_KIND, zlib.decompress(data), _NAME).content
            agent = agent_from(SavedAgent.from_bytes(content["agent"].tobytes(), _NAME), _NAME)
            features = [Feature(Key(*x[:3]), *x[3:]) for x in content["features"]]
            vocabulary = Vocabulary(first.encoder, first.text, features)
            changes = tuple(Noticed(*change) for change in content["changes"])
            return cls(agent, vocabulary, content["position"], changes)
