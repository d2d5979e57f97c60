"""Making an agent for a log, and teaching it some of the rows."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from banditlab.agents import access
from banditlab.agents.base import Agent
from banditlab.agents.candidates import inputs_for
from banditlab.agents.memory import Observations
from banditlab.agents.settings import LearnerOptions
from banditlab.errors import UsageError
from banditlab.offline.confounding import training_weights
from banditlab.offline.logged import Logged
from banditlab.offline.pairing import Pairing, chunks
from banditlab.offline.reading import arm_indices
from banditlab.plugins.adapter import Adapter, build_agent
from banditlab.plugins.imports import find_agent
from banditlab.plugins.spec import Spec

_REMEMBERED_NUMBERS, _MOST_REMEMBERED = 2**26, 2_000_000


def new_agent(spec: Spec, log: Logged, seed: int) -> Any:
    """One with the usual memory gets room for a long log, and for later ones."""
    options_type = getattr(find_agent(spec), "options_type", None)
    usual = LearnerOptions.model_fields["memory"].default
    memory = getattr(options_type, "model_fields", {}).get("memory")
    if memory and memory.default == usual and "protocol" not in spec.options:
        width = inputs_for(log.observation_space, log.action_space).features
        room = min(_REMEMBERED_NUMBERS // width, _MOST_REMEMBERED)
        spec = replace(spec, options={"memory": max(room, usual)} | spec.options)
    return build_agent(spec, log, seed)


def train(agent: Any, log: Logged, rows: np.ndarray, advance: Callable[[int], object]) -> None:
    pairing, weights = Pairing(agent, log), training_weights(log)
    if lacking := access.budget_of(agent).keys() - log.outcomes.keys():
        raise UsageError(
            f"the agent has a budget for {min(lacking)!r}, so the log needs that column, named in "
            "the option outcomes"
        )
    try:
        arms = arm_indices(log.arm_names, log.actions, pairing.arm_names, "for this agent, the log")
    except UsageError as error:
        raise UsageError(f"{error}. agent.add_arm(name) adds one") from None
    if not isinstance(agent, Agent):
        player = Adapter(agent)
        for at in chunks(_resampled(rows, weights[rows]), pairing.encoder):
            for row, context in zip(at, pairing.contexts(at), strict=True):
                outcomes = {name: values.item(row) for name, values in log.outcomes.items()}
                player.update(context, arms.item(row), log.rewards.item(row), outcomes or None)
            advance(len(at))
        return
    rows = rows[-getattr(agent.options, "memory", len(rows)) :]
    features, played = pairing.rounds(rows, arms[rows])
    rounds = Observations(features, played, log.rewards[rows], weights[rows])
    access.learn(agent, rounds, advance, {name: x[rows] for name, x in log.outcomes.items()})
    agent.encoder = pairing.encoder
    agent.arm_names = None if log.candidates_change else list(pairing.arm_names)


def _resampled(rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Shuffled. A plug-in takes no weights, so it sees a row as often as its weight says."""
    rng = np.random.default_rng(0)
    if np.ptp(weights):
        rows = rows.repeat((weights / weights.mean() + rng.random(len(rows))).astype(int))
    return rng.permutation(rows)
