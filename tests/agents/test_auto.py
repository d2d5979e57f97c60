"""The blend, and its members."""

import sys

import lightgbm
import numpy as np
import pytest
import torch
from gymnasium import spaces

import banditlab
from banditlab.agents.kernels import softmax
from banditlab.agents.kernels.forest import sum_trees
from banditlab.agents.models.forest import Forest, joined
from banditlab.agents.models.networks.layers import Layers
from banditlab.agents.models.networks.modules import default_module
from banditlab.agents.state import from_plain, to_plain
from banditlab.plugins.spec import parse_spec

X = np.random.default_rng(0).normal(size=(1200, 8)).astype(np.float32)
ARMS = np.arange(1200) % 3


def test_trees_as_arrays_predict_what_lightgbm_does():
    settings, y = {"num_leaves": 7, "verbose": -1, "num_threads": 1}, X[:, 0] * X[:, 1]
    theirs = lightgbm.train(settings, lightgbm.Dataset(X, y), 9).predict(X)
    ours = Forest.boosted(X, y, np.ones(1200), 9, settings)
    stump = Forest.boosted(0 * X, y, np.ones(1200), 9, settings)
    found = sum_trees(X, *joined([stump, ours, ours.mapped(-2, 1)])).T
    np.testing.assert_allclose(found, [np.full(1200, y.mean()), theirs, 1 - 2 * theirs], atol=1e-6)


@pytest.mark.parametrize(("column", "value"), [(0, 8), (1, 0), (2, 10**6)])
def test_trees_that_would_lead_astray_are_refused(column, value):
    forest = Forest.boosted(X, X[:, 0], np.ones(1200), 2, {})
    from_plain(forest, plain := to_plain(forest))
    plain["nodes"][0, column] = value
    with pytest.raises(ValueError, match="inconsistent"):
        from_plain(forest, plain)


def test_the_softmax_gradient_is_torchs():
    layers = Layers([8, 9, 3])
    flat, gradient = (
        3 * layers.starting_weights(np.random.default_rng(0), 1.5, 0.1),
        np.zeros(layers.length, "f"),
    )
    targets, module = 1.0 * (X[:, 0] > 0), default_module(layers.matrices(flat))
    softmax.fill_gradient(
        flat, layers.sizes, X, ARMS, targets, np.full(1200, 1 / 1200, "f"), gradient
    )
    chances = module(torch.tensor(X)).softmax(1)
    torch.nn.functional.binary_cross_entropy(
        chances[range(1200), ARMS], torch.tensor(targets).float()
    ).backward()
    for name, ours in layers.tensors(gradient).items():
        np.testing.assert_allclose(ours, module.get_parameter(name).grad, atol=1e-3)
    np.testing.assert_allclose(
        softmax.log_odds(flat, layers.sizes, X, 3), chances.logit().detach(), atol=0.02
    )


@pytest.mark.parametrize(
    ("rewards", "trusted"),
    [
        (((X[:, 0] > 0.4) & (X[:, 1] < 0.2)) + 3.0 * (X[:, 2] > 1), "trees"),
        (X[:, :3].argmax(axis=1) == ARMS, "softmax"),
    ],
)
def test_it_trusts_the_member_that_suits_the_problem(rewards, trusted):
    given = spaces.Box(-9, 9, (8,)), spaces.Discrete(3)
    agent = banditlab.make_agent("auto", *given, seed=0, members=["trees", "softmax"], updates=0.3)
    for round_ in zip(X[:800], ARMS, rewards, strict=False):
        agent.update(*round_)
    trust = agent.trust()
    assert sum(trust.values()) == pytest.approx(1) and trust[trusted] > 0.35
    assert trusted == "softmax" or trust["softmax"] == 0


def test_arms_that_pay_together_are_not_taken_for_classes():
    agent = banditlab.make_agent("auto", spaces.Box(-9, 9, (8,)), spaces.Discrete(2), seed=0)
    agent.update_batch(X, ARMS % 2, X[:, 0] > -0.5)
    assert (
        agent.trust()["softmax"] < 0.05
        and agent.predict(X[X[:, 0] > 0])[0].min(axis=1).mean() > 0.9
    )


def test_it_makes_far_fewer_mistakes_on_a_table_of_rules(data_folder):
    table = {
        "target": "table",
        "path": str(data_folder / "tables/chess-krkp.csv.gz"),
        "label": "label",
        "order": "shuffled",
    }
    results = banditlab.run(["auto", "bbb-thompson"], {"chess": table}, steps=1200, seeds=1, jobs=1)
    mixture, alone = results.summary()["regret_mean"]
    assert mixture < 0.75 * alone


def test_lists_of_names_need_no_quotes_in_a_spec():
    given = spaces.Box(0, 1, (2,)), spaces.Discrete(2)
    typed = parse_spec("auto,members=[trees, softmax],guards=[outliers]").options
    options = banditlab.make_agent("auto", *given, **typed).options
    assert (options.members, options.guards) == (("trees", "softmax"), ("outliers",))


def test_it_is_refused_when_built_if_lightgbm_cannot_load(monkeypatch, tmp_path):
    (tmp_path / "lightgbm.py").write_text("raise OSError('libgomp.so.1: cannot open')")
    monkeypatch.delitem(sys.modules, "lightgbm")
    monkeypatch.syspath_prepend(tmp_path)
    given = spaces.Box(0, 1, (2,)), spaces.Discrete(2)
    with pytest.raises(ValueError, match="libgomp1"):
        banditlab.make_agent("auto", *given)
    with pytest.raises(ValueError, match="libgomp1"):
        banditlab.Service(tmp_path / "a.db", ["a", "b"])
    banditlab.make_agent("auto", *given, members=["softmax"])
