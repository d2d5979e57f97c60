"""What a command loads, and in how many processes."""

import gc
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import banditlab
from banditlab.harness import preparation
from banditlab.harness.specs.experiment import make_experiment
from banditlab.harness.workers import forks

EXAMPLE = Path(__file__).parents[2] / "agents" / "running_mean.py"


def imports_of_run(folder, *flags):
    """How many processes import each module."""
    command = [sys.executable, "-m", "banditlab", "run", "--steps=50", "--seeds=2", "--out=o"]
    profiling = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    said = subprocess.run(
        [*command, *flags], cwd=folder, env=profiling, capture_output=True, text=True, check=True
    ).stderr
    return Counter(line.rpartition("|")[2].strip() for line in said.splitlines())


@pytest.mark.skipif(sys.platform != "linux", reason="workers are forked only on Linux")
def test_built_ins_load_once_and_give_the_same_results(tmp_path):
    (tmp_path / "t.csv").write_text("x,y\n" + "".join(f"{i % 7},{i % 3}\n" for i in range(60)))
    envs = ["clicks", f"table,path={tmp_path / 't.csv'},label=y"]
    imports = imports_of_run(tmp_path, "--jobs=2", "--save-agents", *(f"--env={e}" for e in envs))
    assert imports["numba"] == imports["matplotlib"] == 1
    assert not imports.keys() & {"seaborn", "matplotlib.pyplot", "torch"}
    here = banditlab.run(env=envs, steps=50, seeds=2, jobs=1, progress=False)
    pd.testing.assert_frame_equal(
        banditlab.load_results(tmp_path / "o").to_frame(), here.to_frame()
    )


@pytest.mark.skipif(sys.platform != "linux", reason="workers are forked only on Linux")
@pytest.mark.parametrize(
    ("agent", "env", "count"),
    [
        ("uniform", "wheel", 1),
        (f"{EXAMPLE}:RunningMean", "wheel", 0),
        ("uniform", "CartPole-v1", 0),
    ],
    ids=["built in", "agent", "env"],
)
def test_other_peoples_code_gets_no_fork(monkeypatch, agent, env, count):
    monkeypatch.delitem(sys.modules, "torch")
    monkeypatch.setattr(forks, "_Fork", lambda: None)
    with forks.forked_workers(make_experiment(agents=agent, env=env), jobs=1) as workers:
        assert len(workers) == count


def test_a_process_that_has_torch_is_not_forked(command, monkeypatch):
    assert "torch" in sys.modules
    monkeypatch.delattr(os, "fork", raising=False)
    command("run", "--agent=uniform", "--steps=10", "--seeds=1", workers=True)


def test_kernels_are_first_tried_on_one_thread(monkeypatch):
    pools = []
    monkeypatch.setattr(preparation, "compile_kernels", lambda *_: pools.extend(threadpool_info()))
    with threadpool_limits(2):
        banditlab.run("lin-ucb", "wheel", steps=1, seeds=1, progress=False)
    assert {pool["num_threads"] for pool in pools} == {1}


def test_a_fresh_worker_collects_garbage():
    owner = os.getpid()

    class Reporting:
        def __init__(self, *spaces):
            pass

        def act(self, context):
            return int(gc.isenabled() and os.getpid() != owner)

        def update(self, *round):
            pass

    results = banditlab.run(Reporting, steps=1, seeds=1, time_limit=99, progress=False)
    assert results.to_frame()["action"].tolist() == [1]
