import gc
import os
import sqlite3
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from uuid import uuid4

import matplotlib
import pytest
import sqlalchemy as sa
import warm
from threadpoolctl import threadpool_limits

# torch and banditlab are imported late, since the process that hands out tests needs neither.
matplotlib.use("Agg")
os.environ["OMP_NUM_THREADS"] = "1"  # for the processes that tests start


def pytest_collection_finish():
    """Or the garbage collector would keep walking through torch, pandas and the tests."""
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture(autouse=True, scope="session")
def one_thread():
    """The tests run in parallel already."""
    import scipy.linalg  # noqa: F401  (loads the BLAS that Numba calls)
    import torch

    torch.set_num_threads(1)
    with threadpool_limits(1):
        yield


@sa.event.listens_for(sa.Pool, "checkout")
def skip_waiting_for_the_disk(connection, *_):
    """Only a power cut could tell. Servers in their own processes still wait."""
    if isinstance(connection, sqlite3.Connection):
        connection.execute("PRAGMA synchronous=OFF")


@pytest.fixture(autouse=True)
def private_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("BANDITLAB_CACHE", str(tmp_path_factory.getbasetemp() / uuid4().hex))


@pytest.fixture(autouse=True)
def no_folder_plots(request, monkeypatch):
    """Drawing a run folder's plots takes longer than most tests' runs."""
    if not request.node.get_closest_marker("folder_plots"):
        idle = SimpleNamespace(save_plots=lambda runs, folder: None)
        monkeypatch.setattr("banditlab.harness.results.folder.load_plotting", lambda: idle)


@pytest.fixture
def little_training(monkeypatch):
    """For tests that do not ask how well a network learns."""
    module = "banditlab.agents.models.training"
    monkeypatch.setattr(f"{module}.TrainerConfig.rate", lambda *_: 0.1)
    monkeypatch.setattr(f"{module}._MOST_UPDATES", 20)


@pytest.fixture
def warm_workers(monkeypatch):
    module = SimpleNamespace(**vars(subprocess) | {"Popen": warm.Popen})
    monkeypatch.setattr("banditlab.harness.workers.processes.subprocess", module)


@pytest.fixture(scope="session")
def data_folder():
    folder = os.environ.get("BANDITLAB_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("BANDITLAB_DATA does not name a folder of real data")
    return Path(folder)


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    from banditlab.cli import main
    from banditlab.harness import runner

    monkeypatch.chdir(tmp_path)

    def run_here(jobs, listen, *_):
        runner.run_here(jobs, listen)

    def command(*arguments, status=0, workers=False):
        """A worker takes seconds to start, so runs are played here unless `workers`."""
        with monkeypatch.context() as patch, pytest.raises(SystemExit) as stop:
            patch.setattr(sys, "argv", ["banditlab", *arguments])
            if not workers:
                patch.setattr(runner, "run_in_workers", run_here)
            main()
        assert stop.value.code in (status if isinstance(status, tuple) else [status])
        return capsys.readouterr()

    return command
