"""Files that a release wrote. Never regenerate them: a new format gets a folder beside them."""

import functools
import json
from pathlib import Path

import numpy as np
import pytest
import recordings

import banditlab
from banditlab import archive
from banditlab.agents.registry import agent_class
from banditlab.saved import version_1
from banditlab.saved.file import SavedAgent

HERE = Path(__file__).parent
VERSIONS = [path.parent for path in HERE.glob("v*/run")]
AGENT_FILES = sorted(HERE.glob("v*/agents/*.agent"))
TRACES = json.loads((HERE / "v1/traces.json").read_text())


def name_of(path):
    return f"{path.parts[-3]}-{path.stem}"


@pytest.mark.parametrize("version", VERSIONS, ids=lambda path: path.name)
def test_a_run_folder_and_its_agents_open_whole(version):
    expected, results = (
        json.loads((version / "expected.json").read_text()),
        banditlab.load_results(version / "run"),
    )
    summary = results.summary().set_index("agent")
    assert summary["regret_mean"].to_dict() == pytest.approx(expected["regret"])
    assert len(results.to_frame()) == 40 * len(summary) and results.missing().empty
    for label, mean in expected["predictions"].items():
        agent = results.agent(label)
        contexts = agent.encoder.transform(expected["row"])
        np.testing.assert_allclose(agent.predict(contexts)[0], mean, atol=1e-4)
        assert agent.choose(expected["row"]) in ("ski", "sun")
        agent.update(contexts[0], 0, 1.0)
    for label, total in expected.get("propensities", {}).items():
        assert results.log(label).propensities.sum() == pytest.approx(total)


@pytest.mark.filterwarnings("ignore:left with point weights")
@pytest.mark.parametrize("path", AGENT_FILES, ids=name_of)
def test_a_saved_agent_keeps_what_it_learned(path):
    expected = json.loads((path.parent / "expected.json").read_text())[path.stem]
    network = recordings.own_network if path.stem.startswith("own-") else None
    agent = banditlab.load_agent(path, network=network)
    close = {"rtol": 1e-3, "atol": 1e-5}
    np.testing.assert_allclose(agent.predict(recordings.PROBES), expected["predictions"], **close)
    assert recordings.next_actions(agent) == expected["actions"]
    # What it learns next depends on its replay, its optimiser and its generators.
    recordings.teach(agent)
    np.testing.assert_allclose(agent.predict(recordings.PROBES), expected["taught"], **close)


@pytest.mark.parametrize(
    "part",
    [
        "acting",
        "learning",
        "learned/model/linear/covariance",
        "learned/model/network/tensors/4.weight_rho",
        "learned/model/network/adam/0/exp_avg",
        "learned/model/network/adam/0/exp_avg_sq",
        "learned/learner/replay/rounds/rewards",
        "learned/learner/replay/priorities",
    ],
)
def test_that_check_fails_when_a_part_is_lost(part, monkeypatch):
    saved = SavedAgent.read(path := HERE / "v1/agents/bbb-thompson.agent")
    *parents, name = part.split("/")
    holder = functools.reduce(dict.get, parents, saved.state)
    is_generator = not parents
    holder[name] = np.random.PCG64(0).state if is_generator else np.zeros_like(holder[name])
    monkeypatch.setattr(SavedAgent, "read", lambda _: saved)
    with pytest.raises(AssertionError):
        test_a_saved_agent_keeps_what_it_learned(path)


@pytest.mark.parametrize("path", AGENT_FILES, ids=name_of)
def test_no_option_of_an_old_file_is_left_to_todays_default(path):
    saved = SavedAgent.read(path)
    assert set(agent_class(saved.agent).options_type.model_fields) - set(saved.options) <= {
        "network"
    }


@pytest.mark.parametrize("path", sorted(HERE.glob("v*/arms/*.agent")), ids=name_of)
def test_added_arms_and_arms_with_features_keep_their_predictions(path):
    expected = json.loads((path.parent / "expected.json").read_text())[path.stem]
    probes = recordings.PROBES if path.stem == "added" else recordings.OFFERS
    found = banditlab.load_agent(path).predict(probes)
    np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("path", sorted(HERE.glob("v*/rewards/*.agent")), ids=name_of)
def test_each_likelihood_and_guard_keeps_its_predictions(path):
    expected = json.loads((path.parent / "expected.json").read_text())[path.stem]
    found = banditlab.load_agent(path).predict(recordings.PROBES)
    np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-5)


def test_the_upgrade_leaves_its_input_alone():
    path = HERE / "v1/agents/bbb-thompson.agent"
    content, again = (archive.read_archive("saved agent", path).content for _ in range(2))
    version_1.upgrade(content)
    np.testing.assert_equal(content, again)


def test_an_unfinished_folder_opens():
    results = banditlab.load_results(HERE / "v1/unfinished")
    assert results.totals()["regret"].tolist() == pytest.approx([344.6])
    assert results.missing()[["seed", "error"]].to_numpy().tolist() == [[1, "not finished"]]


@pytest.mark.filterwarnings("ignore:left with point weights")
@pytest.mark.parametrize("label", TRACES)
def test_the_released_options_still_take_the_released_actions(label):
    case, _, has_defaults = label.partition(",")
    name, given = recordings.CASES[case]
    options = SavedAgent.read(HERE / f"v1/agents/{case}.agent").options | given
    if has_defaults:  # the files' networks are small
        hidden = [100, 50] if name == "neural-linear" else [100, 100]
        released = {"hidden": hidden, "memory": 100_000, "units": 64, "members": 4}
        options |= {key: released[key] for key in given}
    # These train so often that one processor's rounding soon leads away from another's.
    rounds = 60 if "paper" in case or "ponder" in case else 300
    assert recordings.trace(name, options)[:rounds] == TRACES[label][:rounds]
