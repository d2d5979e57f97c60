"""Forgetting when the world has changed, and not when nothing that matters has."""

import gymnasium
import numpy as np
import pandas as pd
import pytest
from gymnasium.spaces import Box, Discrete
from quick import QUICK

import banditlab
from banditlab.agents import access, tuned
from banditlab.agents.change import Judge
from banditlab.agents.memory import Observations
from banditlab.agents.rewards import RewardSummary
from banditlab.harness.play.loop import play

DEFAULTS = ["auto", "bbb-thompson"]


def played(env, steps, name="bbb-thompson", seed=100, **options):
    env = gymnasium.make(f"banditlab/{env}-v0", **options) if isinstance(env, str) else env
    agent = banditlab.make_agent(name, env.observation_space, env.action_space, seed=seed)
    rounds = play(agent, env, steps, seed)
    return agent, rounds["regret"] / (rounds["best_mean"] - rounds["uniform_mean"]).mean()


def make(name, features, arms, seed=0, **options):
    spaces = Box(-np.inf, np.inf, (features,)), Discrete(arms)
    return banditlab.make_agent(name, *spaces, seed=seed, **options)


def actions_of(agent, contexts, rewards):
    actions = []
    for context, paid in zip(contexts, rewards, strict=True):
        actions.append(agent.act(context))
        agent.update(context, actions[-1], paid[actions[-1]])
    return np.array(actions)


@pytest.mark.parametrize("name", DEFAULTS)
def test_swapped_arms_are_learned_again(name, tmp_path):
    env = banditlab.Drift(gymnasium.make("banditlab/Mushroom-v0"), at=1000)
    agent, regret = played(env, 2200, name)
    assert 950 < agent.changes()[0].began < agent.changes()[0].noticed < 1300
    assert regret[1800:].mean() < 0.15
    agent.save(tmp_path / "a")
    assert banditlab.load_agent(tmp_path / "a").changes() == agent.changes()


@pytest.mark.parametrize("is_binary", [True, False])
def test_two_arms_that_move_opposite_ways_are_noticed_in_a_log(is_binary):
    for seed in range(20):
        rng, agent = (
            np.random.default_rng(seed),
            make("bbb-thompson", 1, 2, seed, **QUICK["bbb-thompson"]),
        )
        for first in range(0, 800, 50):
            arms = 1 * (rng.random(50) < 0.1)
            means = np.where(arms == (first >= 600), 0.9, 0.1)
            rewards = 1.0 * (rng.random(50) < means) if is_binary else rng.normal(means, 0.3)
            agent.update_batch(rng.normal(size=(50, 1)), arms, rewards)
        assert agent.changes() and agent.changes()[0].noticed > 600


def test_a_change_between_two_large_batches_is_adopted_with_the_second():
    agent, x = make("bbb-thompson", 2, 2), np.random.default_rng(0).normal(size=(600, 2))
    for sign in (1, -1):
        agent.update_batch(x, arms := np.arange(600) % 2, (sign * x[:, 0] > 0) == arms)
    assert [change.began for change in agent.changes()] == [600]
    assert (agent.predict(x)[0].argmax(axis=1) == (x[:, 0] < 0)).mean() > 0.9


@pytest.mark.parametrize("name", DEFAULTS)
def test_arms_that_exchange_their_audiences_are_noticed(name):
    agent, regret = played("Shuffle", 5000, name, at=2500)
    assert 2500 < agent.changes()[0].noticed < 3700 and regret[4500:].mean() < 0.25


@pytest.mark.parametrize("name", ["bbb-thompson", "lin-ts"])
def test_a_gradual_change_is_followed(name):
    late = [played("Turn", 4000, name, x, half_turn=4000)[1][3000:] for x in range(100, 105)]
    assert np.mean(late) < 0.1


def test_an_arm_that_was_dropped_is_tried_again():
    agent, regret = played("Outage", 4500, at=1000, length=1000)
    assert agent.changes()[0].arm is not None
    assert regret[1500:2000].mean() < 0.4 and regret[4000:].mean() < 0.15


@pytest.mark.parametrize("name", DEFAULTS)
def test_a_slight_recovery_is_noticed_within_600_rounds(name):
    """An arm pays 0.8, then 0.4, then 0.6, against a steady 0.5."""
    delays, rates = [], np.c_[np.repeat([0.8, 0.4, 0.6], 1200), np.full(3600, 0.5)]
    for seed in range(100, 107):
        rng = np.random.default_rng(seed)
        contexts, rewards = rng.normal(size=(3600, 2)), rng.random((3600, 2)) < rates
        is_played = actions_of(make(name, 2, 2, seed), contexts, rewards) == 0
        assert is_played[1800:2400].mean() < 0.5
        shares = np.convolve(is_played[2400:], np.ones(100) / 100, "valid")
        delays.append(100 + np.argmax(np.append(shares, 1) > 0.5))
    assert np.median(delays) < 600


