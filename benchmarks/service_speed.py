"""`banditlab serve` under load: its `rate` beside a bare endpoint and the last release, and its
`growth` as the store fills and is learned again.

It needs Linux and wrk, which loads the server from another process. With no name, it runs both.
"""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import sqlalchemy as sa
import uvicorn
from fastapi import FastAPI
from recording import ROOT, main, publish
from trials import checkout

import banditlab
from banditlab.store import tables

SECONDS, TURNS, CLIENTS = 2, 9, 8
RELEASE = "5433f56"
ARMS = ["coupon", "email", "call"]
REQUESTS = """
wrk.method, wrk.headers["Content-Type"] = "POST", "application/json"
local count = 0
request = function()
  count = count + 1
  local body = '{"context": {"age": %d, "spend": %f, "city": "c%d", "visit": "v%d-%d"}}'
  body = body:format(count % 60, math.random(), count % 7, os.time(), count)
  return wrk.format(nil, "/decide", nil, body)
end
"""


def bare(path: str, port: int) -> None:
    """The same framework and database layer, committing one row as durably."""
    engine, app = sa.create_engine(f"sqlite:///{path}"), FastAPI()
    rows = sa.Table("rows", sa.MetaData(), sa.Column("body", sa.Text))
    with engine.begin() as connection:
        connection.exec_driver_sql("PRAGMA journal_mode=WAL")
        rows.create(connection)
    turn, insert = threading.Lock(), rows.insert()

    @app.post("/decide")
    def decide(body: dict) -> dict:
        with turn, engine.begin() as connection:
            connection.execute(insert, {"body": json.dumps(body)})
        return {"id": "0", "arm": "coupon", "propensity": 0.5}

    app.get("/health")(lambda: {})
    uvicorn.run(app, port=port, log_level="warning")


def python(*words: object, code: Path) -> psutil.Popen:
    command, env = [sys.executable, *map(str, words)], os.environ | {"PYTHONPATH": str(code)}
    return psutil.Popen(command, stdout=subprocess.DEVNULL, cwd=code, env=env)


