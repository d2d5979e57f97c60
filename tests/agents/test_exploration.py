"""The rules' distributions against closed forms, and a user's own rule."""

import runpy
import tracemalloc
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from gymnasium import spaces
from scipy.stats import norm

import banditlab
from banditlab.agents.kernels.wins import chances_of_winning
from banditlab.agents.policies.square_cb import SquareCB

EXAMPLES = Path(__file__).parents[2] / "agents"
SPACES = spaces.Box(-9, 9, (3,)), spaces.Discrete(3)
CONTEXTS = np.random.default_rng(0).normal(size=(400, 3))


def chances(means, deviations, draws=1):
    means, deviations = np.array([means], float), np.array([deviations], float)
    return chances_of_winning(means, deviations, np.ones(means.shape, bool), draws)[0]


def trained(name="lin-ts", rounds=30, **options):
    agent = banditlab.make_agent(name, *SPACES, seed=0, **options)
    arms = np.arange(rounds) % 3
    agent.update_batch(CONTEXTS[:rounds], arms, CONTEXTS[range(rounds), arms])
    return agent


@pytest.mark.parametrize("gap", [0, 0.5, -2, 3])
@pytest.mark.parametrize("deviations", [(1, 1), (1, 0), (0, 1), (1, 0.01), (0.2, 3)])
@pytest.mark.parametrize("scale", [1, 1e-20, 1e20])
def test_two_arms_win_as_the_closed_form_says(gap, deviations, scale):
    found = chances([gap * scale, 0], np.multiply(deviations, scale))
    assert found[0] == pytest.approx(norm.cdf(gap / np.hypot(*deviations)), abs=0.004)


def test_arms_that_are_certain_share_a_tie():
    assert chances([1, 0, 1], [0, 0, 0]) == pytest.approx([0.5, 0, 0.5])
    assert chances([1, 1, 1], [0, 0, 1]) == pytest.approx([0.25, 0.25, 0.5], abs=0.004)
    assert 0 < chances([0, 6], [1, 1])[0] < 1e-4


@pytest.mark.parametrize(("arms", "draws"), [(3, 1), (5, 6), (40, 16)])
def test_the_best_of_several_draws_wins_as_simulated(arms, draws):
    rng = np.random.default_rng(arms)
    for _ in range(5):
        means, deviations = rng.normal(size=arms), rng.lognormal(-0.5, 1, arms)
        best = norm.ppf(rng.random((40_000, arms)) ** (1 / draws))
        wins = np.bincount((means + deviations * best).argmax(axis=1), minlength=arms) / 40_000
        np.testing.assert_allclose(chances(means, deviations, draws), wins, atol=0.012)


@pytest.mark.parametrize("name", ["bbb-thompson", "lin-ts", "lin-ucb", "eps-greedy"])
def test_decide_plays_as_act_does_and_as_it_says(name):
    agent, contexts = trained(name, rounds=12), np.tile(CONTEXTS[:3] / 4, (1500, 1))
    made = agent.decide(contexts, floor=0)
    decided, acted = (
        np.eye(3)[actions].reshape(-1, 3, 3).mean(axis=0)
        for actions in (made.actions, list(map(agent.act, contexts)))
    )
    np.testing.assert_allclose(decided, made.probabilities[:3], atol=0.04)
    np.testing.assert_allclose(acted, made.probabilities[:3], atol=0.05)


def test_decide_needs_little_more_memory_than_its_result():
    agent, contexts = trained("bbb-thompson"), np.tile(CONTEXTS, (250, 1))
    agent.decide(contexts[:2])
    tracemalloc.start()
    agent.decide(contexts)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6  # one hidden layer for all the rows would take 40 MB


def softmax(posterior, allowed):
    return np.exp(posterior.mean)


def test_your_own_rule_gets_masks_ranks_and_files_for_free(tmp_path):
    agent, mask = trained(exploration=softmax), np.array([True, False, True])
    weights = np.exp(agent.predict(CONTEXTS[:1])[0][0]) * mask
    np.testing.assert_allclose(agent.probabilities(CONTEXTS[0], mask), weights / weights.sum())
    played = np.bincount([agent.act(CONTEXTS[0], mask) for _ in range(2000)]) / 2000
    np.testing.assert_allclose(played, weights / weights.sum(), atol=0.04)
    assert sorted(agent.rank(CONTEXTS[0], 2, mask)) == [0, 2]
    agent.save(tmp_path / "a")
    loaded = banditlab.load_agent(tmp_path / "a", exploration=softmax)
    np.testing.assert_array_equal(loaded.decide(CONTEXTS).actions, agent.decide(CONTEXTS).actions)
    with pytest.raises(ValueError, match="pass the same exploration="):
        banditlab.load_agent(tmp_path / "a")


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, 0, 0], "shape"),
        ([[0, 0, 0]], "all 0"),
        ([[2, -1, 0]], "below 0"),
        ([[np.nan] * 3], "nan"),
    ],
)
def test_a_rule_that_gives_no_distribution_is_told_so(weights, message):
    with pytest.raises(ValueError, match=message):
        trained(exploration=lambda posterior, allowed: weights).act(CONTEXTS[0])


@pytest.mark.parametrize(
    ("options", "share"), [({}, 0.02), ({"forced_exploration": 0}, 0), ({"guards": []}, 0)]
)
def test_forced_exploration_comes_before_your_rule_unless_it_is_off(options, share):
    agent = trained(rounds=30, exploration=lambda _, allowed: allowed * [1, 0, 0], **options)
    agent.update_batch(CONTEXTS, [0] * 400, CONTEXTS[:, 0], weights=[3] * 400)
    forced = 1 - agent.probabilities(CONTEXTS[0])[0]
    assert forced > share if share else forced == 0


@pytest.mark.parametrize("name", ["lin-ts", "bbb-thompson"])
def test_width_changes_the_draws_for_a_decision_but_not_the_posterior(name):
    narrow, wide = (trained(name, width=width) for width in (0.1, 3))
    np.testing.assert_array_equal(narrow.predict(CONTEXTS[:3]), wide.predict(CONTEXTS[:3]))
    np.testing.assert_array_equal(narrow.sample(CONTEXTS[:3], 2), wide.sample(CONTEXTS[:3], 2))
    assert narrow.probabilities(CONTEXTS[0]).max() > wide.probabilities(CONTEXTS[0]).max()


@pytest.mark.parametrize(
    "rule", [runpy.run_path(EXAMPLES / "square_cb.py")["square_cb"], SquareCB().probabilities]
)
def test_square_cb_by_hand(rule):
    posterior = SimpleNamespace(mean=np.array([[4.0, 9, 3]]), reward_scale=2, rounds=1)
    assert rule(posterior, np.array([[True, False, True]]))[0] == pytest.approx(
        [11 / 12, 0, 1 / 12]
    )


def test_information_directed_sampling_prefers_the_arm_that_would_tell():
    rule = runpy.run_path(EXAMPLES / "information_directed.py")["InformationDirected"](draws=2)
    posterior = SimpleNamespace(sample=lambda _: np.array([[[1, -2]], [[1, 3]]]), reward_scale=1)
    assert rule(posterior, np.ones((1, 2), bool)).tolist() == [[False, True]]


@pytest.mark.parametrize("example", ["square_cb", "information_directed"])
def test_the_example_rules_keep_the_contract_and_learn(example):
    spec = f"{EXAMPLES / example}.py:agent"
    banditlab.check_agent(spec)
    results = banditlab.run(spec, "linear,features=4,arms=3", steps=600, seeds=1, jobs=1)
    assert results.summary()["regret_scaled"].item() < 30
