"""Who won: in each environment, and across them."""

import numpy as np
import pandas as pd

from banditlab.display.numbers import interval, number
from banditlab.display.statistics import mean_and_interval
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
    """The best agent, and then those that the paired seeds cannot tell from it."""
    table = losses(runs, env)
    gaps = {agent: (table[agent] - table.iloc[:, 0]).dropna().to_numpy() for agent in table}
    return [
        str(agent)
        for agent, gap in gaps.items()
        if len(gap) < 2 or not mean_and_interval(gap)[1] > 0
    ]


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


def cells(runs: RunSet, summary: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Agents × environments: each mean with its interval; 2 for the best, 1 if level with it."""
    text = pd.DataFrame("-", list(dict.fromkeys(summary["agent"])), runs.envs)
    marks = pd.DataFrame(0, text.index, text.columns)
    for row in summary[summary["seeds"] > 0].to_dict("records"):
        metric = runs.metric(None, row["env"])
        mean, low, high = (row[f"{metric}_{part}"] for part in ("mean", "low", "high"))
        spread = "" if np.isnan(low) else f" ({interval(low, high)})"
        text.loc[row["agent"], row["env"]] = number(mean) + spread
    for env in filter(runs.on, runs.envs):
        best, *level = leaders(runs, env)
        marks.loc[best, env], marks.loc[level, env] = 2, 1
    names = {env: f"{env} (reward)" for env in runs.envs if not runs.knows_regret(env)}
    return text.rename(columns=names).rename_axis("agent"), marks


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
