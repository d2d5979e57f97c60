"""Time and memory of `evaluate` and `decide` on a CSV log of 20 columns, as its rows grow."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from recording import publish

COLUMNS = ["--action", "offer", "--reward", "bought", "--propensity", "chance", "--unit", "user"]


def write_log(path: Path, rows: int) -> None:
    """15 numbers, 5 categories, 5 arms, users of about 5 rows, and a policy's actions."""
    rng = np.random.default_rng(100)
    log = pd.DataFrame(rng.normal(size=(rows, 15)).round(6)).add_prefix("x")
    for index in range(5):
        log[f"kind{index}"] = rng.choice([f"level {level}" for level in range(8)], rows)
    arms, best = rng.integers(5, size=rows), log.iloc[:, :5].to_numpy().argmax(axis=1)
    bought = (rng.random(rows) < 0.05 + 0.05 * (arms == best)) * 1
    log.assign(
        user=rng.integers(rows // 5, size=rows), ours=best, offer=arms, chance=0.2, bought=bought
    ).to_csv(path, index=False)


def measured(*arguments: object) -> str:
    start, command = time.perf_counter(), [sys.executable, "-m", "banditlab", *map(str, arguments)]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    _, status, usage = os.wait4(subprocess.Popen(command, **quiet).pid, 0)
    assert status == 0, command
    return f"{time.perf_counter() - start:.0f} s, {usage.ru_maxrss / 1000:,.0f} MB"


if __name__ == "__main__":
    found = {}
    with tempfile.TemporaryDirectory() as folder:
        for rows in (250_000, 1_000_000):
            log, agent, out = (Path(folder, f"{rows}{end}") for end in (".csv", ".agent", "-d.csv"))
            write_log(log, rows)
            found[f"{rows:,} rows"] = [
                measured(
                    "evaluate", log, *COLUMNS, "--column", "ours", "--drop", "ours", "--by", "kind0"
                ),
                measured("fit", log, *COLUMNS, "--drop", "ours", "--out", agent),
                measured("decide", agent, log, "--out", out),
            ]
    publish("large_log.py", pd.DataFrame(found, ["`evaluate`", "`fit`", "`decide`"]).T)
