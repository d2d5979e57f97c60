"""What a Service earns beside the harness, with fixed `arms` and with `rankings` of candidates;
and how far the interval over its `holdout` can be trusted.

Time is simulated: each decision takes a second.
"""

import tempfile
from collections import deque
from itertools import product
from pathlib import Path
from typing import Any
from unittest import mock

import gymnasium
import numpy as np
import pandas as pd
from recording import main, publish, resumed

import banditlab
from banditlab.envs.catalogue import CatalogueEnv
from banditlab.harness.play.loop import play
from banditlab.serving.lift import over_holdout

DELAY, SEEDS = 100, range(100, 105)


class Clicked(CatalogueEnv):
    def __init__(self) -> None:
        super().__init__(form="nonlinear")

    def expected_rewards(self, context: dict) -> np.ndarray:
        return super().expected_rewards(context) / 2

    def sample_rewards(self, expected: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return rng.random(len(expected)) < expected


PROBLEMS = {
    "`clicks`": lambda: gymnasium.make("banditlab/Clicks-v0").unwrapped,
    "`mushroom`": lambda: gymnasium.make("banditlab/Mushroom-v0").unwrapped,
    "`catalogue`": CatalogueEnv,
    "`catalogue`, nonlinear and paid in clicks": Clicked,
}


def record(values: np.ndarray) -> dict[str, float]:
    return {f"x{at}": value for at, value in enumerate(values.tolist())}


def asked(
    service: banditlab.Service, seen: dict | np.ndarray, top: int
) -> tuple[object, list[int]]:
    """The decision, and its actions."""
    if not isinstance(seen, dict):
        made = service.decide(record(seen))
        return made, [int(made.arm)]
    items = {row.tobytes()[:8].hex(): record(row) for row in seen["arms"]}
    made = service.decide(record(seen["context"]), candidates=items, top=top)
    return made, list(map(list(items).index, made.arms))


def through_service(problem: str, top: int, rounds: int, seed: int) -> float:
    """Rewards come just before their windows close, and those of 0 are never sent."""
    env, now, waiting, regret, uniform = PROBLEMS[problem](), [1.8e9], deque(), 0.0, 0.0
    seen, _ = env.reset(seed=seed)
    kind = {"candidates": True} if isinstance(seen, dict) else {"arms": range(env.action_space.n)}
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch("time.time", lambda: now[0]),
        banditlab.Service(Path(folder, "s.db"), reward_window=DELAY + 0.5, **kind) as service,
    ):
        for _ in range(rounds):
            made, actions = asked(service, seen, top)
            seen, *_, info = env.step(actions[0])
            best = np.sort(means := info["expected_rewards"])[-top:].sum()
            regret, uniform = (
                regret + best - means[actions].sum(),
                uniform + best - top * means.mean(),
            )
            waiting.append((made, info["rewards"][actions]))
            if len(waiting) > DELAY:
                old, paid = waiting.popleft()
                for place in np.flatnonzero(paid):
                    service.reward(old.id, paid[place], arm=old.arms[place])
            now[0] += 1
            if now[0] % 10 == 0:
                service.flush()
    return 100 * regret / uniform


class Floored:
    """It plays at random in a share of the rounds, as a service does."""

    def __init__(self, agent: Any, floor: float, seed: int) -> None:
        self.agent, self.floor, self.rng = agent, floor, np.random.default_rng([seed, 1])
        self.update = agent.update

    def act(self, context: Any, mask: Any = None) -> int:
        return self.rank(context, 1)[0]

    def rank(self, context: Any, k: int, mask: Any = None) -> list[int]:
        if self.rng.random() < self.floor:
            return self.rng.permutation(self.agent.action_space.n)[:k].tolist()
        return self.agent.rank(context, k)


def through_harness(problem: str, top: int, rounds: int, seed: int, floor: float) -> float:
    env = PROBLEMS[problem]()
    agent = banditlab.make_agent("auto", env.observation_space, env.action_space, seed=seed + 10**6)
    found = play(Floored(agent, floor, seed), env, rounds, seed, delay=DELAY, top=top)
    return 100 * found["regret"].sum() / (found["best_mean"] - found["uniform_mean"]).sum()


def compared(problems: list[str], top: int, rounds: int) -> pd.DataFrame:
    cases = problems, [top], [rounds], SEEDS
    found = {
        "Service": resumed(through_service, product(*cases)),
        "Harness, with the same floor": resumed(through_harness, product(*cases, [0.01])),
        "With none": resumed(through_harness, product(*cases, [0])),
    }
    by_problem = pd.DataFrame(found, np.repeat(problems, len(SEEDS))).groupby(level=0, sort=False)
    return by_problem.agg(lambda x: f"{x.mean():.1f} ({x.max():.1f})")


def arms() -> None:
    publish("service_regret.py arms", compared(list(PROBLEMS)[:2], 1, 10_000))


def rankings() -> None:
    publish("service_regret.py rankings", compared(list(PROBLEMS)[2:], 3, 3000))


def looks(lift: float, seed: int) -> list[bool]:
    """Whether the interval ever misses, and ever shows a gain, in 20 looks at 100,000 decisions.

    Of 20,000 users a few return very often, and each has a rate of its own. The rows go straight
    to the function that `status` calls.
    """
    rng = np.random.default_rng(seed)
    visits, rates, is_held = (
        rng.lognormal(0, 1, 20_000),
        rng.beta(1, 9, 20_000),
        rng.random(20_000) < 0.1,
    )
    users = rng.choice(20_000, 100_000, p=visits / visits.sum())
    paid = rng.random(100_000) < (rates * np.where(is_held, 1, 1 + lift / 0.1))[users]
    rows = pd.DataFrame(
        {"reward": paid, "cluster": users, "is_held": is_held[users], "holdout": 0.1}
    )
    found = pd.DataFrame(over_holdout(rows[: 5000 * x])["lift_over_holdout"] for x in range(1, 21))
    return [
        bool(x.any()) for x in ((found["low"] > lift) | (found["high"] < lift), found["low"] > 0)
    ]


def holdout() -> None:
    found = np.reshape(resumed(looks, product([0, 0.03], range(100, 300))), (2, -1, 2)).mean(axis=1)
    columns = ["It ever misses the truth", "It ever shows a gain"]
    table = pd.DataFrame(found, ["No lift", "From 0.10 to 0.13"], columns)
    publish("service_regret.py holdout", table.map("{:.1%}".format))


if __name__ == "__main__":
    main(arms, rankings, holdout)
