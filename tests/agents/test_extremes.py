"""Once may be a glitch, and twice is real."""

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

import banditlab
from banditlab.agents.extremes import ordinary_range
from banditlab.harness.play.loop import play

pytestmark = pytest.mark.filterwarnings("ignore:the reward .* is held aside")
LEARNERS = ["auto", "bbb-thompson", "lin-ts", "lin-ucb", "thompson"]
X, ARMS = np.random.default_rng(0).normal(size=(900, 2)), np.arange(900) % 3
RATES = np.array([0.2, 0.7, 0.4])
COINS = 1.0 * (np.random.default_rng(1).random((900, 3)) < RATES)
PAID = COINS[range(900), ARMS]


def taught(name, rewards, at_once=False, **options):
    agent = banditlab.make_agent(name, Box(-9, 9, (2,)), Discrete(3), seed=0, **options)
    for rows in np.split(np.arange(900), 1 if at_once else 30):
        agent.update_batch(X[rows], ARMS[rows], rewards[rows])
    return agent


def having(rewards, **by_round):
    rewards = rewards.copy()
    rewards[[int(name[1:]) for name in by_round]] = list(by_round.values())
    return rewards


@pytest.mark.parametrize(
    ("rewards", "expected"),
    [
        ([0] * 99 + [1], (0, 1)),
        ([0, 1] * 50 + [-1000, 999, 999], (0, 1)),
        ([0] * 95 + [1, 1, -1000, -1000, -1000], (0, 1)),
        ([0, 5] * 50 + [-35], (-35, 5)),
        ([0, 1] * 40 + [100] * 20, (0, 100)),
    ],
)
def test_extreme_rewards_are_rare_and_lie_beyond_a_wide_gap(rewards, expected):
    assert ordinary_range(np.array(rewards, float)) == expected


@pytest.mark.parametrize("name", LEARNERS)
@pytest.mark.parametrize(("glitch", "at"), [(1000, 300), (999_999, 0), (-999_999, 301)])
def test_a_lone_one_is_named_once_and_does_no_harm(name, glitch, at):
    with pytest.warns(UserWarning, match=f"reward {glitch} ") as caught:
        agent = taught(name, having(PAID, **{f"r{at}": glitch}))
    assert len(caught) == 1
    assert agent.predict(X)[0].mean(axis=0) == pytest.approx(RATES, abs=0.07)
    assert agent.decide(X, floor=0).probabilities[:, 1].mean() > 0.85


def test_those_on_other_arms_or_of_other_sizes_confirm_nothing():
    agent = taught("bbb-thompson", having(PAID, r300=1000, r302=1000, r303=-1000, r600=1e9))
    assert agent.predict(X)[0].mean(axis=0) == pytest.approx(RATES, abs=0.07)


@pytest.mark.parametrize("name", LEARNERS)
@pytest.mark.parametrize(
    ("count", "size", "at_once"), [(2, 500, True), (4, -1000, False), (6, -1000, True)]
)
def test_from_the_second_they_count_in_full_and_spoil_nothing_else(name, count, size, at_once):
    rewards = having(PAID, **{f"r{1 + 135 * n}": size for n in range(count)})
    agent, clean = taught(name, rewards, at_once), taught(name, PAID, at_once)
    (mean, std), (clean_mean, clean_std) = agent.predict(X), clean.predict(X)
    assert mean[:, 1].mean() == pytest.approx(rewards[1::3].mean(), rel=0.05)
    assert np.abs(mean - clean_mean)[:, ::2].mean() < 0.03
    assert std[:, ::2].mean() < 1.3 * clean_std[:, ::2].mean()
    share = agent.decide(X, floor=0).probabilities[:, 1].mean()
    assert share > 0.9 if size > 0 else share < 0.02


@pytest.mark.parametrize("name", ["auto", "bbb-thompson"])
def test_losses_that_the_context_foretells_are_learned_and_spoil_no_other_arm(name):
    is_risky = X[:, 0] > 1.7
    mean, std = taught(name, np.where(is_risky & (ARMS == 1), -1000, PAID), True).predict(X)
    assert mean[is_risky, 1].mean() < -400 and abs(mean[X[:, 0] < 0.5, 1].mean()) < 20
    assert np.abs(mean - RATES)[:, ::2].mean() < 0.1  # on the losses' scale it would be about 10
    without = taught(name, PAID + 1e-3 * X[:, 1], True)  # these too take more than two values
    assert std[:, ::2].mean() < 1.5 * without.predict(X)[1][:, ::2].mean()


@pytest.mark.parametrize("name", ["auto", "bbb-thompson"])
def test_a_ruinous_arm_is_soon_given_up(name):
    results = banditlab.run(name, "ruin,chance=0.01", steps=2000, seeds=2, first_seed=100, jobs=1)
    rounds = results.to_frame()
    assert (rounds["reward"] < 0).sum() <= 2 * 4
    assert (rounds.query("step > 1500")["action"] == 0).mean() > 0.7


def test_losses_outlast_a_change_that_says_nothing_of_them():
    rng, agent = (
        np.random.default_rng(0),
        taught("bbb-thompson", having(PAID, r1=-1000, r301=-1000)),
    )
    for context in rng.normal(size=(600, 2)):
        arm = agent.act(context)
        agent.update(context, arm, rng.random() < [0.95, 0.7, 0.02][arm])
    assert agent.changes() and agent.predict(X)[0][:, 1].mean() < -5


def test_a_mushroom_that_does_far_more_harm_is_still_eaten_when_it_is_safe():
    env = gymnasium.make("banditlab/Mushroom-v0", poison_reward=-200)
    agent = banditlab.make_agent("bbb-thompson", env.observation_space, env.action_space, seed=100)
    assert play(agent, env, 6000, 100)["regret"][4000:].mean() < 1.3  # never eating costs 2.59
