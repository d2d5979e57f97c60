"""What holds for every built-in agent where arms have features."""

import copy

import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces
from quick import QUICK

from banditlab import ArmFeatures, load_agent, make_agent
from banditlab.agents import AGENTS
from banditlab.agents.registry import AS_PUBLISHED

BOX, ROWS = spaces.Box(-np.inf, np.inf, (2,)), spaces.Discrete(6)
SPACE, RNG = ArmFeatures(BOX, BOX, 6), np.random.default_rng(0)
ROUNDS = [
    {"context": RNG.normal(size=2), "arms": RNG.normal(size=(RNG.integers(3, 7), 2))}
    for _ in range(300)
]
FOUR = {"context": RNG.normal(size=2), "arms": RNG.normal(size=(4, 2)) / 4}
VARIANTS = {name: (name, QUICK.get(name, {})) for name in AGENTS} | {
    "autograd": ("bbb-thompson", {"fused": False, "hidden": [8], "updates": 0.2}),
}


def means(seen):
    return seen["arms"] @ (seen["context"] + np.array([0.5, 0]))


def play(agent, rounds):
    actions = []
    for seen in rounds:
        actions.append(action := agent.act(seen))
        agent.update(seen, action, means(seen)[action])
    return actions


@pytest.fixture(scope="module", params=VARIANTS)
def trained(request):
    name, options = VARIANTS[request.param]
    play(agent := make_agent(name, SPACE, ROWS, seed=0, **options), ROUNDS[:200])
    return name, agent


@pytest.fixture
def agent(trained):
    return copy.deepcopy(trained[1])


def test_it_judges_candidates_that_it_has_never_seen(trained, agent):
    values = list(map(means, ROUNDS[200:]))
    chosen = [v[agent.act(seen)] for v, seen in zip(values, ROUNDS[200:], strict=True)]
    gain = np.sum(chosen) - sum(v.mean() for v in values)
    share = gain / sum(v.max() - v.mean() for v in values)
    low, high = 0.65 if trained[0] in AS_PUBLISHED else 0.8, 1.001
    if trained[0] in ("uniform", "beta-ts", "ucb1"):
        low, high = -0.25, 0.25
    elif trained[0] in ("thompson", "ucb", "square-cb", "lin-ucb-paper", "lin-ts-paper"):
        low, high = 0.15, 0.7  # they do not cross the context with the arm
    assert low < share < high


def test_reordering_the_candidates_reorders_the_results(trained, agent):
    order, twin = np.array([2, 0, 3, 1]), copy.deepcopy(agent)
    moved = FOUR | {"arms": FOUR["arms"][order]}
    for look in (lambda x: np.array(agent.predict([x])), agent.probabilities):
        np.testing.assert_allclose(look(moved)[..., :4], look(FOUR)[..., order], atol=1e-5)
    if trained[0] in ("bbb-thompson", "lin-ts", "lin-ucb", "greedy"):
        assert [agent.act(FOUR) for _ in range(20)] == [order[twin.act(moved)] for _ in range(20)]
    agent.update(FOUR, 3, 1.0), twin.update(moved, 2, 1.0)
    np.testing.assert_array_equal(agent.predict(ROUNDS[:3]), twin.predict(ROUNDS[:3]))


def test_padding_is_never_chosen(agent):
    padded, mask = FOUR | {"arms": np.vstack([FOUR["arms"], [[9, 9], [-9, -9]]])}, np.arange(6) < 4
    assert {agent.act(*case) for case in [(FOUR,), (padded, mask)] * 30} <= {0, 1, 2, 3}
    assert sorted(agent.rank(FOUR, 4)) == sorted(agent.rank(padded, 4, mask)) == [0, 1, 2, 3]
    assert agent.act(FOUR, [False, False, True, False]) == 2
    chances = agent.decide([FOUR, padded], [[True] * 4, mask], floor=0.4).probabilities
    assert (chances[:, :4] >= 0.1 - 1e-9).all() and not chances[:, 4:].any()
    for values in (*agent.predict([FOUR]), *agent.sample([FOUR], 2)):
        assert np.isfinite(values[0]).tolist() == mask.tolist()


def test_probabilities_match_frequencies(agent):
    close = FOUR | {"arms": FOUR["arms"] / 10}
    observed = np.bincount([agent.act(close) for _ in range(250)], minlength=6) / 250
    np.testing.assert_allclose(agent.probabilities(close), observed, atol=0.13)


def test_copies_of_a_candidate_get_equal_shares(agent):
    copies = FOUR | {"arms": np.tile(FOUR["arms"][:1], (6, 1))}
    np.testing.assert_allclose(agent.decide([copies] * 3).probabilities, 1 / 6)
    assert len({agent.act(copies) for _ in range(70)}) == 6


