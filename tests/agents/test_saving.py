import json
import os
import pickle
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
import torch
import warm
from gymnasium import spaces
from quick import QUICK
from torch import nn

import banditlab
from banditlab import archive, files, load_agent, make_agent
from banditlab.agents import AGENTS, agent_class
from banditlab.saved.file import FORMAT_VERSION

SPACES = spaces.Box(-9, 9, (3,)), spaces.Discrete(3)
PLAY = """
import numpy as np

def play(agent, seed, rounds):
    rng, actions = np.random.default_rng(seed), []
    for context in rng.normal(size=(rounds, 3)):
        actions.append(agent.act(context))
        agent.update(context, actions[-1], context[actions[-1]] + rng.normal())
    return actions
"""
exec(PLAY, helpers := {})
play = helpers["play"]


def test_a_new_process_carries_on_exactly(tmp_path):
    expected = {}
    for name in AGENTS:
        short = {"memory": 50} if "memory" in agent_class(name).options_type.model_fields else {}
        agent = make_agent(name, *SPACES, seed=3, **QUICK.get(name, {}) | short)
        play(agent, 0, 60)
        agent.save(tmp_path / name)
        expected[name] = play(agent, 1, 25)
    script = f"{PLAY}\nimport banditlab, json\nprint(json.dumps("
    script += f"{{name: play(banditlab.load_agent(name), 1, 25) for name in {list(AGENTS)}}}))"
    with warm.Popen(
        [sys.executable, "-c", script], cwd=tmp_path, stdout=subprocess.PIPE
    ) as process:
        assert json.load(process.stdout) == expected
    assert process.returncode == 0


@pytest.mark.parametrize("name", ["bbb-thompson", "greedy"])
def test_your_own_network_is_passed_again(name, tmp_path):
    def network(inputs, outputs, hidden=4):
        return nn.Sequential(nn.Linear(inputs, hidden), nn.Dropout(0.1), nn.Linear(hidden, outputs))

    agent = make_agent(name, *SPACES, seed=1, network=network, updates=1)
    play(agent, 0, 20)
    agent.save(tmp_path / "a")
    loaded = load_agent(tmp_path / "a", network=network)
    assert play(loaded, 1, 20) == play(agent, 1, 20)
    np.testing.assert_array_equal(loaded.predict([[1, 2, 3]]), agent.predict([[1, 2, 3]]))
    for given, message in [(None, "pass the same network"), (network(3, 3, 5), "not the one")]:
        with pytest.raises(ValueError, match=message):
            load_agent(tmp_path / "a", network=given)


def test_an_agent_from_a_table_chooses_for_raw_rows(tmp_path):
    rows = pd.DataFrame({"city": ["Oslo", "Rome"] * 200, "age": [30, None, 41, 52] * 100})
    table = banditlab.TableEnv(rows.assign(plan=["ski", "sun"] * 200), label="plan")
    settings = {"steps": 300, "seeds": 1, "jobs": 1, "out": tmp_path}
    with pytest.raises(ValueError, match="save_agents"):
        banditlab.run("lin-ucb", table, **settings).agent()
    banditlab.run("lin-ucb", table, **settings, save_agents=True)
    agent = banditlab.load_results(tmp_path).agent()
    assert [agent.choose({"age": None, "city": city}) for city in ("Rome", "Oslo")] == [
        "sun",
        "ski",
    ]
    assert agent.choose(rows[:4]) == ["ski", "sun", "ski", "sun"]
    assert agent.choose(rows[:2], [[False, True], [True, False]]) == ["sun", "ski"]
    assert (agent.choose(rows[:1]), agent.choose(rows[:0])) == ("ski", [])
    with pytest.raises(ValueError, match="knows no table"):
        make_agent("uniform", *SPACES).choose({})


def test_bad_files_are_explained_and_run_no_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    path = tmp_path / "a"
    make_agent("lin-ts", *SPACES).save(path)
    good, content = (
        path.read_bytes(),
        archive.read_archive("saved agent", path, FORMAT_VERSION).content,
    )
    content["state"]["learner"]["fitted"]["learners"][0]["model"]["linear"]["weights"] = np.zeros(
        (1, 1)
    )
    middle = len(good) // 2 + 900
    for data, message in [
        (good[:-9], "cut short"),
        (b"", "cut short"),
        (good[:middle] + bytes([good[middle] ^ 1]) + good[middle + 1 :], "damaged"),
        (pickle.dumps(Trap()), "not a saved agent"),
        (safetensors.numpy.save({"x": np.zeros(1)}), "not a saved agent"),
        (archive.pack("run checkpoint", {}), "is a run checkpoint"),
        (archive.pack("saved agent", content, FORMAT_VERSION), r"shape \(1, 1\)"),
        (archive.pack("saved agent", {}, 99), "format 99.*upgrade"),
    ]:
        path.write_bytes(data)
        with pytest.raises(ValueError, match=message):
            load_agent(path)
    assert not (tmp_path / "ran").exists()
    with pytest.raises(ValueError, match="cannot read"):
        load_agent(tmp_path / "absent")


