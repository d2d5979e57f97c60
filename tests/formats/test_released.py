"""Files that a release wrote. Never regenerate them: a new format gets a folder beside them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import recordings

import banditlab
from banditlab import archive
from banditlab.agents import access
from banditlab.agents.registry import agent_class
from banditlab.saved import version_1, version_2, version_3
from banditlab.saved.file import FORMAT_VERSION, SavedAgent

HERE = Path(__file__).parent
VERSIONS = [path.parent for path in HERE.glob("v*/run")]
AGENT_FILES = sorted(HERE.glob("v*/agents/*.agent"))


def keeps_its_model(agent, version):
    """Version 1's ridge regression plus a network is gone, but for the paper's protocol. So is the
    model that a user's network had until version 3."""
    if getattr(agent.options, "network", None):
        return version not in ("v1", "v2", "v3")
    return version != "v1" or getattr(agent.options, "follows_paper", True)


def assert_no_worse(agent, path, kind):
    """For a model that has changed. errors.json has each file's error as 0.3.0 opened it."""
    before = json.loads((path.parent / "errors.json").read_text())[path.stem]
    assert recordings.mean_error(agent, kind) <= 1.1 * before + 1e-6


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
        if keeps_its_model(agent, version.name):
            np.testing.assert_allclose(agent.predict(contexts)[0], mean, atol=1e-3)
        assert access.rounds_learned(agent) == 40
        assert agent.choose(expected["row"]) in ("ski", "sun")
        agent.update(contexts[0], 0, 1.0)
    for label, total in expected.get("propensities", {}).items():
        assert results.log(label).propensities.sum() == pytest.approx(total)


@pytest.mark.parametrize("version", sorted(HERE.glob("store-v*")), ids=lambda path: path.name)
def test_a_store_opens_whole_and_goes_on(version, tmp_path):
    made = json.loads((version / "expected.json").read_text())
    with banditlab.Service(shutil.copy(version / "offers.db", tmp_path)) as service:
        assert service.status()["learned"] >= 50
        service.flush()
        assert [list(service.decide({}, id=id)) for id, *_ in made] == made
        status, log = service.status(), service.log()
        assert (status["learned"], status["repeated"], service.arms) == (60, 1, ["a", "b"])
        assert log.propensities.tolist() == [x[2] for x in made] and log.arm_names == list("abc")
        for city, context in zip("ab", recordings.VISITS, strict=False):
            assert sum(service.decide(context).arm == city for _ in range(40)) > 28


@pytest.mark.parametrize("path", sorted(HERE.glob("store-v*/items.db")), ids=name_of)
def test_a_store_of_rankings_with_a_holdout_and_outcomes_opens_whole(path, tmp_path):
    expected = json.loads(path.with_suffix(".json").read_text())
    with banditlab.Service(shutil.copy(path, tmp_path)) as service:
        service.flush()
        for made in expected["made"]:
            assert list(service.decide({}, made[0], candidates={"a": {}}, top=2)) == made
        assert service.status()["lift_over_holdout"] == pytest.approx(expected["lift"])
        assert service.log().outcomes["cost"].sum() == 2 * len(expected["made"])


@pytest.mark.parametrize("folder", sorted(HERE.glob("v*/budget")), ids=name_of)
def test_outcomes_a_budget_and_a_backbone_open_whole(folder):
    expected = json.loads((folder / "expected.json").read_text())
    results = banditlab.load_results(folder / "run")
    assert results.summary()[list(expected["summary"])].iloc[0].to_dict() == expected["summary"]
    assert results.agent().spending()["cost"] == pytest.approx(expected["spending"])
    agent = banditlab.load_agent(folder / "backbone.agent", backbone=np.tanh)
    np.testing.assert_allclose(agent.predict(recordings.PROBES), expected["backbone"], rtol=1e-3)


@pytest.mark.filterwarnings("ignore:left with point weights")
@pytest.mark.parametrize("path", AGENT_FILES, ids=name_of)
def test_a_saved_agent_keeps_what_it_learned(path):
    expected = json.loads((path.parent / "expected.json").read_text())[path.stem]
    network = recordings.own_network if path.stem.startswith("own-") else None
    agent = banditlab.load_agent(path, network=network)
    close = {"rtol": 1e-3, "atol": 1e-5}
    (mean, std), version = agent.predict(recordings.PROBES), path.parts[-3]
    if keeps_its_model(agent, version):
        np.testing.assert_allclose(mean, expected["predictions"][0], **close)
    else:
        assert_no_worse(agent, path, "amounts")
    actions = recordings.next_actions(agent)
    recordings.teach(agent)
    taught = agent.predict(recordings.PROBES)
    if path.parts[-3] == f"v{FORMAT_VERSION}":  # an older one goes on in today's way
        np.testing.assert_allclose(std, expected["predictions"][1], **close)
        assert actions == expected["actions"]
        np.testing.assert_allclose(taught, expected["taught"], **close)
    assert np.isfinite(taught).all() and (taught[0] != expected["predictions"][0]).any()