@contextmanager
def server(*words: object, code: Path = ROOT):
    """Yield its address, its process, and the seconds that it took to start."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        url = f"http://127.0.0.1:{(port := free.getsockname()[1])}"
    began = time.perf_counter()
    process = python(*words, port, code=code)
    try:
        while not get(url, "/health") and process.poll() is None:
            time.sleep(0.05)
        yield url, process, time.perf_counter() - began
    finally:
        process.terminate()
        process.wait()


def serving(store: Path, window: float, code: Path = ROOT):
    return server("-m", "banditlab", "serve", store, "--reward-window", window, "--port", code=code)


def get(url: str, path: str, body: bytes | None = None) -> bytes:
    try:
        return (
            urllib.request.build_opener(urllib.request.ProxyHandler({}))
            .open(url + path, body)
            .read()
        )
    except OSError:
        return b""


def load(url: str, clients: int) -> tuple[float, float]:
    """Requests a second, and the 99th percentile of their latency in milliseconds."""
    with tempfile.NamedTemporaryFile("w") as script:
        print(REQUESTS, file=script, flush=True)
        flags = f"-t1 -c{clients} -d{SECONDS}s --latency -s {script.name} {url}"
        said = subprocess.run(
            ["wrk", *flags.split()], capture_output=True, text=True, check=True
        ).stdout
    assert "Non-2xx" not in said
    latency, unit = re.search(r"99%\s+([\d.]+)(\w+)", said).groups()
    rate = float(re.search(r"Requests/sec:\s+([\d.]+)", said)[1])
    return rate, float(latency) * {"us": 1e-3, "ms": 1, "s": 1e3}[unit]


def fill(store: Path, first: int, last: int) -> None:
    """Rewarded decisions are written directly, to save time, and then learned as any others are."""
    banditlab.Service(store, ARMS).close()
    rng, engine = np.random.default_rng(first), sa.create_engine(f"sqlite:///{store}")

    def row(number: int) -> dict:
        arm, age, when = rng.integers(3), number % 60, time.time() - 3600
        context = {
            "age": age,
            "spend": rng.random(),
            "city": f"c{number % 7}",
            "visit": f"v{number}",
        }
        made = {"id": f"{rng.integers(2**63):x}", "arm": ARMS[arm], "propensity": 1 / 3}
        paid = {"reward": float(rng.random() < 0.1 + 0.2 * (age // 20 == arm)), "rewarded_at": when}
        details = {"context": json.dumps(context), "available": json.dumps(ARMS), "choices": 3}
        return made | paid | details | {"made_at": when, "closes_at": when}

    for start in range(first, last, 10_000):
        with engine.begin() as connection:
            connection.execute(
                tables.decisions.insert(), list(map(row, range(start, start + 10_000)))
            )
    with banditlab.Service(store) as service:
        service.flush()


def rate() -> None:
    """With a window of an hour the learner is idle. With a short one it learns every decision."""
    folder, rows = Path((scratch := tempfile.TemporaryDirectory()).name), {}
    old, store = checkout(RELEASE), folder / "rate.db"
    python(__file__, "fill", store, code=old).wait()
    starting = {"bare": server(__file__, "bare", folder / "bare.db")}
    for learner, window in {"idle learner": 3600, "learning": 0.1}.items():
        for release, code in {"0.3.0": old, "today": ROOT}.items():
            copy = shutil.copy(store, folder / f"{len(starting)}.db")
            starting[f"{release}, {learner}"] = serving(copy, window, code)
    with scratch, ExitStack() as stack:
        urls = {name: stack.enter_context(x)[0] for name, x in starting.items()}
        for clients in (1, CLIENTS):
            found = {name: [] for name in urls}
            for turn in range(TURNS):  # a learner may still be busy in the next server's turn
                for name in list(urls)[:: (-1) ** turn]:
                    found[name].append(load(urls[name], clients))
                    time.sleep(0.3)
            cells = {x: "{:.0f} ({:.1f})".format(*np.median(y, axis=0)) for x, y in found.items()}
            rows[f"{clients} at a time"] = cells
    print((table := pd.DataFrame(rows).T).to_string())
    columns = {
        "bare": "Bare endpoint",
        "today, idle learner": "Idle learner",
        "today, learning": "Learning",
    }
    publish("service_speed.py rate", table[list(columns)].rename(columns=columns))


def growth() -> None:
    """One field has a new value in every request."""
    with tempfile.TemporaryDirectory() as folder:
        store, stored, rows = Path(folder, "growth.db"), 0, {}
        for size in (100_000, 1_000_000):
            fill(store, stored, stored := size)
            with serving(store, 3600) as (url, process, seconds):
                requests, idle = np.median([load(url, 1) for _ in range(3)], axis=0)
                own = {"Restart": f"{seconds:.1f} s", "A decision": f"{1e3 / requests:.1f} ms"}
                rows[f"{size:,}"] = own | relearning(url, process, idle)
    publish("service_speed.py growth", pd.DataFrame(rows).T.rename_axis("Stored decisions"))


def relearning(url: str, process: psutil.Process, idle: float) -> dict[str, str]:
    began, latencies = time.perf_counter(), []
    get(url, "/agent", b'{"agent": "auto"}')
    while b"banditlab_relearning 1" in get(url, "/metrics"):
        latencies.append(load(url, 1)[1])
    peak = int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1])
    found = {
        "Relearning": f"{time.perf_counter() - began:.0f} s",
        "Memory": f"{peak / 1024:.0f} MB",
    }
    print(f"p99 {np.median(latencies):.1f} ms, at worst {max(latencies):.1f}; idle {idle:.1f}")
    made = json.loads(get(url, "/decide", b'{"context": {}}'))
    began, _ = time.perf_counter(), get(url, "/erase", json.dumps({"ids": [made["id"]]}).encode())
    return found | {"An erasure": f"{time.perf_counter() - began:.1f} s"}


if __name__ == "__main__":
    if sys.argv[1:2] == ["bare"]:
        bare(sys.argv[2], int(sys.argv[3]))
    elif sys.argv[1:2] == ["fill"]:
        fill(Path(sys.argv[2]), 0, 20_000)
    else:
        main(rate, growth)
