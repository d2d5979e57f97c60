"""Playing agents on tables and built-in problems. Finished trials are kept in runs/out/benchmarks.

An agent is a SPEC, a name in `PEERS`, a name in `ablations.PATCHES`, or `SPEC@REVISION` for the
code at that git revision. A problem is a table's path, that path and " in order", or an
environment's SPEC.
"""

import json
import multiprocessing
import os
import pkgutil
import re
import subprocess
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import nullcontext
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from recording import JOBS, OUT, ROOT
from tqdm import tqdm

PEERS = {
    "LightGBM": "trees:LightGBM",
    "extra trees": "trees:ExtraTrees",
    "Vowpal Wabbit": "peers:best_wabbit",
}
IN_ORDER = " in order"
_KEY = ["problem", "seed", "agent", "rounds"]


def measure(agents: list[str], problems: list, seeds: range, rounds: int) -> pd.DataFrame:
    """A row for each trial: its `regret`, that of `uniform` play, their `score`, its `seconds`,
    the `changes` that the agent adopted, and the `losses` below -100 that it suffered."""
    os.environ["OMP_NUM_THREADS"] = "1"
    OUT.mkdir(parents=True, exist_ok=True)
    (kept := OUT / "trials.jsonl").touch()
    done = {tuple(x[:4]): x for x in map(json.loads, kept.read_text().splitlines())}
    wanted = list(product(map(str, problems), seeds, agents, [rounds]))  # so agents take turns
    pools = {x: _pool(x) for x in {agent.partition("@")[2] for agent in agents}}

    def finish(key: tuple) -> None:
        problem, seed, agent, _ = key
        spec, _, revision = agent.partition("@")
        done[key] = [*key, *pools[revision].submit(_play, spec, problem, seed, rounds).result()]
        with kept.open("a") as file:
            file.write(json.dumps(done[key]) + "\n")

    left = [key for key in wanted if key not in done]
    with ThreadPoolExecutor(JOBS) as threads:
        list(tqdm(threads.map(finish, left), total=len(left), mininterval=30))
    for pool in pools.values():
        pool.shutdown()
    found = pd.DataFrame(
        [done[key] for key in wanted],
        columns=[*_KEY, "regret", "uniform", "seconds", "changes", "losses"],
    )
    names = found["problem"].map(_name)
    return found.assign(problem=names, score=100 * found["regret"] / found["uniform"])


def means(trials: pd.DataFrame, column: str = "score") -> pd.DataFrame:
    """Problems × agents."""
    return trials.pivot_table(column, "problem", "agent", sort=False)


def mean_and_worst(trials: pd.DataFrame) -> pd.DataFrame:
    """Agents × problems."""
    cells = trials.groupby(["agent", "problem"], sort=False)["score"].agg(["mean", "max"])
    return cells.apply(lambda x: "{:.1f} ({:.1f})".format(*x), axis=1).unstack(sort=False)


def labelled(table: pd.DataFrame, **labels: str) -> pd.DataFrame:
    """For the manual. A name of ours, as a row or a column, is set as code."""

    def label(name: str) -> str:
        return labels.get(name, f"`{name}`" if re.fullmatch(r"[a-z][\w-]*", name) else name)

    return table.rename(index=label, columns=label).rename_axis(None)


def geometric_mean(ratios: pd.DataFrame) -> pd.Series:
    return np.exp(np.log(ratios).mean())


def checkout(revision: str) -> Path:
    folder = OUT.absolute() / revision if revision else ROOT
    if not folder.exists():
        files = subprocess.run(
            ["git", "archive", revision], cwd=ROOT, capture_output=True, check=True
        )
        folder.mkdir(parents=True)
        subprocess.run(["tar", "x"], input=files.stdout, cwd=folder, check=True)
    return folder


def _pool(revision: str) -> ProcessPoolExecutor:
    spawning = multiprocessing.get_context("spawn")
    return ProcessPoolExecutor(JOBS, spawning, _use, (str(checkout(revision)),))


def _use(folder: str) -> None:
    assert "banditlab" not in sys.modules  # so a script that uses this module imports it late
    sys.path.insert(0, folder)


def _is_table(problem: str) -> bool:
    return problem.removesuffix(IN_ORDER).endswith((".csv", ".csv.gz"))


def _name(problem: str) -> str:
    if not _is_table(problem):
        return problem
    return Path(problem).name.partition(".")[0] + IN_ORDER * problem.endswith(IN_ORDER)


_warm: set[str] = set()


def _play(agent: str, problem: str, seed: int, rounds: int) -> tuple:
    from ablations import PATCHES

    import banditlab

    spec, patch = PATCHES[agent]() if agent in PATCHES else (agent, nullcontext())
    with patch, warnings.catch_warnings(action="ignore"):
        if spec not in _warm and ":" not in spec:  # loading is not timed
            _warm.add(spec)
            x = np.random.default_rng(0).normal(size=(200, 2))
            _play_rows(spec, x, np.eye(2)[1 * (x[:, 0] > 0)], 0)
        if _is_table(problem):
            return _play_rows(spec, *as_bandit(problem, seed, rounds), seed)
        settings = {"steps": rounds, "seeds": [seed], "jobs": 1, "progress": False}
        results = banditlab.run(spec, problem, **settings)
        rounds, totals = results.to_frame(), results.totals()
        counts = np.sum(rounds.get("change_noticed", 0)), (rounds["reward"] < -100).sum()
        return *totals.loc[0, ["regret", "uniform_regret", "seconds"]], *map(int, counts)


def as_bandit(path: str, seed: int, rounds: int) -> tuple[np.ndarray, np.ndarray]:
    """No row comes twice. Categories are one-hot, numbers are raw, and the right class pays 1."""
    frame, rng = pd.read_csv(path.removesuffix(IN_ORDER)), np.random.default_rng(seed)
    classes = pd.factorize(frame.pop("label"), sort=True)[0]
    rows = np.arange(len(frame)) if path.endswith(IN_ORDER) else rng.permutation(len(frame))
    rows, arms = rows[:rounds], classes.max() + 1
    rewards = np.eye(arms)[classes[rows]][:, rng.permutation(arms)]
    return pd.get_dummies(frame).to_numpy(float)[rows], rewards


def _play_rows(spec: str, contexts: np.ndarray, rewards: np.ndarray, seed: int) -> tuple:
    from gymnasium.spaces import Box, Discrete

    from banditlab import make_agent
    from banditlab.plugins.spec import parse_spec

    spaces = Box(-np.inf, np.inf, contexts.shape[1:]), Discrete(rewards.shape[1])
    if spec in PEERS:
        agent = pkgutil.resolve_name(PEERS[spec])(*spaces, seed)
    else:
        parsed = parse_spec(spec)
        agent = make_agent(parsed.target, *spaces, seed=seed, **parsed.options)
    earned, began = 0.0, time.process_time()
    for context, paid in zip(contexts, rewards, strict=True):
        agent.update(context, action := agent.act(context), paid[action])
        earned += paid[action]
    return (
        len(rewards) - earned,
        len(rewards) - rewards.mean(axis=1).sum(),
        time.process_time() - began,
        len(getattr(agent, "changes", list)()),
        0,
    )
