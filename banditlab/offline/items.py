"""Offering a trained agent another table of arms."""

from typing import Any

from banditlab.agents.access import with_max_arms
from banditlab.data.candidates import ArmTable, CandidateEncoder


def knows_arm_features(agent: Any) -> bool:
    return isinstance(getattr(agent, "encoder", None), CandidateEncoder)


def offered(agent: Any, table: ArmTable | None) -> Any:
    """A copy that chooses among these arms, if it judges arms by their features; else itself."""
    if table is None or not knows_arm_features(agent):
        return agent
    return with_arms(agent, table.names, table.encoded_as(agent.encoder))


def with_arms(agent: Any, names: list[str], encoder: CandidateEncoder) -> Any:
    agent = with_max_arms(agent, len(names))
    agent.encoder, agent.arm_names = encoder, list(names)
    return agent
