"""What holds for every built-in agent."""

import copy
import pickle
import random
from functools import cache

import numpy as np
import pytest
import torch
from gymnasium import spaces
from quick import BLIND, QUICK, RAW
from threadpoolctl import threadpool_info

from banditlab import load_agent, make_agent
from banditlab.agents import AGENTS

BOX, ARMS = spaces.Box(-np.inf, np.inf, (3,)), spaces.Discrete(3)
CONTEXTS = np.random.default_rng(0).normal(size=(700, 3))
VARIANTS = {name: (name, QUICK.get(name, {})) for name in AGENTS} | {
    "beta-ts": ("beta-ts", {"reward_range": [-0.2, 2]}),
    "ucb1": ("ucb1", {"reward_range": [-0.2, 2]}),
    "paper-greedy": ("eps-greedy", {"protocol": "paper", **QUICK["bbb-paper"]}),
    "summed": ("bbb-paper", {"linear": True, "draws": 6, "combine": "best", **QUICK["bbb-paper"]}),
    "autograd": (
        "bbb-thompson",
        {"fused": False, "hidden": [16], "updates": 0.2, "learning_rate": 0.02},
    ),
}


@pytest.fixture(params=VARIANTS)
def build(request):
    name, options = VARIANTS[request.param]

    def build(observation_space=BOX, action_space=ARMS, seed=0):
        return make_agent(name, observation_space, action_space, seed=seed, **options)

    build.after = lambda rounds: copy.deepcopy(played(request.param, rounds))
    build.learns = name not in BLIND  # from the context
    build.is_raw = name in RAW
    build.is_slow = build.is_raw or "paper" in request.param  # they explore for longer
    return build


@cache
def played(variant, rounds):
    name, options = VARIANTS[variant]
    play(agent := make_agent(name, BOX, ARMS, seed=0, **options), rounds)
    return agent


def play(agent, rounds, scale=1.0, shift=0.0, noise=0.0):
    """The arm with the largest feature pays 1."""
    actions = []
    for context in CONTEXTS[:rounds]:
        actions.append(action := agent.act(context))
        agent.update(
            context,
            action,
            shift + scale * ((action == context.argmax()) + noise * np.sin(1e3 * context[0])),
        )
    return np.array(actions)


@pytest.mark.parametrize(("scale", "shift", "noise"), [(1e-6, 0, 0), (1e5, -1e9, 0.2)])
def test_it_learns_at_any_scale_and_offset(build, scale, shift, noise):
    agent, (scale, shift) = build(), (1, 0) if build.is_raw else (scale, shift)
    rounds = 700 if build.is_slow else 450
    right = play(agent, rounds, scale, shift, noise) == CONTEXTS[:rounds].argmax(axis=1)
    assert right[-200:].mean() > 0.75 if build.learns else abs(right.mean() - 1 / 3) < 0.06
    mean, std = agent.predict(CONTEXTS[:200])
    assert mean.shape == std.shape == (200, 3)
    assert (std >= 0).all() and np.median(std) < scale / 2
    best = (mean.max(axis=1).mean() - shift) / scale
    assert best == pytest.approx(right[-200:].mean(), abs=0.15)


def test_the_seed_decides_the_actions(build):
    first, again = (play(build(seed=1), 25) for _ in range(2))
    others = (play(build(seed=seed), 25) for seed in (2, 3, 4))  # some use it only to break ties
    assert (first == again).all() and any((first != other).any() for other in others)
    reseeded = build(seed=2)
    reseeded.reseed(1)
    assert (play(reseeded, 25) == first).all()


@pytest.mark.parametrize("rounds", [30])
def test_a_copy_carries_on_like_the_original(build, rounds, tmp_path):
    build(seed=5).save(tmp_path / "a")
    play(agent := load_agent(tmp_path / "a"), rounds, noise=0.2)
    agent.save(tmp_path / "a")
    copies = [copy.deepcopy(agent), pickle.loads(pickle.dumps(agent)), load_agent(tmp_path / "a")]
    expected = play(agent, 15)
    for twin in copies:
        assert (play(twin, 15) == expected).all()
        np.testing.assert_array_equal(twin.predict(CONTEXTS[:3]), agent.predict(CONTEXTS[:3]))


