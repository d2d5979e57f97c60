"""Wall time and peak memory of the command, as the rounds grow. For Linux."""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial

import pandas as pd
from recording import publish


def measure(*flags: str) -> str:
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "banditlab", "run", "--out", out, *flags]
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{' '.join(command)} failed")
    seconds, megabytes = time.perf_counter() - start, usage.ru_maxrss / 1024
    return f"{seconds:.0f} s, {megabytes:.0f} MB"


if __name__ == "__main__":
    rows = {}
    for agent in ("bbb-thompson", "auto"):
        timed = partial(measure, "--agent", agent, "--seeds", "1", "--steps")
        timed("100")  # may compile
        rows[f"`{agent}`"] = {f"{x:,} rounds": timed(str(x)) for x in (50_000, 500_000)}
    publish("growth.py", pd.DataFrame(rows).T)
