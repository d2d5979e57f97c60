"""Gymnasium spaces as plain values."""

from typing import Any

from gymnasium import spaces

from banditlab.arm_features import ArmFeatures
from banditlab.errors import UsageError


def describe_space(space: spaces.Space) -> dict[str, Any]:
    arguments: dict[str, Any]
    if isinstance(space, ArmFeatures):
        parts = list(map(describe_space, (space.context_space, space.arm_space)))
        return {"type": "ArmFeatures", "parts": parts, "max_arms": space.max_arms}
    if isinstance(space, spaces.Box):
        arguments = {"low": space.low, "high": space.high}
    elif isinstance(space, spaces.Discrete):
        arguments = {"n": space.n, "start": space.start, "dtype": str(space.dtype)}
    elif isinstance(space, spaces.MultiDiscrete):
        arguments = {"nvec": space.nvec, "start": space.start}
    elif isinstance(space, spaces.MultiBinary):
        arguments = {"n": space.n}
    elif isinstance(space, spaces.Text):
        arguments = {"max_length": space.max_length, "min_length": space.min_length}
        arguments["charset"] = "".join(space.character_list)
    elif isinstance(space, spaces.Dict):
        arguments = {"parts": [[key, describe_space(part)] for key, part in space.items()]}
    elif isinstance(space, spaces.Tuple | spaces.OneOf):
        arguments = {"parts": list(map(describe_space, space.spaces))}
    else:
        raise UsageError(f"an agent on the space {space} cannot be saved; pickle it instead")
    base = next(cls for cls in type(space).__mro__ if cls.__module__.startswith("gymnasium."))
    return {"type": base.__name__, **arguments}


def build_space(described: dict[str, Any]) -> spaces.Space:
    arguments = dict(described)
    match kind := arguments.pop("type"):
        case "ArmFeatures":
            context_space, arm_space = map(build_space, arguments["parts"])
            return ArmFeatures(context_space, arm_space, arguments["max_arms"])
        case "Box":
            return spaces.Box(**arguments, dtype=arguments["low"].dtype)
        case "MultiDiscrete":
            return spaces.MultiDiscrete(**arguments, dtype=arguments["nvec"].dtype)
        case "Discrete" | "MultiBinary" | "Text":
            return getattr(spaces, kind)(**arguments)
        case "Dict":
            return spaces.Dict([(key, build_space(part)) for key, part in arguments["parts"]])
        case "Tuple" | "OneOf":
            return getattr(spaces, kind)(list(map(build_space, arguments["parts"])))
    raise ValueError(f"there is no space called {kind!r}")
