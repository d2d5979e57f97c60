"""The agent that a service starts from, and wider ones for when features are added."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from gymnasium import spaces

from banditlab.agents import AGENTS, access, make_agent
from banditlab.agents.base import Agent
from banditlab.agents.registry import saved_name
from banditlab.agents.settings import LearnerOptions
from banditlab.data.encoding.encoder import Encoder
from banditlab.data.encoding.features import NumberColumn
from banditlab.data.reading.cells import MISSING
from banditlab.errors import UsageError, unknown
from banditlab.limits import MOST_ARMS, MOST_FEATURES
from banditlab.loading import agent_from, load_agent
from banditlab.offline.fitting import is_agent_file, is_instance
from banditlab.plugins.spec import parse_spec
from banditlab.saved.file import SavedAgent
from banditlab.serving.policy import Policy
from banditlab.serving.vocabulary import Vocabulary

_NAME = "the agent that the service starts from"
_USUAL_MEMORY = LearnerOptions.model_fields["memory"].default
_REMEMBERED_NUMBERS = 2**25  # so that a checkpoint stays a size that a database takes


def label_of(given: Any) -> str:
    """By which a store knows whether it is given the same agent again."""
    if not (is_agent_file(given) or is_instance(given)):
        return parse_spec(given).as_text() or str(given)
    agent = given if is_instance(given) else load_agent(given)
    rounds = access.rounds_learned(agent) if isinstance(agent, Agent) else 0
    return f"{saved_name(agent)}, trained on {rounds:,} rounds"


def first_agent(given: Any, arms: list[str]) -> tuple[bytes, list[str]]:
    """It as a saved agent, and all the arms: its own and then any others."""
    if not (is_agent_file(given) or is_instance(given)):
        if (spec := parse_spec(given)).target not in AGENTS:
            raise UsageError(
                f"a service's agent is built in; {unknown('agent', spec.target, AGENTS)}"
            )
        if not 2 <= len(arms) <= MOST_ARMS:
            raise UsageError(f"a new service needs from 2 to {MOST_ARMS:,} arms, not {len(arms)}")
        given = make_agent(
            spec.target, _box(1), spaces.Discrete(len(arms)), **{"seed": 0} | spec.options
        )
    agent = given if is_instance(given) else load_agent(given)
    if not isinstance(agent, Agent) or (inputs := access.inputs_of(agent)).crossing:
        raise UsageError("a service needs a built-in agent whose arms have no features")
    if agent.arm_names is None and len(arms) < inputs.arms:
        raise UsageError(f"arms must name the agent's {inputs.arms} arms, in order")
    _loaded(saved := access.to_bytes(agent))  # it refuses one that was given code
    return saved, list(dict.fromkeys([*(agent.arm_names or []), *arms]))


@dataclass(frozen=True)
class Start:
    saved: bytes
    vocabulary: Vocabulary
    reward_range: tuple[float, float] | None
    """If the agent refuses rewards outside one."""

    @classmethod
    def of(cls, saved: bytes, text: tuple[str, ...]) -> Self:
        agent = _loaded(saved)
        vocabulary = Vocabulary(agent.encoder or _by_position(agent), text)
        return cls(saved, vocabulary, access.required_range(agent))

    def policy(self) -> Policy:
        agent = _loaded(self.saved)
        agent.encoder = agent.arm_names = None  # the vocabulary and the store have them
        return Policy(agent, self.vocabulary)

    def wider(self, vocabulary: Vocabulary, arms: int, position: int) -> Policy:
        """One with room for more features, which has yet to learn the latest decisions.

        It is new, and has learned the rounds that the starting agent remembers.
        """
        start, width = _loaded(self.saved), min(vocabulary.width * 5 // 4 + 4, MOST_FEATURES)
        options = dict(start.options)
        if options.get("memory", 0) >= _USUAL_MEMORY:
            options["memory"] = min(options["memory"], _REMEMBERED_NUMBERS // width)
        agent = type(start)(_box(width), spaces.Discrete(arms), seed=0, **options)
        forgotten = max(position - options.get("memory", _USUAL_MEMORY), 0)
        if not forgotten and (rounds := access.memory_of(start)):
            contexts = np.pad(rounds.contexts, [(0, 0), (0, width - rounds.contexts.shape[1])])
            access.learn(agent, rounds._replace(contexts=contexts), int)
        return Policy(agent, vocabulary, forgotten)

    @cached_property
    def can_widen(self) -> bool:
        """Not if it has learned from rounds that it does not remember, as published agents do."""
        return self.vocabulary.encoder is None or access.memory_of(_loaded(self.saved)) is not None


def _loaded(saved: bytes) -> Agent:
    return agent_from(SavedAgent.from_bytes(saved, _NAME), _NAME)


def _box(width: int) -> spaces.Box:
    return spaces.Box(-np.inf, np.inf, (width,))


def _by_position(agent: Agent) -> Encoder | None:
    """For one that was trained on arrays: the columns that it saw, or else a list `features`."""
    inputs = access.inputs_of(agent)
    if not access.rounds_learned(agent):
        return None
    names = inputs.columns.learned or [f"features[{at}]" for at in range(inputs.features)]
    return Encoder(tuple(NumberColumn(name, 0.0, False) for name in names), MISSING, ".")
