"""Interruptions, failures and full disks lose nothing."""

import errno
import json
import os
import signal
import subprocess
import sys
import time
from functools import partial

import gymnasium
import numpy as np
import pandas as pd
import psutil
import pytest
import warm
from servers import eventually

import banditlab
from banditlab.harness.specs.experiment import Schedule
from banditlab.harness.workers.progress import Checkpoint
from banditlab.harness.workers.task import Task
from banditlab.plugins.spec import parse_spec

run = partial(banditlab.run, steps=100, seeds=2, jobs=1, progress=False)
posix = pytest.mark.skipif(os.name != "posix", reason="it sends POSIX signals")


def checkpoints_and_run(task):
    messages = []
    finished = task(messages.append)
    return [m.data for m in messages if isinstance(m, Checkpoint)], finished.rounds()


@pytest.fixture
def eager(monkeypatch):
    monkeypatch.setattr("banditlab.harness.workers.progress._WORK_PER_SAVE", 0)


@pytest.mark.parametrize(
    ("agent", "env", "delay", "batch", "top"),
    [
        ("ponder-thompson,units=16,max_steps=3", "parity", 0, 1, 1),
        ("lin-ts", "wheel,drift_at=70,drift_over=50", 9, 7, 1),
        ("lin-ts", "catalogue,arms=5", 9, 7, 3),
        ("greedy", "CartPole-v1", 60, 1, 1),
    ],
)
def test_a_run_carries_on_from_any_checkpoint(eager, agent, env, delay, batch, top):
    task = partial(
        Task, parse_spec(env), parse_spec(agent), 3, Schedule(160, delay, batch, top), False, 0
    )
    checkpoints, unbroken = checkpoints_and_run(task())
    assert len(checkpoints) == 4
    for index, checkpoint in enumerate(checkpoints):
        later, resumed = checkpoints_and_run(task(checkpoint))
        assert len(later) == 3 - index
        pd.testing.assert_frame_equal(resumed, unbroken)
    pd.testing.assert_frame_equal(checkpoints_and_run(task(checkpoints[1][:-5]))[1], unbroken)


def test_a_resumed_run_keeps_the_whole_log(eager):
    settings = parse_spec("wheel"), parse_spec("lin-ts"), 3, Schedule(160, 0, 1), False, 0
    task = partial(Task, *settings, log_floor=0.1)
    checkpoints, _ = checkpoints_and_run(task())
    assert len(checkpoints_and_run(task(checkpoints[1]))[0]) == 2
    pd.testing.assert_frame_equal(task(checkpoints[1])(print).log, task()(print).log)


def test_an_environment_that_does_not_repeat_starts_again(eager):
    def unseeded():
        env = gymnasium.make("banditlab/Wheel-v0")
        return gymnasium.wrappers.TransformReward(env, lambda _: np.random.default_rng().random())

    task = partial(
        Task, parse_spec(unseeded), parse_spec("lin-ts"), 0, Schedule(160, 0, 1), False, 0
    )
    checkpoints, _ = checkpoints_and_run(task())
    assert len(checkpoints_and_run(task(checkpoints[2]))[0]) == len(checkpoints)


# Each attempt is a fork, to spare twenty start-ups. They are killed after random amounts of work.
KILLER = """
import json, os, random, signal, sys
from pathlib import Path
from banditlab.agents.base import Agent
from banditlab.harness.workers import progress
from banditlab.harness.specs.experiment import make_experiment
from banditlab.harness.preparation import prepare
from banditlab.harness.runner import Execution

progress._WORK_PER_SAVE = 0
out, experiment = Path(sys.argv[1]), make_experiment(**json.loads(sys.argv[2]))
record, execution = prepare(experiment, False), Execution(1, progress=False, checkpoint_seconds=0)
luck, finished, learn = random.Random(0), {}, Agent.update

def update(*round):
    if next(countdown, None) == 0:
        signal.setitimer(signal.ITIMER_PROF, fuse)
    learn(*round)

Agent.update = update
for _ in range(20):
    countdown, fuse = reversed(range(luck.randint(1, 250))), luck.uniform(1e-4, 5e-3)
    if not (child := os.fork()):
        signal.signal(signal.SIGPROF, lambda *_: os.kill(os.getpid(), signal.SIGKILL))
        execution.execute(experiment, record, out)
        os._exit(0)
    assert os.waitpid(child, 0)[1] == signal.SIGKILL
    for path in out.rglob("*.parquet"):
        finished.setdefault(path, path.stat().st_mtime_ns)
Agent.update = learn
execution.execute(experiment, record, out)
assert finished and all(path.stat().st_mtime_ns == when for path, when in finished.items())
"""


@posix
def test_twenty_kills_lose_and_repeat_nothing(tmp_path):
    settings = {
        "agents": ["uniform", "lin-ts"],
        "env": "wheel",
        "steps": 750,
        "seeds": 3,
    }
    assert warm.Popen([sys.executable, "-c", KILLER, tmp_path, json.dumps(settings)]).wait() == 0
    resumed = banditlab.load_results(tmp_path).to_frame()
    pd.testing.assert_frame_equal(resumed, run(**settings).to_frame())
    assert not [*tmp_path.rglob("*.checkpoint"), *tmp_path.rglob("*.partial")]


def long_command(folder, flags):
    flags += " --agent uniform --env wheel --steps 2000000 --checkpoint-seconds 0.2 --out o"
    return warm.Popen(
        [sys.executable, "-m", "banditlab", "run", *flags.split()],
        cwd=folder,
        stderr=subprocess.PIPE,
        text=True,
    )


