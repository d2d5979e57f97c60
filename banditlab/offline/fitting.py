"""Training an agent on a log."""

import copy
import warnings
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from banditlab.agents import AGENTS, access
from banditlab.agents.base import Agent
from banditlab.agents.candidates import inputs_for
from banditlab.agents.memory import Observations
from banditlab.agents.settings import LearnerOptions
from banditlab.errors import UsageError
from banditlab.loading import load_agent
from banditlab.offline.items import offered
from banditlab.offline.log import Log, arm_indices
from banditlab.offline.pairing import Pairing, chunks
from banditlab.options import whole_number
from banditlab.plugins.adapter import build_agent
from banditlab.plugins.imports import find_agent
from banditlab.plugins.spec import Spec, parse_spec
from banditlab.threads import one_thread

_REMEMBERED_NUMBERS, _MOST_REMEMBERED = 2**26, 2_000_000


def fit(agent: Any, log: Log, *, seed: int = 0, progress: bool = True) -> Any:
    """An agent that is trained on `log`, and knows its columns and arm names.

    Args:
        agent: A SPEC such as `"bbb-thompson"`, or a class or factory. Or a trained agent or its
            file, of which a copy goes on to learn this log as well.
        seed: For a new agent.
        progress: Whether to show progress on standard error.
    """
    require_log(log)
    if is_agent_file(agent):
        agent = offered(load_agent(agent), log._arm_table)
    elif is_instance(agent):
        agent = offered(copy.deepcopy(agent), log._arm_table)
    else:
        agent = new_agent(parse_spec(agent), log, whole_number("seed", seed, least=0))
    memory = getattr(agent.options, "memory", len(log)) if isinstance(agent, Agent) else len(log)
    if len(log) > memory:
        warnings.warn(
            f"the agent learns from the last {memory:,} of the log's {len(log):,} rows; "
            "its option memory raises that",
            stacklevel=2,
        )
    bar = tqdm(total=min(len(log), memory), unit=" rows", unit_scale=True, disable=not progress)
    with one_thread(), bar:
        train(agent, log, np.arange(len(log)), bar.update)
    if isinstance(agent, Agent):
        access.note_fitted(agent, log._digest)
    return agent


def require_log(log: object) -> None:
    if not isinstance(log, Log):
        raise UsageError(f"expected a log from banditlab.read_log, not a {type(log).__name__}")


def is_instance(agent: object) -> bool:
    return hasattr(agent, "act") and not isinstance(agent, type)


def is_agent_file(agent: object) -> bool:
    if isinstance(agent, str) and agent.partition(",")[0].strip() not in AGENTS:
        return agent.endswith(".agent") or (not agent.endswith(".py") and Path(agent).is_file())
    return isinstance(agent, Path)


def new_agent(spec: Spec, log: Log, seed: int) -> Any:
    """One with the usual memory gets room for a long log, and for later ones."""
    options_type = getattr(find_agent(spec), "options_type", None)
    usual = LearnerOptions.model_fields["memory"].default
    memory = getattr(options_type, "model_fields", {}).get("memory")
    if memory and memory.default == usual and "protocol" not in spec.options:
        width = inputs_for(log.observation_space, log.action_space).features
        room = min(_REMEMBERED_NUMBERS // width, _MOST_REMEMBERED)
        spec = replace(spec, options={"memory": max(room, usual)} | spec.options)
    return build_agent(spec, log, seed)


def train(agent: Any, log: Log, rows: np.ndarray, advance: Callable[[int], object]) -> None:
    pairing = Pairing(agent, log)
    try:
        arms = arm_indices(log.arm_names, log.actions, pairing.arm_names, "for this agent, the log")
    except UsageError as error:
        raise UsageError(f"{error}. agent.add_arm(name) adds one") from None
    if not isinstance(agent, Agent):
        for at in chunks(np.random.default_rng(0).permutation(rows), pairing.encoder):
            columns = pairing.contexts(at), arms[at].tolist(), log.rewards[at].tolist()
            for round_ in zip(*columns, strict=True):
                agent.update(*round_)
            advance(len(at))
        return
    rows, inputs = rows[-getattr(agent.options, "memory", len(rows)) :], access.inputs_of(agent)
    features = np.empty((len(rows), inputs.features), np.float32)
    for at in chunks(np.arange(len(rows)), pairing.encoder):
        contexts = pairing.contexts(rows[at])
        features[at] = _chosen_pairs(contexts, arms[rows[at]]) if inputs.crossing else contexts
    played = np.zeros(len(rows), np.int64) if inputs.crossing else arms[rows].astype(np.int64)
    rounds = Observations(features, played, log.rewards[rows].astype(float), np.ones(len(rows)))
    access.learn(agent, rounds, advance)
    agent.encoder, agent.arm_names = pairing.encoder, list(pairing.arm_names)


def _chosen_pairs(contexts: Any, arms: np.ndarray) -> list[np.ndarray]:
    """Of a round's candidates, only the chosen one is learned from."""
    chosen = zip(contexts, arms, strict=True)
    return [np.append(seen["context"], seen["arms"][arm]) for seen, arm in chosen]
