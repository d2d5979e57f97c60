"""From a saved agent's file to an agent."""

from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete

from banditlab.agents.base import Agent
from banditlab.agents.candidates import inputs_for
from banditlab.agents.growing import widen
from banditlab.agents.registry import agent_class
from banditlab.archive import damage_reported
from banditlab.errors import UsageError
from banditlab.options import whole_number
from banditlab.saved.file import KIND, SavedAgent


def load_agent(
    path: str | Path, *, network: Any = None, device: str | None = None, exploration: Any = None
) -> Agent:
    """Read what `agent.save` wrote. No code in the file is run.

    Args:
        network: The `network` option again, for an agent that was given one.
        device: For an agent that has this option, another device than it was saved from.
        exploration: The `exploration` option again, for an agent that was given one.
    """
    saved = SavedAgent.read(Path(path))
    with damage_reported(KIND, path):
        options = _with_code(saved.options, network=network, exploration=exploration)
        if device is not None:
            options["device"] = device
        cls, actions = agent_class(saved.agent), saved.action_space
        inputs = inputs_for(saved.observation_space, actions)
        if saved.added_arms:
            inputs.sized_for = inputs.arms - whole_number("added_arms", saved.added_arms, least=0)
            actions = Discrete(inputs.sized_for, start=inputs.first_action)
        needed = cls._least_size(cls.options_type.parse(options), inputs)
        if needed > (held := _count_numbers(saved.state)):
            raise ValueError(f"its options call for {needed:,} numbers, and it holds {held:,}")
        agent = cls(saved.observation_space, actions, seed=0, **options)
        if saved.added_arms:
            widen(agent, saved.added_arms)
        agent._restore(saved.state)
        agent.arm_names = saved.arm_names
        if saved.encoder:
            from banditlab.data.candidates import rebuild_encoder  # it loads pandas

            agent.encoder = rebuild_encoder(saved.encoder)
    return agent


def _with_code(saved: dict[str, Any], **code: Any) -> dict[str, Any]:
    for name, given in code.items():
        if saved.get(name) and given is None:
            raise UsageError(
                f"this agent has your own {name}, and a file holds no code; pass the same {name}="
            )
        if given is not None and not saved.get(name):
            raise UsageError(f"this agent has the default {name}, so {name}= does not apply")
    return saved | {name: given for name, given in code.items() if given is not None}


def _count_numbers(state: Any) -> int:
    if isinstance(state, dict | list):
        return sum(map(_count_numbers, state.values() if isinstance(state, dict) else state))
    return state.size if isinstance(state, np.ndarray) else 0
