"""Agents under a budget: `routing` on real prompts, `simulated` problems, and `speed`.

`routing` needs `pip install sentence-transformers`, and budgets/ under BANDITLAB_DATA.
"""

import os
import time
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from backbone import sentence_vectors
from gymnasium import spaces
from recording import main, publish, resumed

import banditlab
from banditlab.envs.dosing import DosingEnv
from banditlab.harness.play.loop import play
from banditlab.knapsack import best_mix

AGENTS, ROUNDS = ["auto", "bbb-thompson"], 10_000
DOLLARS = [8.29e-5, 2.35e-4, 6.64e-4, 1.88e-3, 5.31e-3]
PUBLISHED = [0.813, 0.859, 0.898, 0.917, 0.924]


@cache
def prompts() -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """With the first three models' qualities and costs."""
    table = pd.read_csv(Path(os.environ["BANDITLAB_DATA"], "budgets/paretobandit.csv.gz"))
    return table, *(table.filter(like=x).to_numpy()[:, :3] for x in ("quality_", "cost_"))


@cache
def features(reads: str) -> np.ndarray:
    table = prompts()[0]
    if reads == "MiniLM":
        return np.array(list(map(sentence_vectors(tuple(table["prompt"])).get, table["prompt"])))
    table = table[["prompt", "split"]]
    return banditlab.TableEnv(table, label="split", text="prompt").encoder.transform(table)


def routed(name: str, reads: str, dollars: float, seed: int) -> list[float]:
    """It learns on the `val` rows, and is scored on the `test` rows while it still learns."""
    (table, qualities, costs), contexts, rng = (
        prompts(),
        features(reads),
        np.random.default_rng(seed),
    )
    space, budget = spaces.Box(-np.inf, np.inf, contexts.shape[1:]), {"cost": dollars}
    agent = banditlab.make_agent(name, space, spaces.Discrete(3), seed=seed, budget=budget)
    for split in ("val", "test"):
        found = []
        for row in rng.permutation(np.flatnonzero(table["split"] == split)):
            arm = agent.act(contexts[row])
            agent.update(contexts[row], arm, qualities[row, arm], {"cost": costs[row, arm]})
            found.append((qualities[row, arm], costs[row, arm] / dollars))
    return np.mean(found, axis=0).tolist()


def routing() -> None:
    table, qualities, costs = prompts()
    is_test, rows = table["split"] == "test", {"ParetoBandit, as published": PUBLISHED}
    means = qualities[is_test].mean(axis=0)[None], costs[is_test].mean(axis=0)[None, None]
    mixes = (best_mix(*means, np.array([x]), means[0] > 0) for x in DOLLARS)
    rows["The best fixed mix, in hindsight"] = [(x.shares * means[0]).sum() for x in mixes]
    cells = {x: [f"{z:.3f}" for z in (*y, np.mean(y))] + ["", ""] for x, y in rows.items()}
    for name, reads in [*product(AGENTS[::-1], ["words"]), ("bbb-thompson", "MiniLM")]:
        features(reads)
        found = resumed(routed, product([name], [reads], DOLLARS, range(100, 120)))
        quality, spent = np.reshape(found, (len(DOLLARS), -1, 2)).T
        figures = *quality.mean(axis=0), quality.mean(), quality.mean(axis=1).min(), spent.max()
        cells[f"`{name}` on {reads}"] = [f"{x:.3f}" for x in figures]
    columns = [*(f"{1e6 * x:,.0f}" for x in DOLLARS), "Mean", "Worst seed", "Most spent"]
    table = pd.DataFrame(cells, columns).T.rename_axis("Dollars a million requests")
    publish("budgets.py routing", table)


