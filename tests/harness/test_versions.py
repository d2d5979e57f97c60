"""A folder that another version made is shown, and never added to."""

import json
import shutil
from functools import partial
from pathlib import Path

import pandas as pd
import pytest
import recordings

import banditlab
from banditlab.errors import UsageError

ROOT = Path(__file__).parents[2]
FINISHED = {"agents": ["lin-ucb", "uniform"], "env": "wheel", "steps": 30, "seeds": 2}
run = partial(banditlab.run, jobs=1, progress=False)
names_the_version = partial(pytest.warns, UserWarning, match="made by banditlab 0.1.0")


def released(name, tmp_path):
    return shutil.copytree(ROOT / "tests/formats/v1" / name, tmp_path / name)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def backdate(folder):
    """As if an earlier version had made it, from other built-in code and with other defaults."""
    for path in [*folder.rglob("experiment.json"), *folder.glob("study.json")]:
        record = json.loads(path.read_text()) | {"banditlab": "0.1.0"}
        for entry in record.get("agents", []) + record.get("envs", []):
            if entry["target"] is None:
                entry["source"] += "0"
            elif ":" not in entry["target"]:
                entry["source"] = ["0", None]
                entry["options"] |= {"warmup": 99, "retired": 1}
                entry["options"].pop("noise", None)
        path.write_text(json.dumps(record))


def test_a_finished_folder_is_shown_and_left_as_it_is(tmp_path, command):
    out = released("finished", tmp_path)
    before, expected = contents(out), banditlab.load_results(out).to_frame()
    with names_the_version():
        results = run(**FINISHED, out=out)
    pd.testing.assert_frame_equal(results.to_frame(), expected)
    assert results.record["banditlab"] == "0.1.0"
    with names_the_version():
        part = run(**FINISHED | {"agents": "uniform", "seeds": [1]}, out=out)
    assert part.summary()[["agent", "seeds", "missing"]].values.tolist() == [["uniform", 1, 0]]
    flags = "--agent lin-ucb --agent uniform --env wheel --steps 30 --seeds 2 --out finished"
    printed = command("run", *flags.split())
    assert "lin-ucb" in printed.out and "0.1.0" in printed.err and "Saved" not in printed.err
    assert contents(out) == before


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("unfinished", recordings.UNFINISHED, "lacks 1 of these 2"),
        ("finished", FINISHED | {"seeds": 3}, "lacks 2 of these 6"),
        ("finished", FINISHED | {"agents": "lin-ts"}, "lacks 2 of these 2"),
        ("finished", FINISHED | {"save_agents": True}, "lacks the trained agents"),
        ("finished", FINISHED | {"steps": 31}, "steps: 30 there, 31 here"),
        ("finished", FINISHED | {"agents": {"lin-ucb": "lin-ts"}}, "target: lin-ucb there"),
        ("finished", FINISHED | {"agents": {"lin-ucb": "lin-ucb,ridge=2"}}, "ridge: 15.0 there"),
        ("finished", FINISHED | {"env": {"wheel": "wheel,drift_at=5"}}, "drift"),
    ],
)
def test_anything_more_or_different_is_refused(tmp_path, name, settings, message):
    out = released(name, tmp_path)
    before = contents(out)
    with pytest.raises(UsageError, match=f"0.1.0.*{message}.*Choose another folder"):
        run(**settings, out=out)
    assert contents(out) == before


def test_typed_options_and_plugins_count_and_defaults_do_not(tmp_path):
    plugin = Path(shutil.copy(ROOT / "agents/running_mean.py", tmp_path))
    again = partial(run, env="wheel", steps=20, seeds=1, out=tmp_path / "o")
    agents = {"a": "lin-ucb,ridge=2,memory=50", "mine": f"{plugin}:RunningMean"}
    again(agents)
    backdate(tmp_path / "o")
    with names_the_version():
        again(agents | {"a": "lin-ucb,memory=50,ridge=2.0"})
    with pytest.raises(UsageError, match="option ridge: 2"):
        again({"a": "lin-ucb,memory=50"})
    plugin.write_text(plugin.read_text() + "# edited\n")
    with pytest.raises(UsageError, match="'mine' source"):
        again(agents)


def test_an_instance_is_matched_only_if_it_has_data(tmp_path):
    table = pd.DataFrame({"x": [1, 5] * 20, "y": ["a", "b"] * 20})
    env = banditlab.TableEnv(table, label="y")
    agent = banditlab.make_agent("uniform", env.observation_space, env.action_space, seed=0)
    again = partial(run, steps=20, seeds=1, out=tmp_path)
    again(["uniform", agent], env)
    backdate(tmp_path)
    with names_the_version():
        again("uniform", env)
    with pytest.raises(UsageError, match="data:"):
        again("uniform", banditlab.TableEnv(table[1:], label="y"))
    with pytest.raises(UsageError, match="source:"):
        again(agent, env)


def test_a_finished_search_is_shown_and_not_extended(tmp_path, command):
    pytest.importorskip("optuna")
    flags = "tune --agent lin-ucb --env wheel --search ridge=1:9 --trials 1 --steps 20 --seeds 1"
    tune = partial(command, *flags.split(), "--jobs", "1", "--out", "o", "--report-seeds")
    first = tune("2")
    backdate(tmp_path / "o")
    next(tmp_path.glob("o/report-*")).rename("o/report-old")
    before, again = contents(tmp_path), tune("2")
    assert again.out == first.out and "0.1.0" in again.err
    assert "0.1.0, and has no report" in tune("3", status=2).err
    assert contents(tmp_path) == before


@pytest.mark.parametrize("name", ["parity", "pai"])
def test_a_released_study_is_shown_though_its_defaults_have_changed(name, tmp_path, command):
    folder = released(f"studies/{name}", tmp_path)
    study = partial(command, "reproduce", name, "--quick", "--json", "--out", str(folder))
    before, tables = contents(folder), json.loads(study().out)["tables"]
    assert set(tables) == {path.stem for path in folder.glob("*.csv")}
    for table, rows in tables.items():
        pd.testing.assert_frame_equal(pd.DataFrame(rows), pd.read_csv(folder / f"{table}.csv"))
    for change in ("updates=9", "every_step=2"):
        assert "a different study" in study("--set", change, status=2).err
    assert before.items() <= contents(folder).items()


def test_a_finished_study_is_shown_and_an_unfinished_one_refused(tmp_path, command):
    study = partial(command, "reproduce", "regression", "--quick", "--jobs", "1", "--out", "o")
    first = study()
    backdate(tmp_path / "o")
    before, again = contents(tmp_path), study()
    assert again.out == first.out and "0.1.0" in again.err and contents(tmp_path) == before
    for table in tmp_path.rglob("*.csv"):
        table.unlink()
    assert "0.1.0, and is unfinished" in study(status=2).err
