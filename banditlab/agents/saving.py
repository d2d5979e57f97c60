"""A built-in agent as the content of an archive. docs/formats.md describes it."""

from typing import TYPE_CHECKING, Any

from gymnasium import spaces

from banditlab.agents import AGENTS, agent_class
from banditlab.agents.state import restored, state_of
from banditlab.errors import UsageError
from banditlab.version import __version__

if TYPE_CHECKING:
    from banditlab.agents.base import Agent

KIND = "saved agent"


def built_in_name(agent: object) -> str | None:
    """None for anything else, a subclass included, since a file cannot hold its code."""
    return next((name for name in AGENTS if type(agent) is agent_class(name)), None)


def describe_agent(agent: "Agent") -> dict[str, Any]:
    name = built_in_name(agent)
    if name is None:
        raise UsageError(f"only built-in agents can be saved; pickle a {type(agent).__name__}")
    options = dict(agent.options)
    return {
        "banditlab": __version__,
        "agent": name,
        "own_network": options.pop("network", None) is not None,
        "options": options,
        "observation_space": _describe_space(agent.observation_space),
        "action_space": _describe_space(agent.action_space),
        "encoder": agent.encoder and agent.encoder.describe(),
        "arm_names": agent.arm_names,
        "state": state_of(agent),
    }


def rebuild_agent(content: dict[str, Any], network: Any, device: str | None) -> "Agent":
    """All but its encoder, which this package cannot import."""
    if content["own_network"] != (network is not None):
        raise UsageError(
            "this agent has your own network, and a file holds no code; pass the same network="
            if content["own_network"]
            else "this agent has the default network, so network= does not apply"
        )
    given = {"network": network, "device": device}
    options = content["options"] | {key: value for key, value in given.items() if value is not None}
    if device is not None and content["options"].get("device", "cpu") != "cpu":
        options["fused"] = False  # it was trained through torch
    both = (_build_space(content[key]) for key in ("observation_space", "action_space"))
    agent = agent_class(content["agent"])(*both, seed=0, **options)
    agent.arm_names = content["arm_names"]
    return restored(agent, content["state"])


def _describe_space(space: spaces.Space) -> dict[str, Any]:
    arguments: dict[str, Any]
    if isinstance(space, spaces.Box):
        arguments = {"low": space.low, "high": space.high}
    elif isinstance(space, spaces.Discrete):
        arguments = {"n": space.n, "start": space.start}
    elif isinstance(space, spaces.MultiDiscrete):
        arguments = {"nvec": space.nvec, "start": space.start}
    elif isinstance(space, spaces.MultiBinary):
        arguments = {"n": space.n}
    elif isinstance(space, spaces.Text):
        arguments = {"max_length": space.max_length, "min_length": space.min_length}
        arguments["charset"] = "".join(space.character_list)
    elif isinstance(space, spaces.Dict):
        arguments = {"parts": [[key, _describe_space(part)] for key, part in space.items()]}
    elif isinstance(space, spaces.Tuple | spaces.OneOf):
        arguments = {"parts": list(map(_describe_space, space.spaces))}
    else:
        raise UsageError(f"an agent on the space {space} cannot be saved; pickle it instead")
    base = next(cls for cls in type(space).__mro__ if cls.__module__.startswith("gymnasium."))
    return {"type": base.__name__, **arguments}


def _build_space(described: dict[str, Any]) -> spaces.Space:
    arguments = dict(described)
    match kind := arguments.pop("type"):
        case "Box":
            return spaces.Box(**arguments, dtype=arguments["low"].dtype)
        case "MultiDiscrete":
            return spaces.MultiDiscrete(**arguments, dtype=arguments["nvec"].dtype)
        case "Discrete" | "MultiBinary" | "Text":
            return getattr(spaces, kind)(**arguments)
        case "Dict":
            return spaces.Dict([(key, _build_space(part)) for key, part in arguments["parts"]])
        case "Tuple" | "OneOf":
            return getattr(spaces, kind)(list(map(_build_space, arguments["parts"])))
    raise ValueError(f"there is no space called {kind!r}")
