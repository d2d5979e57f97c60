"""Vowpal Wabbit's logs."""

import json
import os
import random

import numpy as np
import pytest
from logs import evaluate

import banditlab
from banditlab.errors import UsageError

pytestmark = pytest.mark.filterwarnings("ignore:poor overlap")

SINGLE = """1:-1:0.5 'first|user age:31 city=Oslo |page sports
2:0.5:0.25 3 |user:2 age:20 city=Rome |page news sports
| no label
3:0:1| """
MULTI = """shared |user age:31
|item price:1 red
0:-2:0.5 |item price:3 blue

|item price:1
|item price:2

shared |user age:40
0:0:0.25 |item price:5 red
|item price:1 red
|item price:2 blue
"""
EVENT = {
    "_label_cost": -1,
    "_label_probability": 0.5,
    "_labelIndex": 1,
    "a": [2, 1],
    "p": [0.5, 0.5],
    "c": {"user": [{"age": 3}], "_private": 1, "_multi": [{"i": {"id": x}} for x in "abc"]},
}


@pytest.fixture
def read(tmp_path):
    def read(text, form="vw"):
        (tmp_path / "log.txt").write_text(text, "utf-8")
        return banditlab.read_log(tmp_path / "log.txt", format=form)

    return read


def test_one_line_for_each_decision(read):
    log = read(SINGLE)
    assert (log.actions.tolist(), log.rewards.tolist()) == ([0, 1, 2], [1, -0.5, 0])
    assert log.propensities.tolist() == [0.5, 0.25, 1] and "skipping 1" in log.describe()
    features = dict(zip(log.encoder.feature_names, log.contexts[1].tolist(), strict=True))
    assert (
        features["user.age"] == 40 and features["user.city=Rome"] == features["|page has news"] == 1
    )
    uniform = evaluate(log, [], estimator="ips").loc["uniform", "value"]
    assert uniform == pytest.approx((1 / 3 / 0.5 - 0.5 / 2 / 0.25) / 3)


def test_a_line_for_each_candidate(read):
    log = read(MULTI)
    assert (log.actions.tolist(), log.rewards.tolist()) == ([1, 0], [2, 0])
    assert [seen["arms"][:, -1].tolist() for seen in log.contexts] == [[1, 3], [5, 1, 2]]
    assert evaluate(log, [], estimator="ips").loc["uniform", "value"] == 1


def test_dsjson_has_weights_skips_and_unavailable_candidates(read):
    events = [
        EVENT,
        EVENT | {"_label_cost": 0, "pdrop": 0.75},
        EVENT | {"_skipLearn": True},
        {"a": []},
    ]
    log = read("\n".join(map(json.dumps, events)), "dsjson")
    assert len(log) == 2 and "_private" not in log.describe()
    assert evaluate(log, [], estimator="ips")["value"][:2].tolist() == pytest.approx([0.2, 0.2])


def changing(seed):
    """The cheapest candidate is bought."""
    rng, lines = np.random.default_rng(seed), []
    for _ in range(400):
        prices = rng.random(rng.integers(2, 6))
        block = [f"|item price:{price:.4f}" for price in prices]
        chosen = rng.integers(len(prices))
        block[chosen] = f"0:{-int(chosen == prices.argmin())}:{1 / len(prices)} {block[chosen]}"
        lines += [f"shared |user hour:{rng.random():.3f}", *block, ""]
    return "\n".join(lines)


def test_candidates_that_change_are_learned_by_their_features(read):
    agent, log = banditlab.fit("lin-ts", read(changing(0)), progress=False), read(changing(1))
    found = evaluate(log, {"fitted": agent, "learned": "lin-ts"})["value"]
    assert found["uniform"] == pytest.approx(0.32, abs=0.06) and found[:2].min() > 0.8
    replayed = banditlab.run("lin-ts", banditlab.LogEnv(log), steps=80, seeds=1, jobs=1)
    assert replayed.to_frame()["reward"][40:].mean() > 0.6