def test_frames_in_an_observation_are_matched_by_name(tmp_path):
    def named(seen, order):
        context = pd.Series(seen["context"], ["age", "spend"]).iloc[order]
        return {
            "context": context,
            "arms": pd.DataFrame(seen["arms"], columns=["a", "b"]).iloc[:, order],
        }

    agent, plain = (make_agent("lin-ucb", SPACE, ROWS, seed=0) for _ in range(2))
    rewards = [means(seen)[0] for seen in ROUNDS[:40]]
    plain.update_batch(ROUNDS[:40], [0] * 40, rewards)
    mixed = [named(seen, [i % 2, 1 - i % 2]) for i, seen in enumerate(ROUNDS[:40])]
    agent.update_batch(mixed, [0] * 40, rewards)
    agent.save(tmp_path / "a")
    found = load_agent(tmp_path / "a").predict([named(FOUR, [1, 0])])
    np.testing.assert_array_equal(found, plain.predict([FOUR]))


def test_a_saved_agent_carries_on(agent, tmp_path):
    agent.save(tmp_path / "a")
    twin = load_agent(tmp_path / "a")
    assert twin.observation_space == SPACE
    assert play(twin, ROUNDS[200:230]) == play(agent, ROUNDS[200:230])
    np.testing.assert_array_equal(agent.predict([FOUR]), twin.predict([FOUR]))


BAD_CALLS = [
    (lambda agent: agent.act(FOUR | {"arms": np.zeros((0, 2))}), "0 candidates"),
    (lambda agent: agent.act(FOUR | {"arms": []}), "0 candidates"),
    (lambda agent: agent.update(FOUR | {"arms": np.zeros((7, 2))}, 0, 1), "7 cand.*max_arms=6"),
    (lambda agent: agent.act(FOUR | {"arms": np.zeros((4, 3))}), r"shape \(2,\), not \(3,\)"),
    (lambda agent: agent.act(FOUR | {"arms": [[0, 0], [0]]}), "row 1"),
    (lambda agent: agent.act(FOUR | {"arms": None}), "a row for each"),
    (lambda agent: agent.update(FOUR | {"arms": [[0, 0], [0, np.nan]]}, 0, 1), "row 1.*nan"),
    (lambda agent: agent.act(FOUR | {"context": [np.nan, 0]}), "nan"),
    (lambda agent: agent.act({"arms": FOUR["arms"]}), "context"),
    (lambda agent: agent.act(FOUR["arms"]), "a row for each candidate"),
    (lambda agent: agent.act(FOUR, np.arange(6) > 3), "none of the candidates"),
    (lambda agent: agent.decide([FOUR], [np.arange(6) > 3]), "none of the candidates"),
    (lambda agent: agent.predict(FOUR), "not one"),
    (lambda agent: agent.rank(FOUR, 5), "only 4"),
    (lambda agent: agent.update_batch([FOUR] * 2, [0, 4], [1, 1]), "only 4"),
    (lambda agent: agent.add_arm(), "as a candidate"),
]


def test_bad_input_is_named_and_changes_nothing(agent):
    untouched = copy.deepcopy(agent)
    for call, message in BAD_CALLS:
        with pytest.raises(ValueError, match=message):
            call(agent)
    assert play(agent, ROUNDS[:10]) == play(untouched, ROUNDS[:10])
    np.testing.assert_array_equal(agent.predict([FOUR]), untouched.predict([FOUR]))


@pytest.mark.parametrize("name", ["bbb-thompson", "lin-ts"])
def test_copies_of_a_candidate_share_one_draw(name):
    """With a draw for each, five copies would win five times in six."""
    agent = make_agent(name, ArmFeatures(None, BOX, 6), ROWS, seed=0, draws=1, warmup=0)
    both = {"arms": [[1, 0], [0, 1]]}
    agent.update_batch([both] * 40, [0, 1] * 20, [0, 0, 2, 2] * 10)
    crowd = {"arms": [[1, 0]] * 5 + [[0, 1]]}
    assert np.mean([agent.act(crowd) == 5 for _ in range(300)]) == pytest.approx(0.5, abs=0.12)


@pytest.mark.parametrize("widths", [(60, 60), (60, 45)])
def test_wide_sides_are_matched_and_only_the_chosen_pair_is_kept(widths):
    rng, sides = np.random.default_rng(0), [spaces.Box(-99, 99, (n,)) for n in widths]
    agent = make_agent("lin-ucb", ArmFeatures(*sides, 6), ROWS, seed=0)
    embed, hits = [rng.normal(size=(3, n)) * (np.arange(n) > 25) for n in widths], []
    for taste, styles in zip(rng.normal(size=(250, 3)), rng.normal(size=(250, 6, 3)), strict=True):
        action = agent.act(seen := {"context": taste @ embed[0], "arms": styles @ embed[1]})
        agent.update(seen, action, styles[action] @ taste)
        hits.append(action == (styles @ taste).argmax())
    assert np.mean(hits[150:]) > 0.7
    assert agent._knowledge.memory.history().contexts.shape == (250, sum(widths))


def test_the_space_takes_fewer_rows_and_names_its_faults():
    few = {"context": BOX.sample(), "arms": np.zeros((2, 2), np.float32)}
    assert few in SPACE and SPACE.sample() in SPACE and few | {"arms": []} not in SPACE
    with pytest.raises(ValueError, match=r"Discrete\(6\)"):
        make_agent("lin-ts", SPACE, spaces.Discrete(5))
    with pytest.raises(ValueError, match="1,000 at most"):
        ArmFeatures(BOX, BOX, 1001)
