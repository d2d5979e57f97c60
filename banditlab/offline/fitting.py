"""Training an agent on a log."""

import copy
import warnings
from pathlib import Path
from typing import Any

from tqdm import tqdm

from banditlab.agents import AGENTS, access
from banditlab.agents.base import Agent
from banditlab.errors import UsageError
from banditlab.loading import load_agent
from banditlab.offline.items import offered
from banditlab.offline.log import Log, contents
from banditlab.offline.training import new_agent, train
from banditlab.options import whole_number
from banditlab.plugins.spec import parse_spec
from banditlab.threads import one_thread


def fit(agent: Any, log: Log, *, seed: int | None = None, progress: bool = True) -> Any:
    """An agent that is trained on `log`, and knows its columns and arm names.

    Args:
        agent: A SPEC such as `"auto"`, or a class or factory. Or a trained agent or its file, of
            which a copy goes on to learn this log as well.
        seed: For a new agent. Without one, it still learns the same every time, but each copy that
            is loaded from its file makes draws of its own.
        progress: Whether to show progress on standard error.
    """
    if not len(logged := contents(log)):
        raise UsageError(f"there is nothing to learn from: {logged.describe()}")
    if is_agent_file(agent):
        agent = offered(load_agent(agent), logged.arm_table)
    elif is_instance(agent):
        agent = offered(copy.deepcopy(agent), logged.arm_table)
    else:
        agent = new_agent(parse_spec(agent), logged, whole_number("seed", seed or 0, least=0))
        if seed is None and isinstance(agent, Agent):
            access.forget_seed(agent)
    memory = getattr(agent.options, "memory", len(log)) if isinstance(agent, Agent) else len(log)
    if len(log) > memory:
        warnings.warn(
            f"the agent learns from the last {memory:,} of the log's {len(log):,} rows; "
            "its option memory raises that",
            stacklevel=2,
        )
    bar = tqdm(total=min(len(log), memory), unit=" rows", unit_scale=True, disable=not progress)
    with one_thread(), bar:
        train(agent, logged, logged.in_order, bar.update)
    if isinstance(agent, Agent):
        access.note_fitted(agent, logged.digest + (f"@{logged.store}" if logged.store else ""))
    return agent


def is_instance(agent: object) -> bool:
    return hasattr(agent, "act") and not isinstance(agent, type)


def is_agent_file(agent: object) -> bool:
    if isinstance(agent, str) and agent.partition(",")[0].strip() not in AGENTS:
        return agent.endswith(".agent") or (not agent.endswith(".py") and Path(agent).is_file())
    return isinstance(agent, Path)
