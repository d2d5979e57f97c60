"""What a service decides with: an agent, its encoder, and how far it has learned."""

import zlib
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from banditlab.agents import access
from banditlab.agents.base import Agent
from banditlab.agents.models.model import require_finite
from banditlab.archive import damage_reported, pack, unpack
from banditlab.data.encoding.encoder import Encoder
from banditlab.loading import agent_from
from banditlab.saved.file import SavedAgent
from banditlab.store.settings import Settings
from banditlab.store.tables import FORMAT_VERSION

_KIND, _NAME = "checkpoint of a service", "the store's checkpoint"


class Noticed(NamedTuple):
    """A change in the world."""

    time: float
    arm: str | None


@dataclass(frozen=True)
class Policy:
    """The learner updates the agent in place, which other threads may read meanwhile."""

    agent: Agent
    encoder: Encoder
    arms: tuple[str, ...]
    """The agent's, in order."""
    start: int
    revision: int
    """The store's, when it began to learn."""
    position: int = 0
    """That of the last decision that it has passed."""
    fitted_at: int = 0
    """The position at which its encoder was last found to be good enough."""
    left_out: dict[str, str] = field(default_factory=dict)
    """Why some fields then had no features."""
    unreadable: dict[str, int] = field(default_factory=dict)
    """For each field, how many of its values could not be read."""
    largest: tuple[tuple[float, str], ...] = ()
    """A few rewards, with their decisions' ids."""
    changes: tuple[Noticed, ...] = ()

    @cached_property
    def actions(self) -> dict[str, int]:
        return {name: action for action, name in enumerate(self.arms)}

    def lags(self, known: Settings) -> bool:
        """Whether it has yet to take in something that must not wait."""
        is_behind = self.position < known.closed or self.revision < known.required
        return is_behind or not known.arms.keys() <= self.actions.keys()

    def chances(self, context: dict[str, Any], allowed: list[str], floor: float) -> np.ndarray:
        """An arm that the agent has yet to be given gets an even share."""
        actions = [self.actions.get(name, -1) for name in allowed]
        mask, even = np.zeros(len(self.arms) + 1, bool), 1 / len(allowed)
        mask[actions] = True
        (row,) = self.encoder.transform_requests([context])
        try:
            require_finite((known := access.chances(self.agent, row, mask[:-1])).sum())
        except FloatingPointError:  # the caller still needs an arm
            return np.full(len(allowed), even)
        share, own = (1 - floor) * (1 - even * actions.count(-1)), known.tolist()
        return np.array([even if x < 0 else floor * even + share * own[x] for x in actions])

    def to_bytes(self, can_learn: bool = True) -> bytes:
        """Unless it `can_learn`, it leaves out the agent's memory, which is most of it."""
        content = {x.name: getattr(self, x.name) for x in fields(self)}
        content["agent"] = np.frombuffer(access.to_bytes(self.agent, can_learn), np.uint8)
        content["encoder"] = self.encoder.describe()
        return zlib.compress(pack(_KIND, content, FORMAT_VERSION), 1)

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        with damage_reported(_KIND, _NAME):
            content = unpack(_KIND, zlib.decompress(data), _NAME, FORMAT_VERSION).content
            saved = SavedAgent.from_bytes(content["agent"].tobytes(), _NAME)
            content |= {
                "agent": agent_from(saved, _NAME),
                "encoder": Encoder.rebuild(content["encoder"]),
                "arms": tuple(content["arms"]),
                "largest": tuple(map(tuple, content["largest"])),
                "changes": tuple(Noticed(*change) for change in content["changes"]),
            }
            return cls(**content)