@pytest.mark.parametrize("name", ["bbb-thompson", "eps-greedy", "bbb-paper"])
@pytest.mark.parametrize(("first", "then"), [("cpu", "cpu:0"), ("cpu:0", "cpu")])
def test_one_state_serves_both_engines(name, first, then, tmp_path):
    agent = make_agent(name, *SPACES, seed=0, device=first, hidden=[7], updates=1, min_updates=1)
    play(agent, 0, 40)
    agent.save(tmp_path / "a")
    moved = load_agent(tmp_path / "a", device=then)
    moved.save(tmp_path / "b")
    states = (
        archive.read_archive("saved agent", tmp_path / f, FORMAT_VERSION).content["state"]
        for f in "ab"
    )
    np.testing.assert_equal(*states)
    rows = np.eye(3)
    np.testing.assert_allclose(moved.predict(rows)[0], agent.predict(rows)[0], atol=1e-5)
    play(moved, 1, 5)
    assert not np.allclose(moved.predict(rows)[0], agent.predict(rows)[0], atol=1e-5)


@pytest.mark.parametrize(
    ("name", "claim"),
    [
        ("bbb-thompson", {"hidden": [9000, 9000]}),
        ("bbb-thompson", {"hidden": [9000, 9000], "fused": False}),
        ("neural-linear", {"hidden": [3000]}),
        ("ponder-greedy", {"units": 9000}),
        ("bootstrap", {"members": 100, "hidden": [200, 200]}),
    ],
)
def test_sizes_are_checked_before_anything_is_built(name, claim, tmp_path):
    make_agent(name, *SPACES).save(path := tmp_path / "a")
    content = archive.read_archive("saved agent", path, FORMAT_VERSION).content
    content["options"] |= claim
    path.write_bytes(archive.pack("saved agent", content, FORMAT_VERSION))
    tracemalloc.start()
    with pytest.raises(ValueError, match=r"damaged \(its options call for"):
        load_agent(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6


@pytest.mark.parametrize("name", ["auto", "bootstrap", "lin-ts", "ponder-thompson", "bbb-plain"])
@pytest.mark.parametrize("memory", [300, 1000])
def test_what_an_agent_knows_is_enough_when_its_parts_are_rearranged(name, memory, tmp_path):
    agent = make_agent(name, *SPACES, seed=0, memory=memory, **QUICK.get(name, {}))
    play(agent, 0, 700)
    agent.save(path := tmp_path / "a")
    content = archive.read_archive("saved agent", path, FORMAT_VERSION).content
    content["state"]["learner"]["fitted"] = {"layout": 0}
    path.write_bytes(archive.pack("saved agent", content, FORMAT_VERSION))
    rows = np.random.default_rng(5).normal(size=(500, 3))
    before, after = (np.abs(x.predict(rows)[0] - rows).mean() for x in (agent, load_agent(path)))
    assert after < (1.2 if memory > 700 else 1.3) * before  # its gate had seen more than it holds


def test_loading_needs_neither_the_harness_nor_torch(tmp_path):
    make_agent("bbb-thompson", *SPACES).save(tmp_path / "a")
    script = "import banditlab, sys; banditlab.load_agent('a'); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert "banditlab.saved" in loaded and not {"banditlab.harness", "torch"} & set(loaded.split())


def test_a_network_learns_under_inference_mode_and_saves_in_bfloat16(tmp_path):
    def network(inputs, outputs):
        return nn.Linear(inputs, outputs, dtype=torch.bfloat16)

    with torch.inference_mode():
        agent = make_agent("bbb-thompson", *SPACES, seed=0, network=network, updates=1)
        play(agent, 0, 20)
        agent.save(tmp_path / "a")
        loaded = load_agent(tmp_path / "a", network=network)
    assert play(loaded, 1, 10) == play(agent, 1, 10)
    np.testing.assert_array_equal(loaded.predict(np.eye(3)), agent.predict(np.eye(3)))


def test_a_discrete_space_keeps_its_dtype(tmp_path):
    given = spaces.Discrete(4, dtype=np.int8), spaces.Discrete(2, dtype=np.int32)
    (agent := make_agent("thompson", *given)).add_arm()
    agent.save(tmp_path / "a")
    loaded = load_agent(tmp_path / "a")
    assert (loaded.observation_space.dtype, loaded.action_space.dtype) == (np.int8, np.int32)


def test_saving_keeps_a_files_mode_and_link_and_clears_what_a_kill_left(tmp_path, monkeypatch):
    agent, real, link = make_agent("uniform", *SPACES), tmp_path / "real", tmp_path / "link"
    real.touch(0o600)
    link.symlink_to(real)
    (tmp_path / f".{'a' * 32}.partial").write_text("half")
    synced = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append(os.fstat(descriptor).st_ino))
    with files.atomic(tmp_path / "other") as in_use:
        agent.save(link)
        assert in_use.exists()
    assert link.is_symlink() and real.stat().st_mode & 0o777 == 0o600 and load_agent(real)
    assert {path.name for path in tmp_path.iterdir()} == {"real", "link", "other"}
    assert synced[:2] == [real.stat().st_ino, tmp_path.stat().st_ino]
