"""Easy and lopsided problems, on which an approximate posterior is most likely to run away."""

import os

import numpy as np
import pytest
from gymnasium import spaces
from quick import BLIND, QUICK
from scipy.linalg import lapack

import banditlab
from banditlab.agents import AGENTS
from banditlab.agents.registry import AS_PUBLISHED

TWO = spaces.Box(0, 1, (2,)), spaces.Discrete(2)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["bbb-thompson", "logistic-ts"])
@pytest.mark.parametrize(("rates", "seed"), [((0.99, 0.01), 0), ((0.5, 0.005), 1)])
def test_two_contexts_with_lopsided_rates_are_learned(name, rates, seed):
    rng, means = np.random.default_rng(seed), np.array([rates, rates[::-1]])
    agent, kinds = banditlab.make_agent(name, *TWO, seed=seed), rng.integers(2, size=2000)
    for kind, luck in zip(kinds, rng.random(2000), strict=True):
        arm = agent.act(context := np.eye(2)[kind])
        agent.update(context, arm, luck < means[kind, arm])
    mean, std = agent.predict(np.eye(2))
    assert mean.diagonal() == pytest.approx(rates[0], abs=0.06)
    assert (mean[[0, 1], [1, 0]] < 0.25).all() and (std > 0).all()


SIZE = int(os.environ.get("BANDITLAB_PROPERTY_SIZE", 1))
"""Raise it for a longer search."""
ROUNDS = 250 if SIZE == 1 else 500
REWARDS = {  # for arms whose kind of context is right, and wrong: means, and a way to draw
    "certain": ((1, 0), lambda rng, means: means),
    "rare": ((0.1, 0.002), lambda rng, means: rng.random(means.shape) < means),
    "constant": ((3, 3), lambda rng, means: means),
    "heavy-tailed": ((2, 0), lambda rng, means: means + rng.standard_t(2.5, means.shape) / 2),
}
ROWS = {  # from each round's kind, which is 0 or 1
    "one-hot": lambda rng, kinds: np.eye(2)[kinds],
    "repeated": lambda rng, kinds: (rng.normal(size=(2, 3)) * [1, 1e4, 1e-3])[kinds],
    "sorted": lambda rng, kinds: np.c_[kinds, np.arange(len(kinds))],
}


def check_stability(build, name, rewards, seed):
    rng, rows, (values, draw) = np.random.default_rng(seed), list(ROWS)[seed % 3], REWARDS[rewards]
    rounds = ROUNDS * (3 if rewards == "rare" else 1)
    kinds = rng.integers(2, size=rounds)
    kinds = np.sort(kinds) if rows == "sorted" else kinds
    contexts, means = ROWS[rows](rng, kinds), np.array([values, values[::-1]], float)[kinds]
    paid, actions, options = draw(rng, means), [], QUICK.get(name, {})
    if "reward_range" in options:
        options = {"reward_range": [min(0, paid.min()), max(1, paid.max())]}
    agent = build(
        name, spaces.Box(-np.inf, np.inf, contexts.shape[1:]), TWO[1], seed=seed, **options
    )
    for context, own in zip(contexts, paid, strict=True):
        actions.append(agent.act(context))
        agent.update(context, actions[-1], own[actions[-1]])
    found = np.array(agent.predict(contexts))
    assert np.isfinite(found).all() and (found[1] >= 0).all()
    if name in BLIND and rewards != "constant":
        return
    if name in ("neural-ucb", "neural-ts") and rewards == "rare":  # a step follows a single round
        return
    played = np.arange(rounds)[-80:], actions[-80:]
    limit = (values[0] - values[1]) * 0.4 or 0.3  # the grand mean is out by half the gap
    assert np.abs(found[0][played] - means[played]).mean() < limit, seed
    if name not in AS_PUBLISHED and rewards != "constant":  # those may not have explored enough
        assert (means[played] == values[0]).mean() > 0.7, seed


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", AGENTS)
@pytest.mark.parametrize("rewards", REWARDS)
def test_every_agent_stays_finite_and_near_the_truth(name, rewards):
    """CI takes one kind of rows for each pair, and each kind for every agent."""
    first = list(AGENTS).index(name) + list(REWARDS).index(rewards)
    for seed in range(first, first + SIZE):
        check_stability(banditlab.make_agent, name, rewards, seed)


@pytest.mark.parametrize("name", ["lin-ucb", "lin-ts"])
def test_an_arm_that_has_not_yet_paid_is_not_taken_to_be_noiseless(name):
    """Sorted rows with rare rewards are hard enough that any agent fails on a few seeds."""
    failures = 0
    for seed in range(2, 99, 3):
        try:
            check_stability(banditlab.make_agent, name, "rare", seed)
        except AssertionError:
            failures += 1
    assert failures <= 4


class Aimless:
    """It plays at random, and predicts the grand mean."""

    def __init__(self, *_, seed, **__):
        self.rng, self.rewards = np.random.default_rng([seed, 1]), []

    def act(self, context):
        return self.rng.integers(2)

    def update(self, context, action, reward):
        self.rewards.append(reward)

    def predict(self, contexts):
        return np.full((len(contexts), 2), np.mean(self.rewards)), np.ones((len(contexts), 2))


@pytest.mark.parametrize("name", ["auto", "bbb-plain"])
@pytest.mark.parametrize("rewards", ["certain", "rare", "heavy-tailed"])
@pytest.mark.parametrize("seed", range(3))
def test_an_agent_that_learns_nothing_fails_that(name, rewards, seed):
    with pytest.raises(AssertionError):
        check_stability(Aimless, name, rewards, seed)


def test_a_log_sorted_by_reward_gives_its_rate():
    agent, contexts = (
        banditlab.make_agent("bbb-thompson", *TWO, seed=0),
        np.random.default_rng(0).random((6000, 2)),
    )
    agent.update_batch(contexts, np.arange(6000) % 2, np.arange(6000) >= 5100)
    assert agent.predict(contexts)[0] == pytest.approx(0.15, abs=0.03)


def test_a_real_table_in_its_own_order(data_folder):
    table = {
        "target": "table",
        "path": str(data_folder / "tables/electricity.csv.gz"),
        "label": "label",
        "order": "file",
    }
    results = banditlab.run(
        "bbb-thompson,updates=0.1", {"table": table}, steps=10_000, seeds=1, jobs=1
    )
    assert results.summary()["regret_scaled"].item() < 35


def test_a_refit_that_fails_keeps_the_last_good_posterior(monkeypatch):
    agent, contexts = (
        banditlab.make_agent("bbb-thompson", *TWO, seed=0),
        np.eye(2)[np.arange(200) % 2],
    )
    rounds = contexts, np.arange(200) // 2 % 2, contexts[:, 0]
    agent.update_batch(*rounds)
    with monkeypatch.context() as patch, pytest.warns(RuntimeWarning, match="last good posterior"):
        patch.setattr(lapack, "dpotrf", lambda matrix, **_: (matrix, 1))
        agent.update_batch(*rounds)
    np.testing.assert_allclose(agent.predict(np.eye(2))[0], [[1, 1], [0, 0]], atol=0.05)
