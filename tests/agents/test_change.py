"""Noticing that the world has changed, and not noticing when nothing that matters has."""

import gymnasium
import numpy as np
import pytest
from quick import QUICK

import banditlab
from banditlab.agents.guards.registry import GUARDS
from banditlab.harness.play.loop import play

WATCHFUL = {"guards": list(GUARDS)}


def played(env, steps, name="logistic-ts", seed=100, **options):
    env = gymnasium.make(f"banditlab/{env}-v0", **options) if isinstance(env, str) else env
    agent = banditlab.make_agent(
        name, env.observation_space, env.action_space, seed=seed, **WATCHFUL, **QUICK.get(name, {})
    )
    rounds = play(agent, env, steps, seed)
    return agent, rounds["regret"] / (rounds["best_mean"] - rounds["uniform_mean"]).mean()


@pytest.mark.parametrize("name", ["auto", "bbb-thompson"])
def test_swapped_arms_are_learned_again(name, tmp_path):
    agent, regret = played(
        banditlab.Drift(gymnasium.make("banditlab/Mushroom-v0"), at=1000), 2200, name
    )
    assert 950 < agent.changes()[0].began < agent.changes()[0].noticed < 1300
    assert regret[1800:].mean() < 0.15
    agent.save(tmp_path / "a")
    assert banditlab.load_agent(tmp_path / "a").changes() == agent.changes()


@pytest.mark.parametrize("is_binary", [True, False])
def test_two_arms_that_move_opposite_ways_are_noticed_in_a_log(is_binary):
    spaces = gymnasium.spaces.Box(-np.inf, np.inf, (1,)), gymnasium.spaces.Discrete(2)
    for seed in range(20):
        rng = np.random.default_rng(seed)
        agent = banditlab.make_agent("bbb-thompson", *spaces, seed=seed, **QUICK["bbb-thompson"])
        for first in range(0, 800, 50):
            arms = 1 * (rng.random(50) < 0.1)
            means = np.where(arms == (first >= 600), 0.9, 0.1)
            rewards = 1.0 * (rng.random(50) < means) if is_binary else rng.normal(means, 0.3)
            agent.update_batch(rng.normal(size=(50, 1)), arms, rewards)
        assert agent.changes() and agent.changes()[0].noticed > 600


def test_arms_that_exchange_their_audiences_are_noticed():
    agent, regret = played("Shuffle", 5000, at=2500)
    assert 2500 < agent.changes()[0].noticed < 3700 and regret[4500:].mean() < 0.25


def test_a_gradual_change_is_followed():
    assert played("Turn", 5000, "lin-ts", half_turn=5000)[1][4000:].mean() < 0.15


def test_an_arm_that_was_dropped_is_tried_again():
    agent, regret = played("Outage", 4500, at=1000, length=1000)
    assert agent.changes()[0].arm is not None
    assert regret[1500:2000].mean() < 0.4 and regret[4000:].mean() < 0.15


@pytest.mark.parametrize("unit", [lambda x: 100 * x, lambda x: x / 100, lambda x: 273 + x])
def test_a_feature_in_a_new_unit_is_named_and_scaled_again(unit):
    x, arms = np.random.default_rng(0).normal(size=(1400, 2)), np.arange(1400) % 2
    seen = np.c_[x[:, 0], np.where(np.arange(1400) < 1000, x[:, 1], unit(x[:, 1]))]
    spaces = gymnasium.spaces.Box(-999, 999, (2,)), gymnasium.spaces.Discrete(2)
    agent = banditlab.make_agent("lin-ucb", *spaces, seed=0, **WATCHFUL)
    for round_ in zip(seen, arms, np.tanh(x[:, 1]), strict=True):
        agent.update(*round_)
    assert 1 in [change.feature for change in agent.changes()]
    assert np.abs(agent.predict(seen[1000:])[0][:, 0] - np.tanh(x[1000:, 1])).mean() < 0.2


@pytest.mark.parametrize(
    ("env", "name", "most"),
    [("Seasons", "logistic-ts", 2), ("Steady", "logistic-ts", 1), ("Revenue", "lin-ts", 1)],
)
def test_little_is_forgotten_where_the_best_arms_stay_the_same(env, name, most):
    """False alarms are rare. With common movement counted, `Seasons` would have several a run."""
    alarms = sum(len(played(env, 4000, name, seed)[0].changes()) for seed in (100, 101, 102))
    assert alarms <= most


def test_a_run_records_the_changes_and_its_plot_marks_them():
    agents = [{"target": "logistic-ts", **WATCHFUL}, "logistic-ts"]
    results = banditlab.run(agents, "new_unit,at=500", steps=700, seeds=1, jobs=1)
    (step,) = results.to_frame().query("change_noticed > 0")["step"]
    assert 500 < step < 600 and results.plot().collections[-1].get_segments()[0][0, 0] == step


@pytest.mark.parametrize("name", ["thompson", "logistic-ts", "bbb-thompson"])
def test_by_default_a_poor_fit_is_not_taken_for_change(name):
    results = banditlab.run(name, "linear", steps=2000, seeds=1, jobs=1, save_agents=True)
    assert not results.agent(name).changes()
