"""A real scheduler and two workers on loopback. They cannot see the experiment's folder."""

import sys
import time
from functools import partial

import distributed
import pandas as pd
import psutil
import pytest
import warm

import banditlab
from banditlab.archive import unpack
from banditlab.harness.specs.experiment import Schedule
from banditlab.harness.workers.cluster import run_on_cluster
from banditlab.harness.workers.progress import Checkpoint
from banditlab.harness.workers.task import Task
from banditlab.plugins.spec import parse_spec

PLUGIN = """
from neighbour import FAVOURITE

class Mine:
    def __init__(self, observation_space, action_space): pass
    def act(self, context): return FAVOURITE
    def update(self, *round): pass
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    elsewhere = tmp_path_factory.mktemp("cluster")
    local = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": None}
    # Without an address for it, the scheduler would serve HTTP on every interface.
    http = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(
        n_workers=0, protocol="tcp", scheduler_kwargs=http, **local
    ) as started:
        flags = "--host 127.0.0.1 --no-nanny --nthreads 1 --no-dashboard"
        flags += " --dashboard-address 127.0.0.1:0"
        command = [sys.executable, "-m", "distributed.cli.dask_worker", started.scheduler_address]
        workers = [warm.Popen([*command, *flags.split()], cwd=elsewhere) for _ in range(2)]
        try:
            with distributed.Client(started, set_as_default=False) as client:
                client.wait_for_workers(2, timeout=120)
                yield client, workers
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()


def test_dask_equals_one_process_and_outlives_a_run_that_dies(cluster, tmp_path, command):
    client, workers = cluster
    (tmp_path / "mine.py").write_text(PLUGIN)
    (tmp_path / "neighbour.py").write_text("FAVOURITE = 1")
    (tmp_path / "t.csv").write_text("x,y\n" + "1,a\n2,b\n" * 1000)
    agents, envs = (
        ["lin-ts", "mine.py:Mine"],
        ["table,path=t.csv,label=y"],
    )
    run = partial(banditlab.run, agents, envs, steps=100, seeds=1, progress=False)
    on_dask = run(scheduler=client, out="o", save_agents=True)
    pd.testing.assert_frame_equal(on_dask.to_frame(), run(jobs=1).to_frame())
    assert on_dask.agent(agents[0], env=envs[0]).choose({"x": 2}) == "b"

    (tmp_path / "dies.py").write_text(
        "import os\n" + PLUGIN.replace("FAVOURITE\n    def u", "os._exit(3)\n    def u")
    )
    flags = "--agent dies.py:Mine --agent uniform --steps 200 --seeds 1 --checkpoint-seconds 0"
    printed = command("run", "--scheduler", client.scheduler.address, *flags.split(), status=1)
    assert "0 of 1" in printed.out and "exit status 3" in printed.err
    assert all(x.poll() is None and not psutil.Process(x.pid).children() for x in workers)


def test_a_lost_run_resumes_and_an_empty_cluster_is_named(cluster, monkeypatch):
    """It comes last, since it kills the workers."""
    client, workers = cluster

    class Stalling(Task):
        """Unless it has resumed, it saves twice and then waits to be killed."""

        def __call__(self, send):
            from banditlab.harness.workers import progress

            progress._WORK_PER_SAVE, sent = 0, []

            def send_and_stall(message):
                send(message)
                if isinstance(message, Checkpoint):
                    sent.append(message)
                    if len(sent) == 2 and not self.checkpoint:
                        time.sleep(120)

            return super().__call__(send_and_stall)

    run = parse_spec("wheel"), parse_spec("lin-ts"), 0, Schedule(160, 0, 1)
    task, saved, messages = Stalling(*run, checkpoint_seconds=0), [], []

    def listen(key, message):
        messages[:] = [message]
        if isinstance(message, Checkpoint):
            content = unpack("run checkpoint", message.data, "it", 99).content
            saved.append(len(content["rounds"]["step"]))
            if len(saved) == 2:
                busy = next(worker for worker in workers if psutil.Process(worker.pid).children())
                busy.kill(), busy.wait()

    run_on_cluster([task], listen, client, None)
    assert saved == [1, 51, 101, 151] and any(worker.poll() for worker in workers)
    unbroken = Task(*run)(lambda _: None)
    pd.testing.assert_frame_equal(messages[-1].rounds(), unbroken.rounds())

    def stop(message):
        raise TimeoutError(message)

    monkeypatch.setattr("banditlab.harness.workers.cluster.say", stop)
    for worker in workers:
        worker.kill()
    with pytest.raises(TimeoutError, match="no workers, and 1 run"):
        run_on_cluster([task], listen, client, None)
