"""Trained agents, with the table that they were trained on."""

from pathlib import Path
from typing import Any

import gymnasium

from banditlab.agents.base import Agent
from banditlab.agents.saving import KIND, rebuild_agent
from banditlab.archive import damage_reported, read_archive
from banditlab.data.encoder import Encoder
from banditlab.envs.table import TableEnv


def load_agent(path: str | Path, *, network: Any = None, device: str | None = None) -> Agent:
    """Read what `agent.save` wrote. No code in the file is run.

    Args:
        network: The `network` option again, for an agent that was given one.
        device: For an agent that runs through torch, another device than it was saved from.
    """
    content = read_archive(KIND, Path(path))
    with damage_reported(KIND, path):
        agent = rebuild_agent(content, network, device)
        agent.encoder = content["encoder"] and Encoder.rebuild(content["encoder"])
    return agent


def attach_table(agent: Any, env: gymnasium.Env) -> None:
    """Let a built-in agent `choose` for raw rows, if its contexts are a table's own encoding."""
    table = env.unwrapped
    if isinstance(agent, Agent) and isinstance(table, TableEnv) and not _is_transformed(env):
        agent.encoder, agent.arm_names = table.encoder, table.arm_names


def _is_transformed(env: gymnasium.Env) -> bool:
    while isinstance(env, gymnasium.Wrapper):
        if isinstance(env, gymnasium.ObservationWrapper | gymnasium.ActionWrapper):
            return True
        env = env.env
    return False