@pytest.mark.parametrize("unit", [lambda x: 100 * x, lambda x: x / 100, lambda x: 273 + x])
def test_a_feature_in_a_new_unit_is_named_and_scaled_again(unit):
    x, arms = np.random.default_rng(0).normal(size=(1400, 2)), np.arange(1400) % 2
    seen = np.c_[x[:, 0], np.where(np.arange(1400) < 1000, x[:, 1], unit(x[:, 1]))]
    agent = make("lin-ucb", 2, 2)
    for round_ in zip(seen, arms, np.tanh(x[:, 1]), strict=True):
        agent.update(*round_)
    assert 1 in [change.feature for change in agent.changes()]
    assert np.abs(agent.predict(seen[1000:])[0][:, 0] - np.tanh(x[1000:, 1])).mean() < 0.2


@pytest.mark.parametrize("name", ["bbb-thompson", "lin-ts", "thompson"])
@pytest.mark.parametrize("shift", [-30, 1000])
def test_a_shift_in_level_is_listed_and_nothing_else_is_forgotten(name, shift):
    rng, agent = np.random.default_rng(0), make(name, 2, 3)
    means = np.where(np.arange(1600)[:, None] < 600, [0.5, 0, 0], np.add([0, 0.5, 0], shift))
    actions = actions_of(agent, rng.normal(size=(1600, 2)), rng.normal(means, 0.3))
    listed = np.zeros(3, int)
    for change in agent.changes():
        listed[slice(None) if change.arm is None else change.arm] = change.began
    assert (listed > 580).all() and (agent._knowledge.learners[0].starts == listed).all()
    assert (actions[-300:] == 1).mean() > 0.7


@pytest.mark.parametrize("name", DEFAULTS)
@pytest.mark.parametrize("env", ["Nights", "Mailings"])
def test_nothing_is_forgotten_where_the_best_arms_stay_the_same(env, name):
    agent, regret = played(env, 3500, name)
    assert not agent.changes() and regret[2000:].mean() < 0.04


@pytest.mark.parametrize("name", DEFAULTS)
def test_rates_that_rise_and_fall_together_lose_nothing_to_the_guard(name):
    agents = [name, f"{name},guards=[forced_exploration,outliers,bounds]"]
    results = banditlab.run(agents, "seasons", steps=3500, seeds=[100], jobs=1)
    guarded, plain = results.summary()["regret_mean"]
    assert guarded < 1.1 * plain and "change_noticed" not in results.to_frame()


def test_nor_where_a_field_has_a_wider_range_at_weekends():
    rng, agent = np.random.default_rng(0), make("bbb-thompson", 3, 2)
    x = rng.normal(size=(3000, 3))
    x[np.arange(3000) % 700 >= 500, 2] *= 20
    actions = actions_of(
        agent, x, rng.random((3000, 2)) < np.where(x[:, :1] > 0, [0.2, 0.6], [0.6, 0.2])
    )
    assert not agent.changes() and (actions == (x[:, 0] > 0))[1500:].mean() > 0.9


def test_a_trained_agent_takes_sorted_rows_as_it_takes_any(data_folder):
    table = pd.read_csv(data_folder / "hillstrom/hillstrom.csv.gz")
    x = pd.get_dummies(table.drop(columns=["segment", "visit", "conversion", "spend"]))
    x, arms, visits = (
        x.to_numpy(float),
        pd.factorize(table["segment"], sort=True)[0],
        table["visit"],
    )
    agent, worst = make("bbb-thompson", x.shape[1], 3), 1
    agent.update_batch(x[:20_000], arms[:20_000], visits[:20_000])
    for rows in np.split(20_000 + table["history"][20_000:23_000].to_numpy().argsort(), 30):
        agent.update_batch(x[rows], arms[rows], visits[rows])
        assert agent.decide(x[-200:], floor=0).probabilities[:, worst].mean() < 0.1
    assert not agent.changes()


def test_a_real_table_in_time_order_loses_nothing_to_the_guard(data_folder):
    path = str(data_folder / "tables/weather.csv.gz")
    table = {"weather": {"target": "table", "path": path, "label": "label", "order": "file"}}
    agents = ["bbb-thompson", "bbb-thompson,guards=[forced_exploration,outliers,bounds]"]
    guarded, plain = banditlab.run(agents, table, steps=6000, seeds=3, jobs=1).summary()[
        "regret_mean"
    ]
    assert guarded < 1.03 * plain


