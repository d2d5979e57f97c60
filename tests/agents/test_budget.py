"""Limits on the averages of outcomes."""

import copy
from collections import deque

import numpy as np
import pytest
from gymnasium import spaces
from quick import QUICK
from scipy.optimize import linprog

import banditlab
from banditlab import load_agent, make_agent
from banditlab.agents.registry import AGENTS, AS_PUBLISHED
from banditlab.envs.dosing import DosingEnv
from banditlab.knapsack import best_mix

SPACES = spaces.Box(-9, 9, (2,)), spaces.Discrete(3)
CONTEXTS = np.random.default_rng(0).normal(size=(10_000, 2))
FOR_USE = [name for name in AGENTS if name not in AS_PUBLISHED]


def worth(context):
    """The dear arm is worth having only where the first feature is high."""
    return np.array([0, 0.1, 0.3 + (context[0] > 0.5)])


def play(agent, rounds, costs=lambda at: (0, 4, 10), delay=0):
    """Return each round's mean reward, cost and arm."""
    rng, late, found = np.random.default_rng(1), deque(), []
    for at, context in enumerate(CONTEXTS[:rounds]):
        arm = agent.act(context)
        found.append((worth(context)[arm], costs(at)[arm], arm))
        late.append((context, arm, rng.normal(found[-1][0], 0.1), {"cost": found[-1][1]}))
        if len(late) > delay:
            agent.update(*late.popleft())
    return np.transpose(found)


def running(values):
    return values.cumsum() / np.arange(1, len(values) + 1)


@pytest.mark.parametrize("seed", range(12))
def test_the_best_mix_is_that_of_a_general_solver(seed):
    rng, (rows, arms, count) = np.random.default_rng(seed), (30, 4, 1 + seed % 3)
    rewards, costs = rng.normal(size=(rows, arms)), rng.random((count, rows, arms))
    allowed, limits = rng.random((rows, arms)) < 0.8, np.full(count, 0.25)
    allowed[:, 0], costs[..., 0], unit = True, 0.1, 10.0 ** rng.integers(-6, 7)
    solved = linprog(
        -rewards.ravel() / rows,
        costs.reshape(count, -1) / rows,
        limits,
        np.eye(rows).repeat(arms, axis=1),
        np.ones(rows),
        [(0, x) for x in 1 * allowed.ravel()],
    )
    shares, prices = best_mix(rewards, unit * costs, unit * limits, allowed)
    assert (shares * rewards).sum() / rows == pytest.approx(-solved.fun, abs=1e-5)
    assert ((shares * costs).sum(axis=(1, 2)) / rows <= limits + 1e-9).all()
    np.testing.assert_allclose(unit * prices, -solved.ineqlin.marginals, rtol=0.02, atol=1e-6)


@pytest.mark.parametrize("name", FOR_USE)
def test_every_agent_for_use_keeps_a_budget_and_carries_on_exactly_when_saved(name, tmp_path):
    agent = make_agent(name, *SPACES, seed=100, budget={"cost": 3}, **QUICK.get(name, {}))
    _, spent, _ = play(agent, 400)
    assert spent.mean() > 2 and running(spent)[150:].max() <= 3.06
    assert agent.spending()["cost"]["spent"] == pytest.approx(spent.mean())
    np.testing.assert_allclose(agent.predict_outcomes([[0, 0]])["cost"][0], [0, 4, 10], atol=1.5)
    agent.save(tmp_path / "a")
    np.testing.assert_array_equal(play(load_agent(tmp_path / "a"), 40), play(agent, 40))


def test_a_composed_agent_keeps_a_budget():
    from sklearn.linear_model import Ridge

    agent = banditlab.compose(*SPACES, model=Ridge(), policy="eps-greedy", budget={"cost": 3})
    assert 2 < play(agent, 300)[1].mean() <= 3.06


@pytest.mark.parametrize(
    ("name", "unit", "delay"), [("auto", 1e-7, 0), ("bbb-thompson", 1e6, 100)], ids=["auto", "late"]
)
def test_it_spends_where_that_buys_most_in_any_unit(name, unit, delay):
    agent = make_agent(name, *SPACES, seed=100, budget={"cost": 2.5 * unit})
    earned, spent, _ = play(agent, 10_000, lambda at: unit * np.array([0, 4, 10]), delay)
    assert earned.mean() > 0.9 * 1.3 / 4  # the dear arm in a quarter of the rounds, all good ones
    assert running(spent)[300:].max() <= 1.02 * 2.5 * unit


def test_it_keeps_the_budget_when_a_price_doubles():
    agent = make_agent("bbb-thompson", *SPACES, seed=100, budget={"cost": 2.5})
    earned, spent, _ = play(agent, 4000, lambda at: (0, 4, 10 if at < 2000 else 20))
    assert running(spent)[300:].max() <= 2.55 and earned[2000:].mean() > 0.85 * 1.3 / 8


