"""Time and peak memory to load a million rows by 50 columns. For Linux."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

ROWS = 1_000_000
LOAD = """
import sys, time, banditlab
start = time.perf_counter()
env = banditlab.TableEnv(sys.argv[1], label="y")
peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM")).split()[1]
seconds = time.perf_counter() - start
print(f"{len(env.feature_names)} features, {seconds:.0f} s, {int(peak) // 1024} MB")
"""


def table(categories: int) -> pa.Table:
    rng, levels = np.random.default_rng(0), pa.array([f"level {i}" for i in range(30)])
    columns = {f"x{i}": rng.normal(size=ROWS) for i in range(49 - categories)}
    columns |= {f"c{i}": levels.take(rng.integers(30, size=ROWS)) for i in range(categories)}
    return pa.table(columns | {"y": rng.integers(5, size=ROWS)})


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for name, categories, write in [
            ("numbers.csv", 0, pyarrow.csv.write_csv),
            ("mixed.csv", 25, pyarrow.csv.write_csv),
            ("mixed.parquet", 25, pyarrow.parquet.write_table),
        ]:
            write(table(categories), path := Path(folder, name))
            print(f"{name} ({path.stat().st_size / 2**20:.0f} MB): ", end="", flush=True)
            subprocess.run([sys.executable, "-c", LOAD, path], check=True)
            path.unlink()
