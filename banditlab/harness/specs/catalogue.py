"""The built-in agents and environments, described."""

import inspect
from typing import Any, NamedTuple

import gymnasium

from banditlab.agents import agent_class
from banditlab.agents.registry import AS_PUBLISHED, FOR_USE
from banditlab.envs import ENVIRONMENTS
from banditlab.harness.specs.targets import env_creator


class Entry(NamedTuple):
    name: str
    summary: str
    options: list[tuple[str, Any, str]]
    """The name, default (`...` if it has none) and meaning of each."""


def catalogue() -> dict[str, list[Entry]]:
    return {
        "Agents for use": [_entry(name, agent_class(name)) for name in FOR_USE],
        "As published": [_entry(name, agent_class(name)) for name in AS_PUBLISHED],
        "Environments": [
            _entry(name, env_creator(gymnasium.spec(env_id)))
            for name, env_id in ENVIRONMENTS.items()
        ],
    }


def _entry(name: str, cls: Any) -> Entry:
    options = [
        (option, ... if field.is_required() else field.default, field.description or "")
        for option, field in cls.options_type.model_fields.items()
    ]
    return Entry(name, (inspect.getdoc(cls) or "").partition("\n")[0], options)