def test_looking_is_repeatable_and_leaves_the_run_alone(build):
    watched, left_alone = build.after(25), build.after(25)
    np.testing.assert_array_equal(watched.predict(CONTEXTS[:5]), watched.predict(CONTEXTS[:5]))
    alone = np.array(watched.predict(CONTEXTS[:1]))
    np.testing.assert_allclose(alone, np.array(watched.predict(CONTEXTS[:5]))[:, :1], atol=1e-5)
    watched.probabilities(CONTEXTS[0])
    np.testing.assert_array_equal(watched.sample(CONTEXTS[:5], 3), watched.sample(CONTEXTS[:5], 3))
    assert (play(watched, 25) == play(left_alone, 25)).all()


def test_learning_does_not_depend_on_acting(build):
    player, reader = build(), build()
    for context, action in zip(CONTEXTS, play(player, 50), strict=False):
        reader.update(context, action, action == context.argmax())
    np.testing.assert_array_equal(player.predict(CONTEXTS[:9]), reader.predict(CONTEXTS[:9]))


def test_a_batch_is_learned_alike_in_any_order_and_by_its_weights(build):
    rng, found = np.random.default_rng(0), []
    contexts, arms, rewards = CONTEXTS[np.arange(120) // 6], np.arange(120) % 3, np.arange(120) % 2
    weights = np.where(rewards, 4.0, 1.0) * (np.arange(120) < 114)
    for order in (np.arange(120), rng.permutation(114)):
        agent = build()
        agent.update_batch(contexts[order], arms[order], rewards[order], weights=weights[order])
        found.append(agent.predict(contexts))
    np.testing.assert_array_equal(*found)
    (unweighted := build()).update_batch(contexts[:114], arms[:114], rewards[:114])
    weighted, plain = found[0][0].mean(), unweighted.predict(contexts)[0].mean()
    assert weighted == pytest.approx(0.8, abs=0.3 if build.is_raw else max(0.1, found[0][1].mean()))
    assert weighted > plain + 0.1  # the weights take the rate from 0.5 to 0.8


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("share", [0.5, 1])
def test_tiny_weights_count_for_little_and_break_nothing(build, share):
    agent, weights = build(), np.where(np.arange(90) < 90 * share, 1e-50, 1)
    agent.update_batch(CONTEXTS[:90], np.arange(90) % 3, CONTEXTS[:90, 0] > 0, weights=weights)
    play(agent, 5)
    assert np.isfinite(agent.predict(CONTEXTS[:5])).all()


def test_a_batch_may_be_one_round(build):
    agent, twin = build(), build()
    agent.update_batch(CONTEXTS[:1], [1], [1.0])
    twin.update(CONTEXTS[0], 1, 1.0)
    np.testing.assert_array_equal(agent.predict(CONTEXTS[:2]), twin.predict(CONTEXTS[:2]))


def test_a_snapshot_stays_as_it_was(build):
    agent, rows = build.after(25), CONTEXTS[:5].astype(np.float32)
    view = agent._view
    before = view.predict(rows, 0)
    play(agent, 30, shift=0.5)
    np.testing.assert_array_equal(view.predict(rows, 0), before)
    assert (agent._view.predict(rows, 0) != before).any()


@pytest.mark.parametrize(
    ("rounds", "mask"), [(0, [True, False, True]), (25, None), (25, [True, False, True])]
)
def test_probabilities_match_frequencies(build, mask, rounds):
    agent, context = build.after(rounds), np.zeros(3)
    observed = np.bincount([agent.act(context, mask=mask) for _ in range(600)], minlength=3) / 600
    stated = agent.probabilities(context, mask)
    np.testing.assert_allclose(stated, observed, atol=0.08)
    assert (stated[observed > 0] > 0).all()
    np.testing.assert_allclose(agent.decide([context], mask, floor=0).probabilities[0], stated)


def test_decisions_are_drawn_from_the_distributions_that_they_state(build):
    agent, contexts = build.after(25), CONTEXTS[:150] / 3
    masks = np.random.default_rng(0).random((150, 3)) < 0.7
    masks[:, 1] |= ~masks.any(axis=1)
    made = agent.decide(contexts, masks, floor=0.3)
    assert (made.probabilities[~masks] == 0).all() and masks[range(150), made.actions].all()
    assert (made.probabilities[masks] >= 0.1 - 1e-12).all()
    np.testing.assert_allclose(made.probabilities.sum(axis=1), 1)
    np.testing.assert_array_equal(made.propensities, made.probabilities[range(150), made.actions])
    # Inverse propensities count each allowed arm once, on average.
    assert (1 / made.propensities).sum() == pytest.approx(masks.sum(), rel=0.3)
    assert agent.decide([]).probabilities.shape == (0, 3)


def test_samples_come_from_the_posterior_that_predict_summarises(build):
    agent, contexts = build.after(25), CONTEXTS[[0, 1, 2, 0]]
    draws, (mean, std) = agent.sample(contexts, 1000), agent.predict(contexts)
    assert draws.shape == (1000, 4, 3)
    np.testing.assert_allclose(draws[:, 0], draws[:, 3], atol=1e-5)
    assert (np.abs(draws.mean(axis=0) - mean) <= 0.5 * std + 1e-6).all()
    np.testing.assert_allclose(draws.std(axis=0), std, rtol=0.35, atol=1e-6)


def test_a_ranking_has_different_allowed_arms_and_the_best_first(build):
    agent = build()
    play(agent, 200 if build.is_slow else 150)
    for context in CONTEXTS[:20]:
        assert sorted(agent.rank(context, 3)) == [0, 1, 2]
        assert sorted(agent.rank(context, 2, [True, False, True])) == [0, 2]
    firsts = [agent.rank(context, 2)[0] == context.argmax() for context in CONTEXTS[200:400]]
    assert np.mean(firsts) > 0.65 if build.learns else np.mean(firsts) < 0.45


def test_masks_bind_and_a_late_arm_is_tried(build):
    agent = build()
    for context in CONTEXTS[:150]:
        action = agent.act(context, mask=[True, True, False])
        assert action != 2
        agent.update(context, action, float(action))
    far = 30 * CONTEXTS[:5]  # a published bonus may be too small near the arm that pays
    assert 2 in play(agent, 20) or (build.is_raw and any(agent.probabilities(x)[2] for x in far))


def test_an_added_arm_is_learned_and_the_others_are_kept(build, tmp_path):
    agent = build(action_space=spaces.Discrete(2))
    play(agent, 80)
    before = agent.predict(CONTEXTS[:20])[0]
    assert agent.add_arm() == 2 and agent.action_space == ARMS
    np.testing.assert_allclose(agent.predict(CONTEXTS[:20])[0][:, :2], before, atol=2e-3)
    agent.save(tmp_path / "a")
    actions = play(agent, 250)
    assert (play(load_agent(tmp_path / "a"), 25) == actions[:25]).all()
    is_best = CONTEXTS[150:250].argmax(axis=1) == 2
    assert not build.learns or (actions[150:][is_best] == 2).mean() > 0.5


def test_it_touches_no_global_state(build):
    def state():
        numpy_state = np.random.get_state()[1].tolist()  # noqa: NPY002
        threads = torch.get_num_threads(), [pool["num_threads"] for pool in threadpool_info()]
        return random.getstate(), numpy_state, torch.get_rng_state().tolist(), threads

    before = state()
    agent = build(seed=None)
    play(agent, 20)
    agent.predict(CONTEXTS[:2])
    assert state() == before


GOOD = CONTEXTS[0]
BAD_CALLS = [
    (lambda agent: agent.act(np.zeros(4)), r"context must have shape \(3,\)"),
    (lambda agent: agent.act(np.zeros((1, 3))), "context must have shape"),
    (lambda agent: agent.act([0, np.nan, 0]), "context .* feature 1 is nan"),
    (lambda agent: agent.act(["a", "b", "c"]), "context"),
    (lambda agent: agent.act(np.array([1j, 0, 0])), "context"),
    (lambda agent: agent.act(None), "context"),
    (lambda agent: agent.act(GOOD, mask=[False] * 3), "mask allows no arm"),
    (lambda agent: agent.act(GOOD, mask=[0, 1, 2]), "mask"),
    (lambda agent: agent.act(GOOD, mask=[True]), "mask"),
    (lambda agent: agent.update([0, 0, -np.inf], 0, 1), "context"),
    (lambda agent: agent.update([0, 0, 1e200], 0, 1), "context"),
    (lambda agent: agent.update(GOOD, 3, 1), "action .* not 3"),
    (lambda agent: agent.update(GOOD, -1, 1), "action"),
    (lambda agent: agent.update(GOOD, 0.5, 1), "action"),
    (lambda agent: agent.update(GOOD, "1", 1), "action"),
    (lambda agent: agent.update(GOOD, 0, np.nan), "reward .* not nan"),
    (lambda agent: agent.update(GOOD, 0, np.float32("inf")), "reward"),
    (lambda agent: agent.update(GOOD, 0, np.float16("inf")), "reward"),
    (lambda agent: agent.update(GOOD, 0, "1"), "reward"),
    (lambda agent: agent.update(GOOD, 0, 1j), "reward"),
    (lambda agent: agent.update_batch([GOOD, GOOD], [0, 1], [1, np.nan]), "reward"),
    (lambda agent: agent.update_batch([GOOD, GOOD], [0], [1, 1]), "equally long"),
    (lambda agent: agent.update_batch([GOOD], [0], [1], weights=[-1]), "weights"),
    (lambda agent: agent.update_batch([GOOD], [0], [1], weights=[np.nan]), "weights"),
    (lambda agent: agent.update_batch([GOOD], [0], [1], weights=[1, 1]), "weights"),
    (lambda agent: agent.predict(GOOD), "shape"),
    (lambda agent: agent.decide(np.array([GOOD, GOOD * np.nan])), "context 1 of the batch"),
    (lambda agent: agent.decide([GOOD, GOOD[:2]]), "context 1 of the batch"),
    (lambda agent: agent.decide([GOOD] * 2, [[1, 1, 0], [0, 0, 0]]), "mask 1 .* allows no arm"),
    (lambda agent: agent.decide([GOOD] * 2, [[1, 1, 0]] * 3), "2 × 3 booleans"),
    (lambda agent: agent.decide([GOOD] * 2, [[1, 1, 0], [1]]), "2 × 3 booleans"),
    (lambda agent: agent.decide([GOOD], [[0, 1, 2]]), "booleans"),
    (lambda agent: agent.decide([GOOD], floor=1.5), "floor"),
    (lambda agent: agent.decide([GOOD], floor=np.nan), "floor"),
    (lambda agent: agent.sample([GOOD], 0), "draws"),
    (lambda agent: agent.rank(GOOD, 0), "k must"),
    (lambda agent: agent.rank(GOOD, 3, [True, True, False]), "only 2"),
]


def test_bad_input_is_named_and_changes_nothing(build):
    agent, untouched = build.after(25), build.after(25)
    for call, message in BAD_CALLS:
        with pytest.raises(ValueError, match=message):
            call(agent)
    assert (play(agent, 15) == play(untouched, 15)).all()
    np.testing.assert_array_equal(agent.predict(CONTEXTS[:3]), untouched.predict(CONTEXTS[:3]))


def test_one_huge_feature_does_no_lasting_harm(build):
    agent = build()
    agent.update([1e29, -1e29, 0], 0, 1.0)
    rounds = 500 if build.is_raw else 400
    right = play(agent, rounds) == CONTEXTS[:rounds].argmax(axis=1)
    best = agent.predict(CONTEXTS)[0].max(axis=1).mean()
    assert right[-150:].mean() > 0.7 if build.learns else best == pytest.approx(1 / 3, abs=0.2)


@pytest.mark.parametrize(
    "space",
    [
        spaces.Box(0, 255, (2, 3), np.uint8),
        spaces.Box(0, 1, ()),
        spaces.Discrete(4, start=2),
        spaces.MultiDiscrete([2, 3]),
        spaces.MultiBinary(3),
        spaces.Tuple([spaces.Discrete(2), spaces.Box(0, 1, (2,))]),
        spaces.Dict(a=spaces.Discrete(2), b=spaces.Dict(c=spaces.Box(0, 1, (2,)))),
    ],
    ids=lambda space: type(space).__name__,
)
def test_any_flat_space_and_any_first_action(build, space, tmp_path):
    actions = spaces.Discrete(2, start=-5)
    agent = build(space, actions)
    space.seed(0)
    for round_ in range(7):  # one more than the warm-up
        action = agent.act(context := space.sample())
        assert type(action) is int and action in actions
        agent.update(context, action, round_ % 3)
    assert {*agent.decide([context] * 2).actions, *agent.rank(context, 2)} == {-5, -4}
    agent.save(tmp_path / "a")
    agent = load_agent(tmp_path / "a")
    assert (agent.observation_space, agent.action_space) == (space, actions)
    assert agent.predict([space.sample()])[0].shape == (1, 2)
    with pytest.raises(ValueError, match="context"):
        agent.act([99] * 7)


def test_a_continuous_action_space_is_refused(build):
    with pytest.raises(ValueError, match="Discrete"):
        build(BOX, BOX)