def wait_for(command, folder, pattern, count=1):
    while len(list(folder.rglob(pattern))) < count:
        assert command.poll() is None
        time.sleep(0.1)


def has_ended(process):
    try:
        return process.status() == "zombie"
    except psutil.NoSuchProcess:
        return True


def stop(command, signal_number, jobs):
    """Return what it said, once none of its workers is left."""
    workers = psutil.Process(command.pid).children(recursive=True)
    os.kill(command.pid, signal_number)
    command.wait(60)
    assert len(workers) == jobs
    eventually(lambda: all(map(has_ended, workers)))
    said = command.stderr.read()
    assert "Traceback" not in said
    return said


@posix
@pytest.mark.parametrize(
    ("signal_number", "jobs"), [(signal.SIGINT, 2), (signal.SIGKILL, 1)], ids=str
)
def test_a_stopped_command_leaves_no_worker_and_a_checkpoint(tmp_path, signal_number, jobs):
    command = long_command(tmp_path, f"--jobs {jobs}")
    wait_for(command, tmp_path, "*.checkpoint", count=jobs)
    said = stop(command, signal_number, jobs)
    if signal_number == signal.SIGINT:
        assert command.returncode == 130 and "Repeat the same command to resume" in said


@posix
def test_a_killed_fork_fails_one_run_and_its_successor_goes_with_its_owner(tmp_path):
    with long_command(tmp_path, "--jobs 1") as command:
        try:
            wait_for(command, tmp_path, "seed-0.checkpoint")
            psutil.Process(command.pid).children()[0].kill()
            wait_for(command, tmp_path, "seed-1.checkpoint")
            stop(command, signal.SIGKILL, 1)  # this worker is a new process, and no fork
        finally:
            command.kill()
    (error,) = tmp_path.rglob("*.error.txt")
    assert error.name == "seed-0.error.txt" and "died (Killed" in error.read_text()


FRAGILE = """
import os, pathlib, time

class Fragile:
    def __init__(self, observation_space, action_space, seed, how):
        self.how = how if not pathlib.Path("mended").exists() else None
        if self.how == "at once":
            raise KeyError("no start")

    def act(self, context):
        if self.how == "raises":
            raise KeyError("boom")
        if self.how == "dies":
            if hasattr(os, "fork") and not os.fork():
                time.sleep(600)  # a child that outlives it
            os._exit(3)
        return 0

    def update(self, *round):
        pass
"""


def test_failures_stay_local_and_are_retried(tmp_path, command, warm_workers):
    (tmp_path / "f.py").write_text(FRAGILE)
    agents = [
        f"--agent=f.py:Fragile,how={how},label={how}" for how in ("dies", "raises", "at once")
    ]
    flags = "--agent uniform --steps 50 --seeds 1 --jobs 1 --out o"
    arguments = "run", *agents, *flags.split()
    printed = command(*arguments, status=1, workers=True)
    assert printed.out.count("0 of 1") == 3 and "died (exit status 3)" in printed.err
    results = banditlab.load_results(tmp_path / "o")
    assert results.summary()["missing"].tolist() == [1, 1, 1, 0]
    assert 'KeyError("boom")' in results.missing()["traceback"][1]
    labels = [x.get_text().replace("\n", " ") for x in results.plot().get_legend().texts]
    assert "dies (1 of 1 runs missing)" in labels
    (tmp_path / "mended").touch()
    assert "Keeping 1 finished" in command(*arguments).err
    assert banditlab.load_results(tmp_path / "o").missing().empty


def test_a_plugin_that_never_finished_a_run_can_be_mended(tmp_path):
    plugin, out = tmp_path / "f.py", tmp_path / "o"
    plugin.write_text(FRAGILE)
    run("uniform", out=out)
    with pytest.raises(RuntimeError, match="boom"):
        run(f"{plugin}:Fragile,how=raises", out=out)
    assert pd.read_csv(out / "summary.csv")["missing"].tolist() == [0, 2]
    plugin.write_text(FRAGILE.replace('raise KeyError("boom")', "pass"))
    run(f"{plugin}:Fragile,how=raises", out=out)
    assert banditlab.load_results(out).summary()["seeds"].tolist() == [2, 2]


def test_from_python_a_failure_warns_unless_all_fail():
    def broken(observation_space, action_space):
        raise KeyError("boom")

    with pytest.warns(UserWarning, match="2 run.s. failed"):
        assert run([broken, "uniform"]).missing()["seed"].tolist() == [0, 1]
    with pytest.raises(RuntimeError, match="boom"):
        run(broken)


@pytest.mark.parametrize("writes_allowed", [0, 1, 2, 3])
@pytest.mark.folder_plots
def test_a_full_disk_leaves_earlier_files_whole(tmp_path, monkeypatch, writes_allowed):
    before, writes = run(out=tmp_path).to_frame(), iter(range(writes_allowed))

    def fill_up(descriptor):
        if next(writes, None) is None:
            os.ftruncate(descriptor, 10)
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="to resume"):
        patch.setattr(os, "fsync", fill_up)
        run(out=tmp_path, seeds=3)
    pd.testing.assert_frame_equal(banditlab.load_results(tmp_path).to_frame()[:200], before)
    assert pd.read_csv(tmp_path / "summary.csv")["seeds"].item() in (2, 3)
    assert (tmp_path / "regret.png").read_bytes().endswith(b"IEND\xaeB`\x82")
    assert not list(tmp_path.rglob("*.partial"))