@pytest.mark.parametrize("name", DEFAULTS)
def test_it_carries_on_exactly_from_the_middle_of_a_trial(name, tmp_path):
    rng, agent = np.random.default_rng(0), make(name, 2, 2)
    x = rng.normal(size=(1500, 2))
    signs = np.sign(x[:, :1] * [1, -1] * (400.5 - np.c_[:1500]))
    rewards = rng.random((1500, 2)) < 0.5 + 0.3 * signs
    done = 0
    while done < 400 or not agent._knowledge.judge.favours_challenger:
        actions_of(agent, x[done : done + 1], rewards[done : done + 1])
        done += 1
    assert len(agent._knowledge.learners) == 2 and not agent.changes()
    assert len(access.memory_of(agent).arms) == done
    agent.save(tmp_path / "a")
    loaded, rest = banditlab.load_agent(tmp_path / "a"), (x[done:], rewards[done:])
    assert (actions_of(loaded, *rest) == actions_of(agent, *rest)).all()
    assert loaded.changes() == agent.changes() != []
    (grown := banditlab.load_agent(tmp_path / "a")).add_arm()
    np.testing.assert_allclose(
        grown.predict(x)[0][:, :2], banditlab.load_agent(tmp_path / "a").predict(x)[0], atol=2e-3
    )


@pytest.mark.parametrize(
    ("bias", "has_won"), [([0.0, 0.0], False), ([1.0, 1.0], False), ([1.0, -1.0], True)]
)
def test_the_judge_discounts_what_moves_all_the_arms_alike(bias, has_won):
    rng, judge, arms = np.random.default_rng(0), Judge.build(2), np.arange(10) % 2
    rewards = RewardSummary.empty(2).added(arms, rng.normal(size=10), np.ones(10))
    while judge.verdict is None:
        noise = rng.normal(size=10)
        errors = np.array([noise + np.take(bias, arms), noise + rng.normal(0, 0.2, 10)])
        judge.score(Observations(None, arms, np.zeros(10), None), errors, rewards)
    assert judge.verdict == has_won and judge.rounds <= tuned.LONGEST_TRIAL


def test_the_judge_discounts_rates_that_all_rise_in_proportion():
    rng, judge, arms = np.random.default_rng(0), Judge.build(2), np.arange(20) % 2
    rewards, batches = RewardSummary.empty(2).added(arms, 1.0 * arms, np.ones(20)), 0
    while judge.verdict is None:
        rates = rng.choice([0.02, 0.7], 20)
        paid = 1.0 * (rng.random(20) < rates)
        errors, rounds = np.array([rates / 2, rates]) - paid, Observations(None, arms, paid, None)
        if (batches := batches + 1) < 10:  # before the alarm
            judge.follow(rounds, errors[:1], rewards)
        else:
            judge.score(rounds, errors, rewards)
    assert not judge.verdict


def test_the_discount_never_lets_a_worse_challenger_win():
    """The incumbent errs only on an arm that is seldom played, so the arms share nothing."""
    rng, judge, arms = np.random.default_rng(0), Judge.build(2), 1 * (np.arange(20) == 0)
    rewards = RewardSummary.empty(2).added(arms, rng.normal(size=20), np.ones(20))
    while judge.verdict is None:
        errors = rng.normal(size=20) + np.array([2.0 * arms, np.full(20, 0.7)])
        judge.score(Observations(None, arms, np.zeros(20), None), errors, rewards)
    assert not judge.verdict


def test_a_challenger_that_knows_little_does_not_set_off_alarm_after_alarm():
    """A linear model fits `clusters` badly from its first round, and so does each challenger."""
    for seed in range(10):
        assert len(played("Clusters", 10_000, "lin-ts", seed)[0].changes()) < 10


def test_a_run_records_the_changes_and_its_plot_marks_them():
    agents = ["lin-ts", "lin-ts,guards=[forced_exploration]"]
    results = banditlab.run(agents, "mushroom,drift_at=500", steps=1200, seeds=1, jobs=1)
    marked = results.to_frame().query("change_noticed > 0")
    assert set(marked["agent"]) == {"lin-ts"} and 500 < (step := marked["step"].min()) < 800
    assert results.plot().collections[-1].get_segments()[0][0, 0] == step


@pytest.mark.parametrize("name", ["thompson", "logistic-ts", "dropout", "bbb-thompson"])
def test_a_poor_fit_is_not_taken_for_change(name):
    results = banditlab.run(name, "linear", steps=2000, seeds=1, jobs=1, save_agents=True)
    assert not results.agent(name).changes()