@pytest.mark.parametrize(
    "line",
    [
        "1:x:0.5 | a",
        "1:0:0 | a",
        "1:0:1.5 | a",
        "1:0:0.5 a",
        "1:0:0.5 | a:1x",
        "1:nan:0.5 | a",
        "5000:0:0.5 | a",
        "0:0:0.5 | a",
    ],
)
def test_a_broken_line_is_named(read, line):
    with pytest.raises(UsageError, match=r"log\.txt: line 2"):
        read(f"1:0:0.5 | a\n{line}\n2:0:0.5 | b")


@pytest.mark.parametrize(
    "change",
    [
        {"_labelIndex": 3},
        {"_label_Action": 1},
        {"_label_cost": None},
        {"pdrop": 1},
        {"c": 3},
        {"a": "x"},
    ],
)
def test_a_broken_event_is_named(read, change):
    with pytest.raises(UsageError, match="line 2"):
        read(f"{json.dumps(EVENT)}\n{json.dumps(EVENT | change)}", "dsjson")


@pytest.mark.parametrize(
    ("text", "form"), [(SINGLE, "vw"), (MULTI, "vw"), (json.dumps(EVENT), "dsjson")]
)
def test_damage_gives_a_log_or_a_clear_error(read, text, form):
    rng, outcomes = random.Random(0), set()
    pieces = [*"|:'= \n\t-.01e9\"[]{},é\0", "shared", "1e99", "nan", "null", ""]
    for _ in range(int(os.environ.get("BANDITLAB_PROPERTY_SIZE", 1)) * 60):
        damaged = list(text)
        for _ in range(rng.randint(1, 3)):
            damaged[rng.randrange(len(damaged))] = rng.choice(pieces)
        try:
            log = read("".join(damaged), form)
            assert np.isfinite(log.rewards).all() and 0 < log.propensities.min() <= 1
            outcomes.add(len(log.contexts) == len(log))
        except UsageError:
            outcomes.add("refused")
    assert outcomes == {True, "refused"}


def test_the_samples(data_folder):
    logs = {x.name: banditlab.read_log(x) for x in (data_folder / "vw").glob("*.*")}
    assert sorted(map(len, logs.values())) == [1, 2, 4, 23, 1000]
    found = evaluate(logs["dsjson_cb.json"], [], estimator="ips")["value"]
    assert found[:2].tolist() == pytest.approx([0.52174, 0.15345], abs=5e-6)
    assert "always Cold brew" in found


def test_costs_of_actions_not_taken_and_a_last_line_cut_short(read):
    log = read("1:0.4:0.5 2:0.9 | city:oslo\n1:0.7 2:0.1:0.5 | city:rome\n1:0.2 | a\n2:0.")
    assert log.rewards.tolist() == [-0.4, -0.1] and "skipping 2" in log.describe()
    assert log.encoder.feature_names == ["features.city=oslo", "features.city=rome"]


def test_lines_of_dsjson_that_are_no_decisions_are_counted(tmp_path):
    event = {"a": [1, 2], "p": [0.5, 0.5], "c": {"_multi": [{"x": 1}, {"x": 2}]}}
    whole = json.dumps(event | {"_label_cost": -1})
    lines = [whole, "[1, 2]", '{"RewardValue": 1}', json.dumps(event), whole, whole[:30]]
    (path := tmp_path / "log.dsjson").write_text("\n".join(lines))
    log = banditlab.read_log(path)
    assert log.rewards.tolist() == [1, 1] and "skipping 4" in log.describe()


def test_a_log_that_lists_the_chosen_candidate_first_is_sound(read):
    rng, blocks = np.random.default_rng(0), []
    for _ in range(300):
        first, *rest = rng.permutation(["jam", "oil", "tea"])
        lines = [f"0:{-1 * (first == 'tea')}:0.3333 |A item={first}"]
        blocks.append("\n".join(["shared |U a", *lines, *(f"|A item={x}" for x in rest)]))
    report = banditlab.evaluate(read("\n\n".join(blocks)), [], estimator="snips")
    assert not report.cautions and report.summary()["value"].round(9).tolist()[2:] == [0, 0, 1]
