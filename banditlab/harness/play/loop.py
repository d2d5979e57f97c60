"""One run: an agent against an environment."""

from collections import deque
from collections.abc import Callable, Iterable
from copy import deepcopy
from typing import Any

import gymnasium
import numpy as np
import pandas as pd

from banditlab.agents import access
from banditlab.agents.base import Agent
from banditlab.arm_features import ArmFeatures
from banditlab.envs.base import plays_ahead, rounds_ahead
from banditlab.errors import UsageError
from banditlab.harness.play.tally import Tally
from banditlab.plugins.adapter import Adapter

_REPORT_EVERY = 50


def play(
    agent: Any,
    env: gymnasium.Env,
    steps: int,
    env_seed: int,
    report: Callable[[int, Tally], None] = lambda rounds_done, tally: None,
    *,
    delay: int = 0,
    batch: int = 1,
    top: int = 1,
    record: Callable[[int, Any], None] | None = None,
) -> pd.DataFrame:
    """Play `steps` rounds and return a row for each.

    A round's feedback is ready `delay` rounds later, and is handed over every `batch` rounds.
    One that the environment rejects is neither counted nor learned from.
    """
    budget = {name: top * limit for name, limit in access.budget_of(agent).items()}
    tally, player = Tally(env.action_space, steps, budget), Adapter(agent)
    waiting: deque[tuple[Any, Iterable[tuple[int, Any, Any]]]] = deque()
    context, info = env.reset(seed=env_seed)
    is_simple = (delay, batch, top, record) == (0, 1, 1, None) and not info
    in_blocks = is_simple and plays_ahead(env) and _is_built_in(agent)
    while (step := tally.rounds) < steps:
        if in_blocks and (count := min(access.rounds_in_block(agent), steps - step)) > 1:
            context = _play_block(agent, env.unwrapped, count, tally)
            report(tally.rounds, tally)
            continue
        context = _snapshot(context)
        mask = mask_in(info, env)
        if mask is not None:
            mask = tally.check_mask(step, mask)
        if top == 1:
            shown = [tally.check_action(step, player.act(context, mask), mask)]
        else:
            k = top if mask is None else min(top, int(mask.sum()))
            shown = tally.check_ranking(step, player.rank(context, k, mask), k, mask)
        if player.has_diagnostics:
            tally.add_diagnostics(step, player.diagnostics())
        outcome = env.step(shown[0])
        if len(outcome) != 5:
            raise UsageError("step() must return observation, reward, terminated, truncated, info")
        next_context, reward, terminated, truncated, info = outcome
        if info.get("discard_round"):
            tally.rejected += 1
        else:
            tally.add(step, shown[0], reward, info.get("expected_rewards"), mask)
            rewards = [reward] if top == 1 else tally.add_places(step, shown, info, mask)
            if "difficulty" in info:
                tally.add_diagnostics(step, {"difficulty": info["difficulty"]})
            if record:
                record(step, context)
            has_outcomes = "outcomes" in info
            outcomes = tally.add_outcomes(step, shown, info, mask) if has_outcomes else [None] * top
            waiting.append((context, zip(shown, rewards, outcomes, strict=False)))
            while tally.rounds % batch == 0 and len(waiting) > delay:
                seen, results = waiting.popleft()
                for result in results:
                    player.update(seen, *result)
        context = next_context
        if terminated or truncated:
            context, info = env.reset()
        if step % _REPORT_EVERY == 0:
            report(tally.rounds, tally)
    if budget:
        tally.judge_by_budget()
    return tally.frame(steps)


def _is_built_in(agent: Any) -> bool:
    methods = (getattr(x, "__func__", None) for x in (agent.act, agent.update))
    return tuple(methods) == (Agent.act, Agent.update)


def _play_block(agent: Any, env: Any, count: int, tally: Tally) -> Any:
    """Rounds that the agent would learn together anyway. It returns the next context."""
    (*contexts, following), means, rewards = rounds_ahead(env, count)
    rows = access.inputs_of(agent).contexts(contexts)
    access.play_block(agent, rows, lambda arms: tally.add_block(arms, rewards, means))
    return following


def _snapshot(value: Any) -> Any:
    """A copy, since an environment may refill the object that it returned."""
    return value.copy() if isinstance(value, np.ndarray) else deepcopy(value)


def mask_in(info: dict[str, Any], env: gymnasium.Env) -> Any:
    """A full round of candidates has none, so that an agent that takes no mask can play it."""
    mask = info.get("action_mask")
    is_full = mask is not None and isinstance(env.observation_space, ArmFeatures) and np.all(mask)
    return None if is_full else mask
