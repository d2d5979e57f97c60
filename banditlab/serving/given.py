"""The agent that a user gives a service: a SPEC, a trained agent or its file."""

from typing import Any, NamedTuple

from banditlab.agents import AGENTS, access, make_agent
from banditlab.agents.base import Agent
from banditlab.agents.registry import saved_name
from banditlab.errors import UsageError, unknown
from banditlab.limits import MOST_ARMS
from banditlab.loading import load_agent
from banditlab.offline.fitting import is_agent_file, is_instance
from banditlab.plugins.spec import parse_spec
from banditlab.saved.file import CODE_OPTIONS
from banditlab.serving.start import loaded, spaces_for


class Given(NamedTuple):
    label: str
    saved: bytes
    agent: Agent

    def is_same_as(self, saved: bytes) -> bool:
        """As a stored agent, which may be in an older format."""
        return _identity(loaded(self.saved)) == _identity(loaded(saved))


def is_spec(given: Any) -> bool:
    return not (is_agent_file(given) or is_instance(given))


def label_of_spec(given: Any) -> str:
    return parse_spec(given).as_text() or str(given)


def read_given(given: Any, arms: list[str], has_candidates: bool, store_id: str = "") -> Given:
    """`arms` are the store's. An agent whose own have no names takes the first of them."""
    if is_spec(given):
        agent = _from_spec(given, len(arms), has_candidates)
    else:
        agent = given if is_instance(given) else load_agent(given)
    if not isinstance(agent, Agent):
        raise UsageError("a service needs a built-in agent")
    if any(callable(getattr(agent.options, name, None)) for name in CODE_OPTIONS):
        raise UsageError("a service's agent cannot hold your own code")
    if bool((inputs := access.inputs_of(agent)).crossing) != has_candidates:
        raise UsageError(
            "an agent whose arms have features goes with candidates=True, and one with fixed arms "
            "without it"
        )
    if agent.arm_names is None and len(arms) < inputs.arms and not has_candidates:
        raise UsageError(f"arms must name the agent's {inputs.arms} arms, in order")
    label = f"{saved_name(agent)}, trained on {access.rounds_learned(agent):,} rounds"
    if any(own := [log.endswith(f"@{store_id}") for log in access.fitted_logs(agent)]):
        if not all(own):
            raise UsageError(
                "that agent has learned from this store and from other rows, and it would learn "
                "the store twice. Give the agent as it was before it learned the store"
            )
        agent, label = access.untrained(agent), str(saved_name(agent))
        agent.encoder = None  # the store has all that it knew
    saved = access.to_bytes(agent)
    return Given(label_of_spec(given) if is_spec(given) else label, saved, loaded(saved))


def _from_spec(given: Any, arms: int, has_candidates: bool) -> Agent:
    if (spec := parse_spec(given)).target not in AGENTS:
        raise UsageError(f"a service's agent is built in; {unknown('agent', spec.target, AGENTS)}")
    if not (has_candidates or 2 <= arms <= MOST_ARMS):
        raise UsageError(f"a new service needs from 2 to {MOST_ARMS:,} arms, not {arms}")
    if any(":" in str(spec.options.get(name)) for name in CODE_OPTIONS):  # before it is imported
        raise UsageError("a service's agent cannot hold your own code")
    observations, actions = spaces_for([1] * (1 + has_candidates), arms)
    return make_agent(spec.target, observations, actions, **{"seed": 0} | spec.options)


def _identity(agent: Agent) -> tuple:
    learned = access.rounds_learned(agent), access.remembered(agent).tobytes()
    return saved_name(agent), dict(agent.options), agent.arm_names, learned
