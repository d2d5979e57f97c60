"""Which runs an experiment's record asks for."""

from itertools import product
from typing import Any, NamedTuple


class RunKey(NamedTuple):
    env: str
    agent: str
    seed: int

    def __str__(self) -> str:
        return f"{self.agent!r} on {self.env!r}, seed {self.seed}"


def planned_runs(record: dict[str, Any]) -> list[RunKey]:
    """Every run that the record's requests ask for, grouped by environment and agent."""
    keys = {
        RunKey(*key): None
        for request in record["requests"]
        for key in product(request["envs"], request["agents"], request["seeds"])
    }
    env_order = {entry["label"]: index for index, entry in enumerate(record["envs"])}
    agent_order = {entry["label"]: index for index, entry in enumerate(record["agents"])}
    return sorted(keys, key=lambda key: (env_order[key.env], agent_order[key.agent]))