def test_a_budget_that_no_arm_can_keep_is_named_and_gets_the_cheapest_play():
    agent = make_agent("bbb-thompson", *SPACES, seed=100, budget={"cost": 1})
    with pytest.warns(UserWarning, match="no arm can keep the budget of 1 for 'cost'.* about 2"):
        arms = play(agent, 600, lambda at: (4, 2, 10))[2]
    assert (arms[100:] == 1).mean() > 0.97


def test_a_budget_that_does_not_bind_costs_nothing():
    agents = (make_agent("bbb-thompson", *SPACES, seed=100, budget=x) for x in ({"cost": 50}, None))
    limited, free = (play(agent, 600)[0].mean() for agent in agents)
    assert limited > 0.97 * free


def test_propensities_are_the_chances_that_the_actions_had():
    agent = make_agent("lin-ts", *SPACES, seed=100, budget={"cost": 3})
    play(agent, 300)
    made = agent.decide(CONTEXTS[:3000], floor=0.2)
    assert (made.propensities == made.probabilities[range(3000), made.actions]).all()
    expected = made.probabilities.sum(axis=0)
    assert (abs(np.bincount(made.actions) - expected) < 3.5 * np.sqrt(expected)).all()
    assert np.take([0, 4, 10], made.actions).mean() <= 3.06  # though none has been learned from


def test_a_log_teaches_the_outcomes_and_is_not_charged():
    agent, arms = make_agent("lin-ts", *SPACES, seed=100, budget={"cost": 3}), np.arange(600) % 3
    rewards = [worth(x)[arm] for x, arm in zip(CONTEXTS, arms, strict=False)]
    agent.update_batch(CONTEXTS[:600], arms, rewards, outcomes={"cost": np.take([0, 4, 10], arms)})
    earned, spent, _ = play(agent, 200)
    assert 2.2 < spent.mean() <= 3.06 and earned.mean() > 0.25


def test_outcomes_change_nothing_without_a_budget():
    told, untold = (make_agent("bbb-thompson", *SPACES, seed=100) for _ in range(2))
    for at, context in enumerate(CONTEXTS[:200]):
        arm = told.act(context)
        assert arm == untold.act(context)
        told.update(context, arm, worth(context)[arm], {"cost": at * arm})
        untold.update(context, arm, worth(context)[arm])


@pytest.mark.parametrize("outcomes", [None, {"price": 1}, {"cost": np.nan}, {"cost": "1"}, [1]])
def test_a_round_without_a_usable_cost_is_refused_and_changes_nothing(outcomes):
    play(agent := make_agent("lin-ts", *SPACES, seed=100, budget={"cost": 3}), 30)
    twin = copy.deepcopy(agent)
    with pytest.raises(ValueError, match="cost"):
        agent.update([0, 0], 0, 1.0, outcomes)
    np.testing.assert_array_equal(play(agent, 30), play(twin, 30))


@pytest.mark.parametrize("budget", [3, {"cost": "low"}, {"cost": np.inf}, {"reward": 1}])
def test_a_budget_that_makes_no_sense_is_refused(budget):
    with pytest.raises(ValueError, match="budget"):
        make_agent("auto", *SPACES, budget=budget)


@pytest.mark.filterwarnings("error")
def test_early_bad_luck_with_a_rare_harm_neither_overspends_nor_calls_the_budget_impossible():
    for seed in range(100, 110):
        env, agent = DosingEnv(steepness=1.5), {"target": "bbb-thompson", "budget": {"harm": 0.01}}
        rounds = banditlab.run(agent, env, steps=1100, seeds=[seed], progress=False).to_frame()
        assert running(rounds["harm"])[999:].max() <= 0.0102


def test_a_budget_that_masks_make_impossible_is_named():
    agent = make_agent("lin-ts", *SPACES, seed=100, budget={"cost": 3})
    with pytest.warns(UserWarning, match="budget of 3 for 'cost' is not being kept"):
        for at, context in enumerate(CONTEXTS[:800]):
            arm = agent.act(context, [at % 2, at % 2, True])
            agent.update(context, arm, worth(context)[arm], {"cost": 5 * arm})


def test_a_budget_with_room_to_spare_is_not_wasted_on_ties():
    agent, earned = make_agent("bbb-thompson", *SPACES, seed=100, budget={"cost": 0.6}), []
    for context in np.column_stack([CONTEXTS[:1500, 0] > 0, CONTEXTS[:1500, 1]]):
        arm = agent.act(context)
        earned.append(arm > 0 or not context[0])
        agent.update(context, arm, earned[-1], {"cost": arm > 0})
    assert np.mean(earned[500:]) > 0.98