def arrays_in(content):
    if isinstance(content, dict | list):
        for item in content.values() if isinstance(content, dict) else content:
            yield from arrays_in(item)
    elif isinstance(content, np.ndarray):
        yield content


@pytest.mark.filterwarnings("ignore:left with point weights")
@pytest.mark.parametrize("path", AGENT_FILES, ids=name_of)
def test_an_old_file_loses_no_round_count_or_weight(path, tmp_path):
    network = recordings.own_network if path.stem.startswith("own-") else None
    (agent := banditlab.load_agent(path, network=network)).save(tmp_path / "a")
    (version, old), (_, new) = (
        archive.read_archive("saved agent", x, FORMAT_VERSION) for x in (path, tmp_path / "a")
    )
    assert all(old["state"][x] == new["state"][x] for x in ("acting", "learning", "rounds"))
    for upgrade in (version_1.upgrade, version_2.upgrade)[version - 1 :]:
        old = upgrade(old)
    old, new = old["state"]["learner"], new["state"]["learner"]
    np.testing.assert_equal(new.get("memory"), old.get("memory"))
    kept = np.concatenate([array.ravel() for array in arrays_in(new)])
    model = old.get("fitter", {}).get("model", {})
    if "totals" in model and keeps_its_model(agent, f"v{version}"):
        assert all(np.isin(array, kept).all() for array in arrays_in(model))
    elif "trainer" in model:
        networks = (network := model["trainer"]["network"]).get("members", [network])
        for name, tensor in (item for x in networks for item in x["tensors"].items()):
            assert name.endswith(("_rho", "_centre")) or np.isin(tensor, kept).all()


@pytest.mark.parametrize("path", AGENT_FILES, ids=name_of)
def test_no_option_of_an_old_file_is_left_to_todays_default(path):
    saved = SavedAgent.read(path)
    unstated = set(agent_class(saved.agent).options_type.model_fields) - set(saved.options)
    assert unstated <= {"network", "flatten", "device", "step", "backbone", "budget"}  # all off


@pytest.mark.parametrize("path", sorted(HERE.glob("v*/arms/*.agent")), ids=name_of)
def test_added_arms_and_arms_with_features_keep_their_predictions(path):
    expected = json.loads((path.parent / "expected.json").read_text())[path.stem]
    probes = recordings.PROBES if path.stem == "added" else recordings.OFFERS
    agent = banditlab.load_agent(path)
    np.testing.assert_allclose(agent.predict(probes)[0], expected[0], rtol=1e-3, atol=1e-5)
    agent.update_batch(probes[:2], [0, 1], [0.5, 2])


@pytest.mark.parametrize("path", sorted(HERE.glob("v*/rewards/*.agent")), ids=name_of)
def test_each_likelihood_and_guard_keeps_its_predictions(path):
    expected = json.loads((path.parent / "expected.json").read_text())[path.stem]
    agent = banditlab.load_agent(path)
    found = agent.predict(recordings.PROBES)
    if path.parts[-3] == f"v{FORMAT_VERSION}":
        np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-5)
    elif path.stem in json.loads((path.parent / "errors.json").read_text()):
        assert_no_worse(agent, path, path.stem.rpartition("-")[2])
    else:
        np.testing.assert_allclose(found[0], expected[0], rtol=1e-3, atol=1e-5)
    recordings.play(agent, 0, 20)


def test_the_upgrade_leaves_its_input_alone():
    path = HERE / "v1/agents/bbb-thompson.agent"
    content, again = (archive.read_archive("saved agent", path).content for _ in range(2))
    version_3.upgrade(version_2.upgrade(version_1.upgrade(content)))
    np.testing.assert_equal(content, again)


def test_an_unfinished_folder_opens():
    results = banditlab.load_results(HERE / "v1/unfinished")
    assert results.totals()["regret"].tolist() == pytest.approx([344.6])
    assert results.missing()[["seed", "error"]].to_numpy().tolist() == [[1, "not finished"]]
