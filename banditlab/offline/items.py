"""Offering a trained agent another table of arms."""

import copy
from typing import Any

from gymnasium.spaces import Discrete

from banditlab.agents.candidates import CandidateInputs
from banditlab.arm_features import ArmFeatures
from banditlab.data.candidates import ArmTable, CandidateEncoder


def knows_arm_features(agent: Any) -> bool:
    return isinstance(getattr(agent, "encoder", None), CandidateEncoder)


def offered(agent: Any, table: ArmTable | None) -> Any:
    """A copy that chooses among these arms, if it judges arms by their features; else itself."""
    if table is None or not knows_arm_features(agent):
        return agent
    agent, old, arms = copy.deepcopy(agent), agent.observation_space, len(table.names)
    agent.encoder, agent.arm_names = table.encoded_as(agent.encoder), list(table.names)
    agent.observation_space = ArmFeatures(old.context_space, old.arm_space, arms)
    agent.action_space = Discrete(arms)
    agent._inputs = CandidateInputs(agent.observation_space, agent.action_space)
    return agent
