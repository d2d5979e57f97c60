"""Wall time and peak memory of the command, as the rounds grow. For Linux."""

import os
import subprocess
import sys
import tempfile
import time


def measure(*flags: str) -> None:
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "banditlab", "run", "--out", out, *flags]
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{' '.join(command)} failed")
    seconds, megabytes = time.perf_counter() - start, usage.ru_maxrss / 1024
    print(f"banditlab run {' '.join(flags)}: {seconds:.1f} s, {megabytes:.0f} MB", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache:
        os.environ["NUMBA_CACHE_DIR"] = cache
        measure()  # compiles
        measure()
        for agent in ("bbb-thompson", "auto"):
            measure("--agent", agent, "--steps", "100", "--seeds", "1")  # may compile more
            for steps in (50_000, 500_000):
                measure("--agent", agent, "--steps", str(steps), "--seeds", "1")
