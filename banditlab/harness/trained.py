"""Loading a trained agent."""

from pathlib import Path
from typing import Any

from banditlab.agents.base import Agent
from banditlab.agents.saving import KIND, rebuild_agent
from banditlab.archive import damage_reported, read_archive
from banditlab.data.encoder import Encoder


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
