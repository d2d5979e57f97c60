"""Giving an agent the table that it is trained on."""

from typing import Any

import gymnasium

from banditlab.agents.base import Agent
from banditlab.envs.table import TableEnv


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
