"""Damaged runs, stalls, limits, and unusual machines."""

import errno
import io
import itertools
import shutil
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch.utils.tensorboard import SummaryWriter

import banditlab
from banditlab.agents.kernels.compiling import kernel
from banditlab.cli import main
from banditlab.harness.workers import processes

ROOT = Path(__file__).parents[2]
run = partial(banditlab.run, steps=100, seeds=2, jobs=1, progress=False)
DAMAGE = {
    "cut": lambda table: table.slice(0, 10),
    "column lost": lambda table: table.drop_columns("regret"),
    "changed": lambda table: table.set_column(3, "regret", pa.array(np.zeros(len(table)))),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_run_is_left_out_and_played_again(damage, tmp_path):
    whole = run("uniform", "wheel", out=tmp_path).to_frame()
    path = next(tmp_path.rglob("seed-1.parquet"))
    pq.write_table(DAMAGE[damage](pq.read_table(path)), path)
    with pytest.warns(UserWarning, match="seed-1.parquet is damaged"):
        results = banditlab.load_results(tmp_path)
    assert results.missing()[["seed", "error"]].to_numpy().tolist() == [[1, "its file is damaged"]]
    with pytest.warns(UserWarning, match="damaged"):
        pd.testing.assert_frame_equal(run("uniform", "wheel", out=tmp_path).to_frame(), whole)


@pytest.mark.filterwarnings("ignore:.*is damaged")
def test_no_flipped_bit_changes_a_result(tmp_path):
    whole = run("uniform", "wheel", out=tmp_path).totals()["regret"].tolist()
    path = next(tmp_path.rglob("seed-1.parquet"))
    content = path.read_bytes()
    for at in range(0, len(content), 61):
        path.write_bytes(content[:at] + bytes([content[at] ^ 4]) + content[at + 1 :])
        assert banditlab.load_results(tmp_path).totals()["regret"].tolist() in (whole, whole[:1])


def test_a_cut_run_of_version_1_is_found_too(tmp_path):
    folder = shutil.copytree(ROOT / "tests/formats/v1/finished", tmp_path / "f")
    path = next(folder.rglob("seed-1.parquet"))
    pq.write_table(pq.read_table(path).slice(0, 10), path)
    with pytest.warns(UserWarning, match="damaged"):
        assert len(banditlab.load_results(folder).missing()) == 1


@pytest.mark.parametrize(
    "settings",
    [
        {"seeds": 10**9},
        {"seeds": itertools.count()},
        {"seeds": [10**22]},
        {"first_seed": 10**22},
        {"agents": {"target": "lin-ts", "grid": {key: list(range(40)) for key in "abcde"}}},
        {"agents": ["lin-ts", "uniform"], "seeds": 60_000},
    ],
    ids=str,
)
def test_an_experiment_past_a_limit_is_refused(settings):
    with pytest.raises(ValueError, match=r"100,000 runs|a seed may be"):
        run(**settings)


class Hangs:
    def __init__(self, observation_space, action_space, seconds):
        self.seconds = seconds

    def act(self, context):
        time.sleep(self.seconds)
        return 0

    def update(self, context, action, reward):
        pass


def test_a_stalled_run_is_named_and_a_time_limit_fails_it_alone(monkeypatch, capsys, warm_workers):
    monkeypatch.setattr("banditlab.harness.workers.progress._STALL_SECONDS", 1)
    agents = {"uniform": "uniform", "stuck": {"target": Hangs, "seconds": 600}}
    with pytest.warns(UserWarning, match="'stuck' on 'wheel': it was stopped at the time limit"):
        results = run(agents, "wheel", seeds=1, time_limit=2)
    assert results.summary()["seeds"].tolist() == [1, 0]
    assert "No progress for 1 s: 'stuck' on 'wheel', seed 0" in capsys.readouterr().err


def test_writing_to_a_dead_worker_fails_only_its_job(monkeypatch):
    def as_on_windows(pipe, data):
        raise OSError(errno.EINVAL, "Invalid argument")

    monkeypatch.setattr(processes, "_BOOT", "raise SystemExit(7)")
    monkeypatch.setattr(processes, "_write", as_on_windows)
    assert "exit status 7" in processes.Worker().call(print, print).message


def test_a_callback_records_the_totals_in_tensorboard(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with SummaryWriter("board") as board:

        def record(now):
            name = f"regret/{now['env']}/{now['agent']}/seed {now['seed']}"
            board.add_scalar(name, now["regret"], now["step"])

        results = banditlab.run("lin-ucb", steps=300, seeds=1, callback=record)
    events = EventAccumulator("board").Reload().Scalars("regret/mushroom/lin-ucb/seed 0")
    assert (events[0].step, events[-1].step) == (1, 300)
    assert events[-1].value == pytest.approx(results.totals()["regret"][0])


def test_text_observations_do_not_depend_on_the_process():
    code = "from gymnasium.spaces import Text; print(Text(3).character_list)"
    assert f"{gymnasium.spaces.Text(3).character_list}\n" == subprocess.check_output(
        [sys.executable, "-c", code], text=True
    )


def test_list_fits_a_screen_and_a_narrow_code_page(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(printed := io.BytesIO(), "cp1252"))
    monkeypatch.setattr(sys, "argv", ["banditlab", "list"])
    with pytest.raises(SystemExit, match="0"):
        main()
    sys.stdout.flush()
    lines = printed.getvalue().splitlines()
    assert len(lines) <= 24 and max(map(len, lines)) < 80 and b"?-greedy" in printed.getvalue()


def test_a_kernel_runs_where_it_cannot_be_cached():
    assert kernel(eval("lambda x: x + 1"))(1) == 2  # it has no file, so no folder for a cache


@pytest.mark.skipif(sys.version_info < (3, 14), reason="annotations are lazy from Python 3.14")
def test_annotations_need_not_be_importable():
    exec(
        "def build(observations: Absent, actions: Absent): return Hangs(0, 0, 0)", code := globals()
    )
    assert len(run(code["build"], "wheel").totals()) == 2


@pytest.mark.skipif(not shutil.which("make"), reason="it needs make")
def test_make_names_the_python_that_it_needs_and_leaves_nothing(tmp_path):
    for name in ("Makefile", "pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, tmp_path)
    (tmp_path / "old.py").write_text("import sys; sys.version_info = (3, 10); exec(sys.argv[2])")
    command = ["make", "demo", f"PYTHON={sys.executable} old.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert "needs Python 3.11" in done.stderr and not (tmp_path / ".venv").exists()


def test_examples_are_copied_and_nothing_is_overwritten(command, tmp_path):
    command("examples")
    (tmp_path / "runs/suite.toml").write_text("mine")
    assert "left as it is" in command("examples").out
    assert (tmp_path / "runs/suite.toml").read_text() == "mine"
    assert (tmp_path / "agents/running_mean.py").exists()
