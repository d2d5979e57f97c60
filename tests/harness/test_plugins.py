"""Users' agents and environments, starting from the examples that they would copy."""

import random
import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np
import pandas as pd
import pytest
import torch
from gymnasium import spaces
from quick import QUICK

import banditlab
from banditlab.agents import AGENTS
from banditlab.errors import UsageError
from banditlab.harness.play.loop import play

ROOT = Path(__file__).parents[2]
RUNNING_MEAN = f"{ROOT}/agents/running_mean.py:RunningMean"
SHELF, PRICING = f"{ROOT}/envs/shelf.py:Shelf", f"{ROOT}/envs/pricing.py:Pricing"
run = partial(banditlab.run, steps=100, seeds=2, jobs=1, progress=False)


def make_recorder():
    class Recorder:
        """Like a class from a notebook cell, it cannot be imported."""

        def __init__(self, observation_space=None, action_space=None, arm=0):
            self.arm, self.acts, self.updates = arm, [], []

        def act(self, context):
            self.acts.append(context.copy())
            return self.arm

        def update(self, context, action, reward):
            self.updates.append((len(self.acts), context.copy()))

        def diagnostics(self):
            return {"updates": len(self.updates)}

    return Recorder


Recorder = make_recorder()


class Counter(gymnasium.Env):
    """It refills one array, and says nothing of expected rewards."""

    observation_space, action_space = spaces.Box(0, 1000, (1,)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.count = np.zeros(1, np.float32)
        return self.count, {}

    def step(self, action):
        self.count += 1
        return self.count, float(action), False, False, {}


@pytest.mark.parametrize("env", [SHELF, PRICING], ids=["shelf", "pricing"])
def test_the_examples_work_and_context_pays(env):
    regret = run(["bbb-thompson", RUNNING_MEAN], env, steps=1200, seeds=1).summary()["regret_mean"]
    assert 0 < regret[0] < regret[1] / 2


def test_regret_is_against_the_best_allowed_arm():
    frame = run("uniform", SHELF, steps=300).to_frame()
    assert set(frame["action"]) == {1, 2, 3}
    assert set(frame["best_mean"]) == {0.8, 0.5, 0.7, 0.4, 0.9, 0.3}


def test_classes_factories_and_instances_reach_the_workers(warm_workers):
    env = gymnasium.make("banditlab/Linear-v0")
    spaces_ = env.observation_space, env.action_space
    instance = Recorder(arm=1)
    agents = {
        "class": {"target": Recorder, "arm": 1},
        "factory": lambda observations, actions: Recorder(arm=1),
        "instance": instance,
        "by name": "lin-ts",
        "reseeded": banditlab.make_agent("lin-ts", *spaces_, seed=7),
    }
    totals = run(agents, env, jobs=2).totals().pivot(index="seed", columns="agent", values="regret")
    assert totals["class"].equals(totals["factory"]) and totals["class"].equals(totals["instance"])
    assert totals["by name"].equals(totals["reseeded"])
    assert not instance.acts


def test_workers_follow_the_folder_and_the_registry(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(ROOT / "agents/running_mean.py", "mine.py")
    source = pd.DataFrame({"x": range(0, 400, 2), "y": [0, 1] * 100})
    spec = gymnasium.envs.registration.EnvSpec(
        "Mine-v0", lambda: banditlab.TableEnv(source, label="y")
    )
    monkeypatch.setitem(gymnasium.registry, "Mine-v0", spec)
    assert len(run("mine.py:RunningMean", "Mine-v0", time_limit=99).totals()) == 2


def test_an_edited_plugin_or_table_gets_no_stale_results(tmp_path):
    plugin, table = Path(shutil.copy(ROOT / "agents/running_mean.py", tmp_path)), tmp_path / "t.csv"
    table.write_text("x,y\n" + "1,a\n2,b\n" * 50)
    again = partial(run, f"{plugin}:RunningMean", f"table,path={table},label=y", out=tmp_path / "o")
    again()
    for path, edit, named in [(table, "3,a\n", "data"), (plugin, "# edited\n", "source")]:
        path.write_text(path.read_text() + edit)
        with pytest.raises(ValueError, match=f"different experiment .* {named}:"):
            again()


def test_the_fingerprint_follows_neighbours_and_not_where_a_class_was_defined(tmp_path):
    source = (
        "class A:\n def __init__(*a): pass\n def act(s, c): return ARM\n def update(*a): pass\n"
    )
    (tmp_path / "a.py").write_text("from arm_of_a import ARM\n" + source)
    in_files, in_cells = [], []
    for index, arm in enumerate((0, 0, 1)):
        (tmp_path / "arm_of_a.py").write_text(f"ARM = {arm}")
        in_files.append(run(f"{tmp_path}/a.py:A", "wheel").record["fingerprint"])
        exec(
            compile("\n" * index + source, f"cell {index}", "exec"),
            cell := {"__name__": "__main__", "ARM": arm},
        )
        in_cells.append(run(cell["A"], "wheel").record["fingerprint"])
    assert all(first == again != other for first, again, other in (in_files, in_cells))


@pytest.mark.parametrize("edited", ["a.py", "t.csv"])
def test_an_edit_during_an_experiment_fails_the_later_runs(tmp_path, monkeypatch, edited):
    monkeypatch.chdir(tmp_path)
    Path("t.csv").write_text("x,y\n" + "1,a\n2,b\n" * 50)
    Path("a.py").write_text(
        "class A:\n def __init__(*a): pass\n def update(*a): pass\n def act(s, c):\n"
        f"  with open({edited!r}, 'a') as file: file.write('3,id\\n')\n  return 0\n"
    )
    with pytest.warns(UserWarning, match="changed during the experiment"):
        assert run("a.py:A", "table,path=t.csv,label=y").missing()["seed"].tolist() == [1]


def test_the_fingerprint_sees_instances_in_files_and_registrations(tmp_path, monkeypatch):
    fingerprints = set()
    for arm, delta in [(0, 0.5), (1, 0.5), (1, 0.9)]:
        source = "class A:\n def act(s, c): return %d\n def update(*a): pass\nagent = A()"
        (tmp_path / "a.py").write_text(source % arm)
        spec = replace(gymnasium.spec("banditlab/Wheel-v0"), id="W-v0", kwargs={"delta": delta})
        monkeypatch.setitem(gymnasium.registry, "W-v0", spec)
        fingerprints.add(run(f"{tmp_path}/a.py:agent", "W-v0").record["fingerprint"])
    assert len(fingerprints) == 3


@pytest.mark.parametrize(
    ("outcome", "message"),
    [
        (([np.nan], 0.0, False, False, {}), "context must be finite"),
        (([0.0], None, False, False, {}), "reward was None"),
        (([0.0], 0.0, False, {}), "must return observation"),
        (([0.0], 0.0, False, False, {"expected_rewards": [1]}), "must hold 2 values"),
        (([0.0], 0.0, False, False, {"action_mask": [0, 0]}), "at least one arm"),
    ],
)
def test_an_environment_that_misbehaves_is_named(outcome, message):
    broken = type("Broken", (Counter,), {"step": lambda self, action: outcome})
    with pytest.raises(UsageError, match=f"'lin-ts' on 'Broken'.*{message}"):
        run("lin-ts", broken)


def test_more_rounds_than_rows_is_warned_of():
    table = banditlab.TableEnv(pd.DataFrame({"x": [1, 2], "y": ["a", "b"]}), label="y")
    with pytest.warns(UserWarning, match="100 rounds is more than its 2 rows"):
        run("uniform", table)


@pytest.mark.parametrize(
    ("delay", "batch", "arrivals"),
    [
        (0, 1, [1, 2, 3, 4, 5, 6, 7]),
        (2, 1, [3, 4, 5, 6, 7]),
        (0, 3, [3] * 3 + [6] * 3),
        (1, 3, [3, 3, 6, 6, 6]),
    ],
)
def test_late_and_batched_feedback_keeps_its_context(delay, batch, arrivals):
    agent = Recorder()
    play(agent, Counter(), 7, 0, delay=delay, batch=batch)
    assert [(when, context.item()) for when, context in agent.updates] == [
        (when, round_) for round_, when in enumerate(arrivals)
    ]
    seen = run(Recorder, Counter, steps=7, seeds=1, delay=delay, batch=batch).to_frame()["updates"]
    assert seen.tolist() == [sum(when < step for when in arrivals) for step in range(1, 8)]


def test_without_expected_rewards_regret_is_unknown():
    results = run({"target": Recorder, "arm": 1}, Counter)
    row = results.summary().iloc[0]
    assert np.isnan(row.regret_mean) and row.reward_mean == 100
    assert "regret is unknown" in results.plot().get_ylabel()


def test_gymnasiums_own_environments_run():
    assert run("lin-ts", "CartPole-v1").summary()["reward_mean"].item() == 100


def test_drift_is_an_option_of_any_environment():
    frame = run(Recorder, "wheel,delta=0.9999,drift_at=60", seeds=1).to_frame()
    assert frame["regret"].round(3).tolist() == [0] * 60 + [0.2] * 40


class IgnoresMask(Recorder):
    def act(self, context, mask=None):
        return self.arm


@pytest.mark.parametrize(
    ("agent", "env", "message"),
    [
        (Recorder, SHELF, r"needs act\(context, mask=None\)"),
        ({"target": IgnoresMask, "arm": 1}, SHELF, "a masked arm"),
        ("uniform", "Pendulum-v1", "must be Discrete; wrap it"),
        ("uniform", f"{SHELF},drift_at=5", "masks"),
        ("uniform", f"{PRICING},member_bonnus=1", "did you mean 'member_bonus'"),
        ("uniform", "uci,id=2", "unknown option 'id'"),
        (f"{RUNNING_MEAN},epsilom=1", "wheel", "did you mean 'epsilon'"),
        ("./agents/mine:Agent", "wheel", "write file.py:Name"),
        (RUNNING_MEAN + "s", "wheel", "did you mean 'RunningMean'"),
        (lambda observations, actions: 3, "wheel", r"no act\(\)"),
        (lambda: 3, "wheel", "called with the observation space"),
    ],
)
def test_a_misfit_is_refused_clearly(agent, env, message):
    with pytest.raises(ValueError, match=message):
        run(agent, env)


@pytest.mark.filterwarnings("error", "ignore::ResourceWarning")
@pytest.mark.parametrize("agent", [RUNNING_MEAN, *AGENTS])
def test_check_agent_passes_good_agents(agent, monkeypatch):
    monkeypatch.setattr("banditlab.harness.play.check._ROUNDS", 40)
    assert banditlab.check_agent({"target": agent} | QUICK.get(agent, {}), SHELF) is None


class NeedsAct(Recorder):
    def update(self, context, action, reward):
        self.acts.pop()


class Unseeded(Recorder):
    def act(self, context):
        return int(np.random.default_rng().integers(3))


class Scribbles(Recorder):
    def act(self, context):
        context *= 2
        return 0


@pytest.mark.parametrize(
    ("agent", "message"),
    [
        (NeedsAct, r"no act\(\) before it"),
        (Unseeded, "same seed"),
        (Scribbles, "changed the context"),
        (IgnoresMask, "mask allowed only 1"),
        (Recorder(arm=0.5), "not an integer"),
    ],
)
def test_check_agent_names_the_broken_rule(agent, message):
    with pytest.raises(ValueError, match=message):
        banditlab.check_agent(agent)


class DrawsOnGlobals:
    def __init__(self, observation_space, action_space):
        self.layer = torch.nn.Linear(1, 2)

    def act(self, context):
        noise = torch.randn(1) + np.random.normal() + random.random()  # noqa: NPY002
        return int(self.layer(noise).argmax())

    def update(self, context, action, reward):
        pass


def normalised():
    return gymnasium.wrappers.NormalizeObservation(gymnasium.make("banditlab/Linear-v0"))


@pytest.mark.filterwarnings("error")
def test_a_torch_plug_in_repeats_and_running_statistics_draw_no_warning():
    def actions():
        results = banditlab.run(DrawsOnGlobals, normalised, steps=60, seeds=4, jobs=1)
        return results.to_frame()["action"].tolist()

    first = actions()
    torch.rand(1), random.random(), np.random.random()  # noqa: NPY002
    before = random.getstate()
    assert actions() == first and first[:60] != first[60:120]
    assert random.getstate() == before
    banditlab.check_agent(DrawsOnGlobals, normalised)
