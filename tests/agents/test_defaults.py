"""The two main agents at their defaults. Regret is a share of that of uniform play."""

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

import banditlab
from banditlab.agents.registry import AGENTS, FOR_USE, agent_class
from banditlab.errors import UsageError
from banditlab.harness.play.loop import play

pytestmark = pytest.mark.filterwarnings("ignore:the reward .* is held aside")
DEFAULTS = ["auto", "bbb-thompson"]


def regret(agent, env, steps, seeds=1):
    results = banditlab.run(agent, env, steps=steps, seeds=seeds, first_seed=100, jobs=1)
    return results.summary()["regret_scaled"].tolist()


@pytest.mark.parametrize("name", DEFAULTS)
@pytest.mark.parametrize(
    ("env", "most"),
    [
        ("mushroom", 10),
        ("linear", 10),
        ("steady", 30),
        ("waves", 55),
    ],
)
def test_regret_where_nothing_changes(name, env, most):
    assert regret(name, env, 3000)[0] < most


@pytest.mark.parametrize("name", DEFAULTS)
@pytest.mark.parametrize("env", ["wheel", "pocket"])
def test_rare_prizes_are_found(name, env):
    assert regret(name, env, 10_000)[0] < 45


@pytest.mark.parametrize(("env", "steps"), [("wheel", 3000), ("pocket", 10_000)])
def test_it_is_the_posterior_that_finds_the_prizes(env, steps):
    alone = "bbb-thompson,retries=0"
    drawn, at_the_means = regret([alone, f"{alone},drawn=none"], env, steps, seeds=2)
    assert 2 * drawn < at_the_means


@pytest.mark.parametrize("name", ["lin-ts", "lin-ucb", "logistic-ts"])
def test_the_quota_finds_the_prize_for_a_linear_agent(name):
    assert regret(name, "wheel", 10_000, seeds=10)[0] < 45


@pytest.mark.parametrize("name", ["auto", "bbb-thompson", "ponder-thompson"])
def test_agents_that_explore_by_their_weights_have_no_quota_and_need_a_prior(name):
    options = agent_class(name).options_type
    assert options().forced_exploration == 0
    with pytest.raises(UsageError, match="anchor=0"):
        options.parse({"anchor": 0})


@pytest.mark.parametrize("name", AGENTS)
def test_no_base_class_hides_what_another_says_of_an_option(name):
    """Pydantic takes a field from the first base that has it, even if only by inheritance."""

    def field(cls, option):
        return repr(getattr(cls, "__pydantic_fields__", {}).get(option))

    def states(cls, option):
        return field(cls, option) not in ["None", *(field(x, option) for x in cls.__bases__)]

    options = agent_class(name).options_type
    for option in options.model_fields:
        nearest = next(cls for cls in options.__mro__ if states(cls, option))
        assert field(options, option) == field(nearest, option), option


def test_a_ponder_network_explores_by_its_weights_too():
    agent = "ponder-thompson,retries=0,max_steps=2,min_updates=0.2"
    drawn, at_the_means = regret([agent, f"{agent},drawn=none"], "wheel", 2000)
    assert 1.5 * drawn < at_the_means


@pytest.mark.parametrize("name", [name for name in FOR_USE if name != "uniform"])
def test_no_agent_gives_up_a_best_arm_that_failed_its_first_plays(name):
    rng, rates = np.random.default_rng(100), np.array([0.3, 0.6, 0.1, 0, 0, 0])
    options = {"min_updates": 0.05, "updates": 0.2, "max_steps": 2} if "ponder" in name else {}
    agent = banditlab.make_agent(name, Box(-9, 9, (2,)), Discrete(6), seed=100, **options)
    failures, actions = 0, []
    for context in rng.normal(size=(3000, 2)):
        actions.append(arm := agent.act(context))
        failures += arm == 1
        agent.update(context, arm, rng.random() < rates[arm] and (arm != 1 or failures > 5))
    assert np.mean(np.equal(actions[-500:], 1)) > 0.6


@pytest.mark.parametrize("name", DEFAULTS)
def test_the_best_arm_is_found_after_a_bad_start(name):
    assert regret(name, "bad_start", 3000)[0] < 20


def test_a_new_segments_best_arm_is_found():
    env = gymnasium.make("banditlab/Newcomers-v0", at=1500)
    agent = banditlab.make_agent("bbb-thompson", env.observation_space, env.action_space, seed=100)
    play(agent, env, 5000, 100)
    assert agent.probabilities([0, 0, 0, 1])[2] > 0.8 > 0.1 > agent.probabilities([0, 0, 0, 0])[2]


def test_the_interval_mostly_holds_the_truth_where_rewards_are_far_from_linear():
    env = gymnasium.make("banditlab/Waves-v0").unwrapped
    agent = banditlab.make_agent("bbb-thompson", env.observation_space, env.action_space, seed=100)
    play(agent, env, 3000, 100)
    contexts = [env.sample_context(env.np_random) for _ in range(500)]
    mean, std = agent.predict(contexts)
    assert (np.abs(mean - list(map(env.expected_rewards, contexts))) < 1.645 * std).mean() > 0.75
