"""The harness's own cost, its speed-up on two workers, and a folder of 1,000 runs. For Linux."""

import argparse
import json
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import gymnasium

import banditlab
from banditlab.harness.results.folder import ROUNDS, RunFolder
from banditlab.harness.specs.keys import planned_runs


class Idle:
    def __init__(self, *spaces: object) -> None:
        pass

    def act(self, context: object) -> int:
        return 0

    def update(self, context: object, action: int, reward: float) -> None:
        pass


def overhead(rounds: int = 200_000) -> None:
    start = time.process_time()
    banditlab.run(Idle, steps=rounds, seeds=1, jobs=1, progress=False)
    whole = time.process_time() - start
    env, start = gymnasium.make("banditlab/Mushroom-v0").unwrapped, time.process_time()
    env.reset(seed=0)
    for _ in range(rounds):
        env.step(0)
    bare = time.process_time() - start
    print(f"a round: {whole / rounds * 1e6:.1f} µs, of which Mushroom {bare / rounds * 1e6:.1f} µs")


def workers() -> None:
    seconds = []
    for jobs in (1, 2):
        start = time.perf_counter()
        banditlab.run(seeds=8, jobs=jobs, progress=False)
        seconds.append(time.perf_counter() - start)
    print("8 runs: {:.1f} s on one worker, {:.1f} s on two;".format(*seconds), end=" ")
    print(f"ratio {seconds[0] / seconds[1]:.2f}")


def large_folder() -> None:
    """Ten real runs, each copied for a hundred seeds."""
    with tempfile.TemporaryDirectory() as out:
        record = banditlab.run(
            {f"agent {i}": "uniform" for i in range(10)}, seeds=1, out=out
        ).record
        record["requests"][0]["seeds"] = list(range(100))
        Path(out, "experiment.json").write_text(json.dumps(record))
        folder = RunFolder(Path(out))
        for key in planned_runs(record):
            if key.seed:
                shutil.copy(folder.file(key._replace(seed=0), ROUNDS), folder.file(key, ROUNDS))
        subprocess.run([sys.executable, "-m", "banditlab", "report", out], check=True)
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds, megabytes = usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024
    print(f"a report on 1,000 runs of 50,000 rounds: {megabytes:.0f} MB, {seconds:.0f} s of CPU")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (overhead, workers, large_folder)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    banditlab.run("bbb-thompson", steps=10, seeds=1, progress=False)  # imports and compiles
    parts[parser.parse_args().part]()
