"""Running a benchmark's cases so that it can resume, and writing its tables into the manual."""

import json
import multiprocessing
import os
import re
import sys
import warnings
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import pandas as pd
from threadpoolctl import threadpool_limits
from tqdm import tqdm

ROOT = Path(__file__).parent.parent
OUT, JOBS = Path("runs/out/benchmarks"), int(os.environ.get("JOBS", 2))


def main(*parts: Callable[[], None]) -> None:
    """Run those that the command names, or all."""
    named = {part.__name__: part for part in parts}
    if unknown := set(sys.argv[1:]) - set(named):
        sys.exit(f"there is no part {min(unknown)}; choose from {', '.join(named)}")
    os.environ["PYTHONWARNINGS"] = "ignore"
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        for name in sys.argv[1:] or named:
            named[name]()


def resumed(function: Callable[..., Any], cases: Iterable[tuple]) -> list[Any]:
    """The function's result for each tuple of arguments. Finished ones are kept in `OUT`."""
    os.environ["OMP_NUM_THREADS"] = "1"
    OUT.mkdir(parents=True, exist_ok=True)
    (kept := OUT / f"{Path(function.__code__.co_filename).stem}.{function.__name__}.jsonl").touch()
    done = dict(map(json.loads, kept.read_text().splitlines()))
    wanted = {repr(case): case for case in cases}
    with ProcessPoolExecutor(JOBS, multiprocessing.get_context("spawn")) as pool:
        left = {key: pool.submit(function, *x) for key, x in wanted.items() if key not in done}
        for key, future in tqdm(left.items(), mininterval=30):
            done[key] = future.result()
            with kept.open("a") as file:
                file.write(json.dumps([key, done[key]]) + "\n")
    return [done[key] for key in wanted]


def markdown(table: pd.DataFrame) -> str:
    header = [table.index.name or "", *table.columns]
    rows = [header, *([name, *row] for name, row in table.iterrows())]
    lines = ["| " + " | ".join(map(str, row)) + " |" for row in rows]
    return "\n".join([lines[0], "|---|" + "---:|" * table.shape[1], *lines[1:]])


def publish(name: str, table: pd.DataFrame) -> None:
    """Print the table, and put it under each `<!-- name -->` in the manual."""
    print("", name, text := markdown(table), sep="\n", flush=True)
    place = re.compile(rf"(?m)^(<!-- {re.escape(name)} -->\n)\n?((\|.*\n)+\n?)?")
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        new, count = place.subn(lambda found: f"{found[1]}\n{text}\n\n", page.read_text())
        if count:
            page.write_text(new.rstrip() + "\n")
