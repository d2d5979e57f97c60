"""What a service decides with: an agent, its encoders, and how far it has learned."""

import zlib
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from banditlab.agents import access
from banditlab.agents.access import Quote
from banditlab.agents.base import Agent
from banditlab.agents.candidates import Candidates
from banditlab.agents.models.model import require_finite
from banditlab.agents.policies.choices import evenly
from banditlab.archive import damage_reported, pack, unpack
from banditlab.data.encoding.encoder import Encoder
from banditlab.data.requests import features_of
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
    encoders: tuple[Encoder, ...]
    """For the context, and for candidates if there are such."""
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
    learned_until: float = 0.0
    """When the window closed of the last decision that it has learned."""
    reported: tuple[str, ...] = ()
    """The outcomes with a budget that some decision has had."""

    @cached_property
    def outcomes(self) -> list[str]:
        return list(access.budget_of(self.agent))

    @cached_property
    def actions(self) -> dict[str, int]:
        return {name: action for action, name in enumerate(self.arms)}

    def lags(self, known: Settings) -> bool:
        """Whether it has yet to take in something that must not wait."""
        is_behind = self.position < known.closed or self.revision < known.required
        return is_behind or not known.arms.keys() <= self.actions.keys()

    def chances(
        self, contexts: list[dict], names: list[str], allowed: np.ndarray, saved: Any
    ) -> Quote:
        """For rows × the arms `names`. One that the agent does not know yet gets an even share."""
        rows, places = self.encoders[0].transform_requests(contexts), self._places(names)
        if places is None:
            return self._quote(rows, allowed, saved) or Quote(evenly(allowed), allowed, None)
        own = np.zeros((len(rows), len(self.arms) + 1), bool)
        own[:, places] = allowed
        own[:, 0] |= ~own[:, :-1].any(axis=1)  # it needs some arm, though that gets no share
        quote, even = self._quote(rows, own[:, :-1], saved), evenly(allowed)
        if quote is None:
            return Quote(even, allowed, None)
        is_new = places < 0
        share = 1 - (even * is_new).sum(axis=1, keepdims=True)
        return Quote(
            np.where(is_new, even, share * allowed * quote.chances[:, places]),
            allowed & (is_new | quote.allowed[:, places]),
            None if quote.savings is None else quote.savings[:, places],
        )

    def rankings(
        self, context: dict, names: list[str], items: dict[str, dict], top: int, saved: Any
    ) -> Quote:
        """Of these arms or candidates, for one row. There are none if the agent can give none."""
        rows: Any = self.encoders[0].transform_requests([context])
        allowed = np.ones((1, len(names)), bool)
        if items:
            arms = self.encoders[1].transform_requests([features_of(*x) for x in items.items()])
            if quote := self._quote([Candidates(rows[0], arms)], allowed, saved, top):
                return quote._replace(allowed=quote.allowed[0])
        else:
            own = np.array([names.index(x) if x in names else -1 for x in self.arms])
            if (own >= 0).sum() >= top and (quote := self._quote(rows, own[None] >= 0, saved, top)):
                return Quote(own[quote.chances], allowed[0], None)
        return Quote(np.zeros((0, top), int), allowed[0], None)

    def _places(self, names: list[str]) -> np.ndarray | None:
        """Each one's action, or -1; None if they are just the agent's own."""
        return (
            None
            if tuple(names) == self.arms
            else np.array([self.actions.get(x, -1) for x in names])
        )

    def _quote(self, rows: Any, allowed: np.ndarray, saved: Any, top: int = 0) -> Quote | None:
        """None if the model has failed, since the caller still needs an arm."""
        try:
            quote = access.quote(self.agent, rows, np.ascontiguousarray(allowed), saved, top)
            require_finite(quote.chances.sum())
        except FloatingPointError:
            return None
        return quote

    def to_bytes(self, can_learn: bool = True) -> bytes:
        """Unless it `can_learn`, it leaves out the agent's memory, which is most of it."""
        content = {x.name: getattr(self, x.name) for x in fields(self)}
        content["agent"] = np.frombuffer(access.to_bytes(self.agent, can_learn), np.uint8)
        content["encoders"] = [encoder.describe() for encoder in self.encoders]
        return zlib.compress(pack(_KIND, content, FORMAT_VERSION), 1)

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        with damage_reported(_KIND, _NAME):
            content = unpack(_KIND, zlib.decompress(data), _NAME, FORMAT_VERSION).content
            saved = SavedAgent.from_bytes(content["agent"].tobytes(), _NAME)
            content |= {
                "agent": agent_from(saved, _NAME),
                "encoders": tuple(map(Encoder.rebuild, content["encoders"])),
                "reported": tuple(content["reported"]),
                "arms": tuple(content["arms"]),
                "largest": tuple(map(tuple, content["largest"])),
                "changes": tuple(Noticed(*change) for change in content["changes"]),
            }
            return cls(**content)
