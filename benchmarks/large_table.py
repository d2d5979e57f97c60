"""Time and peak memory to load a million rows by 50 columns. For Linux."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from recording import publish

ROWS = 1_000_000
LOAD = """
import sys, time, banditlab
start = time.perf_counter()
env = banditlab.TableEnv(sys.argv[1], label="y")
peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM")).split()[1]
seconds = time.perf_counter() - start
print(f"{seconds:.0f} s, {int(peak) // 1024} MB", end="")
"""


def table(categories: int) -> pa.Table:
    rng, levels = np.random.default_rng(0), pa.array([f"level {i}" for i in range(30)])
    columns = {f"x{i}": rng.normal(size=ROWS) for i in range(49 - categories)}
    columns |= {f"c{i}": levels.take(rng.integers(30, size=ROWS)) for i in range(categories)}
    return pa.table(columns | {"y": rng.integers(5, size=ROWS)})


if __name__ == "__main__":
    cells = {}
    with tempfile.TemporaryDirectory() as folder:
        for label, name, categories, write in [
            ("Numbers in CSV", "numbers.csv", 0, pyarrow.csv.write_csv),
            ("Half categories", "mixed.csv", 25, pyarrow.csv.write_csv),
            ("Those in Parquet", "mixed.parquet", 25, pyarrow.parquet.write_table),
        ]:
            write(table(categories), path := Path(folder, name))
            cells[label] = subprocess.check_output([sys.executable, "-c", LOAD, path], text=True)
            path.unlink()
    publish("large_table.py", pd.DataFrame(cells, ["A million rows of 50 columns"]))
