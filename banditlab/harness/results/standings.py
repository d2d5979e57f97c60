"""Who won: in each environment, and across them."""

import math
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from banditlab.display.numbers import interval, number
from banditlab.display.statistics import holm, mean_and_interval, paired_p_value
from banditlab.harness.results.run_set import RunSet


def losses(runs: RunSet, env: str) -> pd.DataFrame:
    """Seeds × the agents that finished a run, best first: regret, or else minus the reward."""
    metric = runs.metric(None, env)
    sign = 1 if metric == "regret" else -1
    totals: dict[str, dict[int, float]] = {agent: {} for agent in runs.ranking(env)}
    for run in runs.on(env):
        totals[run.key.agent][run.key.seed] = sign * run.digest.curves[metric].iloc[-1]
    return pd.DataFrame(totals)


def leaders(runs: RunSet, env: str) -> list[str]:
    """The best agent, and then those that paired tests with Holm's correction cannot beat."""
    best, *others = map(str, table := losses(runs, env))
    p_values = np.array([paired_p_value(_differences(table, x, best)) for x in others])
    return [best, *(x for x, p in zip(others, holm(p_values), strict=True) if p >= 0.05)]


def paired_tests(runs: RunSet, against: str | None) -> pd.DataFrame:
    rows = []
    for env in filter(runs.on, runs.envs):
        table, metric = losses(runs, env), runs.metric(None, env)
        table = table if metric == "regret" else -table
        pairs = combinations(table, 2) if against is None else ((x, against) for x in table)
        for a, b in pairs:
            if a != b and b in table and len(gaps := _differences(table, a, b)):
                rows.append((env, a, b, metric, len(gaps), gaps.mean(), paired_p_value(gaps)))
    found = pd.DataFrame(rows, columns=["env", "a", "b", "metric", "seeds", "difference", "p"])
    return found.assign(p_holm=holm(found["p"].to_numpy(float)))


def _differences(table: pd.DataFrame, a: Any, b: Any) -> np.ndarray:
    return (table[a] - table[b]).dropna().to_numpy()


def verdict(runs: RunSet, env: str) -> str:
    if not runs.on(env):
        return "No run has finished."
    (best, *level), table = leaders(runs, env), losses(runs, env)
    if table.shape[1] == 1:
        return f"Only {best} has finished runs."
    what = "the least regret" if runs.knows_regret(env) else "the most reward"
    if level:
        return (
            f"{best} has {what}, but {len(table)} seed(s) cannot tell it from {'; '.join(level)}."
        )
    return f"{best} has {what}, and is clearly ahead of the rest on {len(table)} seeds."


def cells(
    runs: RunSet, spread: str = "interval", normalised: bool = False, rank: bool = False
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Agents × environments: each mean with its spread; 2 for the best, 1 if level with it."""
    text = pd.DataFrame("-", runs.agents, runs.envs)
    marks = pd.DataFrame(0, text.index, text.columns)
    for env in filter(runs.on, runs.envs):
        is_regret, table = runs.knows_regret(env), losses(runs, env)
        for agent, own in table.items():
            totals = own.dropna().to_numpy() * (1 if is_regret else -1)
            if normalised and is_regret:
                uniform = [run.digest.uniform_regret for run in runs.seeds_of(env, str(agent))]
                totals = 100 * totals / (np.mean(uniform) or np.nan)
            planned = runs.planned_seeds[env, str(agent)]
            missing = f" [{len(totals)} of {planned} seeds]" * (len(totals) < planned)
            text.loc[agent, env] = _cell(totals, spread, 0 if is_regret else -np.inf) + missing
        best, *level = leaders(runs, env)
        marks.loc[best, env], marks.loc[level, env] = 2, 1
    names = {env: f"{env} (reward)" for env in runs.envs if not runs.knows_regret(env)}
    text = text.rename(columns=names).rename_axis("agent")
    if rank:
        places = ranks(runs)["mean_rank"].reindex(text.index).map(number)
        text, marks = pd.concat([text, places.rename("mean rank")], axis=1), marks.assign(_rank=0)
    return text, marks


def _cell(totals: np.ndarray, spread: str, least: float) -> str:
    mean, low, high = map(float, mean_and_interval(totals))
    if len(totals) < 2 or spread == "none" or np.isnan(mean):
        return number(mean)
    if spread == "interval":
        return f"{number(mean)} ({interval(max(low, least), high)})"
    error = totals.std(ddof=1) / np.sqrt(len(totals))
    decimals = max(0, 1 - math.floor(math.log10(error))) if error > 1e-9 * abs(mean) else 0
    return f"{mean:,.{decimals}f} ± {error:,.{decimals}f}"


def ranks(runs: RunSet) -> pd.DataFrame:
    """The chances are Agarwal et al.'s probability of improvement (2021), but paired by seed."""
    tables = [losses(runs, env) for env in runs.envs if runs.on(env)]
    places = pd.DataFrame([table.mean().rank() for table in tables])
    found = pd.DataFrame({"environments": places.count(), "mean_rank": places.mean()})
    found = found.sort_values("mean_rank", kind="stable").rename_axis("agent")
    for other in found.index:
        wins = [np.sign(x.rsub(x[other], axis=0)).mean() / 2 + 0.5 for x in tables if other in x]
        found[f"beats {other}"] = pd.DataFrame(wins).mean().drop(other)
    return found