class Shipping(banditlab.BanditEnv):
    """Rewards are 1 or 0. Its outcomes are noisy, in units far apart, and follow the context."""

    def __init__(self) -> None:
        super().__init__(spaces.Box(-9, 9, (4,)), arms=4)

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple:
        self.weights = np.random.default_rng([seed or 0, 1]).normal(0, 0.15, (4, 4))
        return super().reset(seed=seed)

    def sample_context(self, rng: np.random.Generator) -> np.ndarray:
        return rng.standard_normal(4, np.float32)

    def expected_rewards(self, context: np.ndarray) -> np.ndarray:
        return np.clip([0.2, 0.4, 0.5, 0.65] + self.weights @ context, 0, 1)

    def sample_rewards(self, expected: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return rng.random() < expected

    def expected_outcomes(self, context: np.ndarray) -> dict:
        cost = np.array([1e-4, 3e-4, 6e-4, 2e-3]) * np.exp(0.3 * context[0])
        return {"cost": cost, "grams": [100, 400, 150, 300]}

    def sample_outcomes(self, expected: dict, rng: np.random.Generator) -> dict:
        return {name: means * rng.gamma(9) / 9 for name, means in expected.items()}


BOTH, TWO = {"harm": 0.01, "cost": 40}, {"cost": 5e-4, "grams": 180}
CASES = {
    "`dosing`, cost 25": (DosingEnv, {"cost": 25}, 0),
    "The same, and the price doubles": (lambda: DosingEnv(price_doubles_at=5000), {"cost": 25}, 0),
    "Clicks, with two noisy outcomes": (Shipping, TWO, 0),
    "The same, 100 rounds late": (Shipping, TWO, 100),
    "`dosing`, harm 0.02": (DosingEnv, {"harm": 0.02}, 0),
    "`dosing`, harm 0.01": (DosingEnv, {"harm": 0.01}, 0),
    "With cost 40 too": (DosingEnv, BOTH, 0),
    "With both, 100 rounds late": (DosingEnv, BOTH, 100),
    "`dosing,steepness=1.5`, harm 0.01": (lambda: DosingEnv(steepness=1.5), {"harm": 0.01}, 0),
}


def judged(name: str, case: str, seed: int) -> list[float]:
    """Its share of the best policy's gain over the first arm, and its highest spending."""
    make, budget, delay = CASES[case]
    env, twin = make(), make()
    agent = banditlab.make_agent(
        name, env.observation_space, env.action_space, seed=seed + 10**6, budget=budget
    )
    rounds, _ = play(agent, env, ROUNDS, seed, delay=delay), twin.reset(seed=seed)
    cheapest = sum(twin.step(0)[4]["expected_rewards"][0] for _ in range(ROUNDS))
    spent = [rounds[f"outcome:{x}"].cumsum() / rounds["step"] / y for x, y in budget.items()]
    gain = 1 - rounds["regret"].sum() / (rounds["best_mean"].sum() - cheapest)
    return [gain, np.array(spent)[:, 999:].max()]


def simulated() -> None:
    found = resumed(
        judged, [(y, x, seed) for x in CASES for y in AGENTS for seed in range(100, 105)]
    )
    gains, spent = np.moveaxis(np.reshape(found, (len(CASES), len(AGENTS), -1, 2)), -1, 0)
    table = pd.DataFrame(
        [[f"{x.mean():.1%} ({x.min():.1%})" for x in row] for row in gains],
        list(CASES),
        [f"`{x}`" for x in AGENTS],
    )
    table["Most spent"] = [f"{x:.3f}" for x in spent.max(axis=(1, 2))]
    publish("budgets.py simulated", table)


def seconds(name: str, budget: dict | None, rounds: int = ROUNDS) -> float:
    """Of the agent alone, in a user's loop."""
    env, total = DosingEnv(), 0.0
    agent = banditlab.make_agent(
        name, env.observation_space, env.action_space, seed=0, budget=budget
    )
    context, _ = env.reset(seed=100)
    for _ in range(rounds):
        began, action = time.process_time(), agent.act(context)
        total += time.process_time() - began
        following, reward, *_, info = env.step(action)
        began, _ = time.process_time(), agent.update(context, action, reward, info["outcomes"])
        total, context = total + time.process_time() - began, following
    return total


def speed() -> None:
    budgets, rows = {"": None, "Cost": {"cost": 25}, "Harm": {"harm": 0.01}, "Both": BOTH}, {}
    for name in AGENTS:
        seconds(name, BOTH, 300)  # loads the kernels
        times = pd.DataFrame({x: seconds(name, y) for x, y in budgets.items()} for _ in range(3))
        rows[f"`{name}`"] = times.min().iloc[1:] / times[""].min()
    publish("budgets.py speed", pd.DataFrame(rows).T.map("{:.1f}".format))


if __name__ == "__main__":
    main(routing, simulated, speed)
