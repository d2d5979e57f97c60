"""Rewards and features as they really come: drift, rates, late arms and great sizes."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from quick import QUICK
from torch import nn

import banditlab
from banditlab.harness.play.loop import play

LEARNERS = ["bbb-thompson", "lin-ts", "lin-ucb", "thompson"]


def make(name="bbb-thompson", features=2, arms=3, seed=0, **options):
    given = spaces.Box(-np.inf, np.inf, (features,)), spaces.Discrete(arms)
    return banditlab.make_agent(name, *given, seed=seed, **QUICK.get(name, {}) | options)


def actions_of(agent, contexts, rewards):
    """`rewards` has one for each round and arm."""
    actions = []
    for context, paid in zip(contexts, rewards, strict=True):
        actions.append(agent.act(context))
        agent.update(context, actions[-1], paid[actions[-1]])
    return np.array(actions)


def coins(rng, rounds, rates=(0.2, 0.7, 0.4)):
    return rng.normal(size=(rounds, 2)), 1.0 * (rng.random((rounds, len(rates))) < rates)


@pytest.mark.parametrize(
    ("name", "seed"), [("bbb-thompson", 5), ("lin-ts", 0), ("lin-ucb", 0), ("dropout", 2)]
)
def test_the_better_arm_is_found_while_both_improve(name, seed):
    rng = np.random.default_rng(seed)
    losses = 9 * 0.99 ** np.arange(2000)[:, None] + [0.3, 0] + rng.normal(0, 0.1, (2000, 2))
    actions = actions_of(make(name, arms=2, seed=seed), rng.normal(size=(2000, 2)), -losses)
    assert actions[-500:].mean() > 0.8


@pytest.mark.parametrize("name", [*LEARNERS, "greedy"])
@pytest.mark.parametrize("warmup", [0, 3])
def test_an_arm_that_awaits_feedback_gets_a_bounded_share(name, warmup):
    agent, (contexts, rewards) = make(name, warmup=warmup), coins(np.random.default_rng(0), 600)
    agent.update_batch(contexts[:100], np.arange(100) % 2, rewards[range(100), np.arange(100) % 2])
    assert np.mean([agent.act(x) == 2 for x in contexts]) == pytest.approx(1 / 6, abs=0.05)
    assert agent.decide(contexts, floor=0).probabilities[:, 2] == pytest.approx(1 / 6)
    assert agent.act(contexts[0], [False, False, True]) == 2


@pytest.mark.parametrize("name", ["bbb-thompson", "lin-ucb"])
def test_a_feature_that_wakes_up_is_as_useful_wherever_it_slept(name):
    def mistakes(level):
        rng = np.random.default_rng(0)
        change = np.where(np.arange(7500) < 6000, 0, rng.uniform(-5, 5, 7500))
        contexts = np.column_stack([level + change, rng.normal(size=7500)])
        rewards = np.outer(change, [-0.2, 0.2]) + rng.normal(0, 0.1, (7500, 2))
        agent = make(name, arms=2)
        agent.update_batch(contexts[:6000], np.arange(6000) % 2, rewards[:6000, 0])
        return (actions_of(agent, contexts[6000:], rewards[6000:]) != (change[6000:] > 0)).sum()

    assert mistakes(2000) < 1.3 * mistakes(0) < 300


def linear_inputs(model):
    return model.members[0].inputs.config.blocks[0].size


def test_more_arms_and_features_shrink_the_linear_path_gradually():
    sizes = [
        linear_inputs(make(features=384, arms=arms)._knowledge.acting.model)
        for arms in (7, 28, 29, 200)
    ]
    assert sizes == [384, 193, 190, 72]
    with pytest.warns(UserWarning, match="no linear path"):
        make("bbb-paper", features=384, arms=29, linear=True)


def test_a_projected_path_learns_from_the_directions_that_vary():
    rng = np.random.default_rng(0)
    causes = rng.normal(size=(900, 3))
    contexts = causes @ rng.normal(size=(3, 700)) + 0.3 * rng.normal(size=(900, 700))
    agent = make("logistic-ts", features=700)
    assert linear_inputs(agent._knowledge.acting.model) < 700
    best = causes.argmax(axis=1)
    assert (actions_of(agent, contexts, np.eye(3)[best]) == best)[600:].mean() > 0.85


def test_a_regression_forgets_what_has_left_its_memory():
    rng = np.random.default_rng(0)
    contexts, agent = rng.normal(size=(2600, 8)), make("lin-ts", 8, 1, memory=1000, guards=[])
    actions_of(agent, contexts, (contexts[:, 0] * np.repeat([1, -1], 1300))[:, None])
    assert np.corrcoef(agent.predict(contexts[-300:])[0][:, 0], contexts[-300:, 0])[0, 1] < -0.95


@pytest.mark.parametrize(
    ("values", "options", "expected"),
    [
        ([0, 1], {}, "bernoulli"),
        ([-7, 3], {}, "bernoulli"),
        ([0, 1, 2], {}, "gaussian"),
        ([0, 1], {"likelihood": "gaussian"}, "gaussian"),
        ([0, 1], {"reward_range": [0, 5]}, "gaussian"),
        ([0, 0.5, 1], {"likelihood": "bernoulli", "reward_range": [0, 1]}, "bernoulli"),
    ],
)
def test_the_likelihood_follows_the_rewards_unless_it_is_stated(values, options, expected):
    agent, rng = make(arms=1, **options), np.random.default_rng(0)
    rewards = np.concatenate([rng.choice(values[:2], 100), rng.choice(values, 800)])
    agent.update_batch(contexts := rng.normal(size=(len(rewards), 2)), [0] * len(rewards), rewards)
    assert agent._knowledge.acting.model.likelihood.name == expected
    assert agent.predict(contexts)[0].mean() == pytest.approx(
        rewards.mean(), abs=0.15 * np.ptp(values)
    )


@pytest.mark.parametrize("name", ["bbb-thompson", "lin-ts", "eps-greedy", "dropout", "logistic-ts"])
def test_rates_are_never_below_zero(name):
    agent, (contexts, rewards) = make(name), coins(np.random.default_rng(0), 500, (0.02, 0.05, 0))
    actions_of(agent, contexts, rewards)
    for rates in (agent.predict(30 * contexts)[0], agent.sample(30 * contexts, 20)):
        assert 0 <= rates.min() <= rates.max() <= 1
    agent.update(contexts[0], 0, 2)  # a double click
    assert agent.predict(30 * contexts)[0].min() >= 0


def test_a_stated_range_holds_rewards_and_predictions():
    agent, contexts = make("lin-ucb", arms=1, reward_range=[0, 2]), np.eye(2)[np.arange(200) % 2]
    agent.update_batch(contexts, [0] * 200, [1.5, -999] * 100)
    assert agent.predict([[1, 0], [0, 1], [50, -50]])[0][:, 0] == pytest.approx(
        [1.5, 0, 2], abs=0.2
    )


def test_the_interval_holds_the_true_mean_about_as_often_as_it_says():
    inside = []
    for seed, name in enumerate(["Clicks", "Blind", "Linear"] * 2, 100):
        env = gymnasium.make(f"banditlab/{name}-v0").unwrapped
        agent = banditlab.make_agent(
            "bbb-thompson", env.observation_space, env.action_space, seed=seed
        )
        play(agent, env, 500, seed)
        contexts = [env.sample_context(env.np_random) for _ in range(200)]
        mean, std = agent.predict(contexts)
        inside.append(np.abs(mean - list(map(env.expected_rewards, contexts))) < 1.645 * std)
    assert 0.8 < np.mean(list(map(np.mean, inside))) < 0.98


def test_a_convolutional_network_gets_images():
    def convolutional(shape, outputs):
        assert shape == (1, 8, 8)
        layers = nn.Conv2d(1, 4, 2), nn.ReLU(), nn.AdaptiveMaxPool2d(1), nn.Flatten()
        return nn.Sequential(*layers, nn.Linear(4, outputs))

    rng, images = np.random.default_rng(0), np.zeros((350, 1, 8, 8))
    is_upright = rng.integers(2, size=350)
    for image, upright, (row, column) in zip(
        images, is_upright, rng.integers(1, 6, (350, 2)), strict=True
    ):
        image[0, row : row + 1 + upright, column : column + 2 - upright] = 1
    given = spaces.Box(0, 1, (1, 8, 8)), spaces.Discrete(2)
    options = {"network": convolutional, "flatten": False, "updates": 0.6, "learning_rate": 0.03}
    agent = banditlab.make_agent("bbb-thompson", *given, seed=0, radial=False, **options)
    assert (actions_of(agent, images, np.eye(2)[is_upright]) == is_upright)[250:].mean() > 0.9
