"""A checker for users' agents."""

from collections.abc import Callable
from contextlib import closing
from copy import deepcopy
from typing import Any

import gymnasium
import numpy as np
from gymnasium.utils.env_checker import data_equivalence

from banditlab.errors import UsageError
from banditlab.harness.play.loop import play
from banditlab.harness.play.seeding import seeded_globals
from banditlab.harness.specs.targets import build_env
from banditlab.plugins.adapter import Adapter, build_agent
from banditlab.plugins.contract import PluginAgent
from banditlab.plugins.spec import parse_spec

_ROUNDS = 200


def check_agent(agent: Any, env: Any = "linear,features=4,arms=3") -> None:
    """Raise a `ValueError` that names the first rule of the contract that `agent` breaks.

    Both arguments take the forms that `run` takes.
    """
    agent_spec, world = parse_spec(agent), build_env(parse_spec(env))

    def build() -> PluginAgent:
        return build_agent(agent_spec, world, seed=0)

    build()  # it may import torch
    first, second = (_actions(build, build_env(parse_spec(env))) for _ in range(2))
    if first != second:
        raise UsageError(
            "the same seed gave different actions; take seed= and use "
            "numpy.random.default_rng(seed), and keep no state on the class"
        )
    _check_logged_feedback(build(), world)
    _check_masks(build(), world)
    world.close()


def _check_logged_feedback(agent: PluginAgent, env: gymnasium.Env) -> None:
    context, _ = env.reset(seed=1)
    original = deepcopy(context)
    space: Any = env.action_space
    try:
        agent.update(context, int(space.start), 1.0)
    except Exception as error:
        raise UsageError(
            "update() must work with no act() before it, since feedback can be late or logged; "
            f"it raised {error!r}"
        ) from error
    agent.act(context)
    if not data_equivalence(context, original, exact=True):
        raise UsageError("it changed the context that it was given; copy it first")


def _check_masks(agent: PluginAgent, env: gymnasium.Env) -> None:
    player = Adapter(agent)
    if not player.takes_mask:
        return
    space: Any = env.action_space
    context, info = env.reset(seed=2)
    for arm in np.resize(np.flatnonzero(info.get("action_mask", np.ones(space.n))), _ROUNDS):
        action = player.act(context, np.arange(space.n) == arm)
        if action != space.start + arm:
            raise UsageError(
                f"act() played {action}, but the mask allowed only {space.start + arm}"
            )
        agent.update(context, action, float(arm % 2))


def _actions(build: Callable[[], PluginAgent], env: gymnasium.Env) -> list[int]:
    with closing(env), seeded_globals(0):
        return play(build(), env, _ROUNDS, env_seed=0)["action"].tolist()
