"""Giving an agent the table that it is trained on."""

from typing import Any

import gymnasium

from banditlab.agents.base import Agent
from banditlab.envs.grouped import GroupedTableEnv
from banditlab.envs.table import TableEnv
from banditlab.offline.replay import LogEnv

OwnTable = TableEnv | GroupedTableEnv | LogEnv


def attach_table(agent: Any, env: gymnasium.Env) -> None:
    """Let a built-in agent `choose` for raw rows."""
    if isinstance(agent, Agent) and (table := own_table(env)):
        agent.encoder, agent.arm_names = table.encoder, table.arm_names


def own_table(env: gymnasium.Env) -> OwnTable | None:
    """The table or log inside `env`, if its contexts and actions are that one's own."""
    table = env.unwrapped
    return table if isinstance(table, OwnTable) and not _is_transformed(env) else None


def _is_transformed(env: gymnasium.Env) -> bool:
    while isinstance(env, gymnasium.Wrapper):
        if isinstance(env, gymnasium.ObservationWrapper | gymnasium.ActionWrapper):
            return True
        env = env.env
    return False
