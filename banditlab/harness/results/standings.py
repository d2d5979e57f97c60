"""Who won: in each environment, and across them."""

import math
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from banditlab.display.numbers import number
from banditlab.display.statistics import holm, mean_and_interval, paired_p_value
from banditlab.harness.results.run_set import REGRETS, RunSet


def losses(runs: RunSet, env: str, metric: str | None = None) -> pd.DataFrame:
    """Seeds × the agents that finished a run, best first: the totals, or minus the reward's.

    Seeds differ in luck, so it has only those that all the agents played, if there are any.
    """
    metric = runs.metric(metric, env)
    table = _sign(metric) * runs.totals(env, metric)
    table = table.dropna() if len(table.dropna()) else table
    return table[table.mean().sort_values(kind="stable").index]


def contests(runs: RunSet, env: str, metric: str | None = None) -> list[tuple[dict, list[str]]]:
    """For each budget, or for none: the best agent that kept it, and then those that paired tests
    with Holm's correction cannot beat. An agent with no budget enters every contest."""
    table, budgets, found = losses(runs, env, metric), runs.budgets(env), list[Any]()
    for budget in {str(sorted(x.items())): x for x in budgets.values()}.values() or [{}]:
        own = [x for x in table.columns if budgets.get(x, budget) == budget]
        if not (kept := [x for x in own if runs.keeps(env, x, budget)]):
            found.append((budget, []))
            continue
        best, *others = kept
        p_values = holm(np.array([paired_p_value(_differences(table, x, best)) for x in others]))
        found.append(
            (budget, [best, *(x for x, p in zip(others, p_values, strict=True) if p >= 0.05)])
        )
    return found


def paired_tests(runs: RunSet, against: str | None, asked: str | None) -> pd.DataFrame:
    rows = []
    for env in filter(runs.on, runs.envs):
        metric = runs.metric(asked, env)
        table = runs.totals(env, metric)[losses(runs, env, metric).columns]
        pairs = combinations(table, 2) if against is None else ((x, against) for x in table)
        for a, b in pairs:
            if a != b and b in table and len(gaps := _differences(table, a, b)):
                rows.append((env, a, b, metric, len(gaps), gaps.mean(), paired_p_value(gaps)))
    found = pd.DataFrame(rows, columns=["env", "a", "b", "metric", "seeds", "difference", "p"])
    return found.assign(p_holm=holm(found["p"].to_numpy(float)))


def _sign(metric: str) -> int:
    return -1 if metric == "reward" else 1


def _differences(table: pd.DataFrame, a: Any, b: Any) -> np.ndarray:
    return (table[a] - table[b]).dropna().to_numpy()


def verdict(runs: RunSet, env: str) -> str:
    if not runs.on(env):
        return "No run has finished."
    table, sentences = losses(runs, env), []
    what = "the least regret" if runs.metric(None, env) == "regret" else "the most reward"
    for budget, leaders in contests(runs, env):
        limits = ", ".join(f"{name} {number(limit)}" for name, limit in budget.items())
        within = f" within the budget of {limits}" * bool(budget)
        if not leaders:
            sentences.append(f"No agent stayed{within}.")
        elif leaders[1:]:
            level = f"{len(table)} seed(s) cannot tell it from {'; '.join(leaders[1:])}"
            sentences.append(f"{leaders[0]} has {what}{within}, but {level}.")
        elif budget:
            sentences.append(f"{leaders[0]} has {what}{within}.")
        elif table.shape[1] == 1:
            sentences.append(f"Only {leaders[0]} has finished runs.")
        else:
            ahead = f"is clearly ahead of the rest on {len(table)} seeds"
            sentences.append(f"{leaders[0]} has {what}, and {ahead}.")
    return " ".join(sentences)


def cells(
    runs: RunSet,
    spread: str = "interval",
    normalised: bool = False,
    rank: bool = False,
    asked: str | None = None,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Agents × environments: each mean with its spread; 2 for the best, 1 if level with it."""
    text = pd.DataFrame("-", runs.agents, runs.envs)
    marks, names = pd.DataFrame(0, text.index, text.columns), {}
    for env in filter(runs.on, runs.envs):
        metric = runs.metric(asked, env)
        table, names[env] = losses(runs, env, metric), env + f" ({metric})" * (metric != "regret")
        totals = {x: _sign(metric) * table[x].dropna() for x in table.columns}
        for agent, own in totals.items() if normalised and metric in REGRETS else ():
            seeds = (x for x in runs.seeds_of(env, agent) if x.key.seed in own.index)
            totals[agent] = (
                100 * own / (np.mean([x.digest.uniform_regret for x in seeds]) or np.nan)
            )
        least = 0 if metric == "regret" and not runs.budgets(env) else -np.inf
        for agent, cell in _column(totals, spread, least).items():
            notes = _seeds_note(runs, env, agent, len(totals[agent])) + runs.spending_notes(
                env, agent
            )
            text.loc[agent, env] = cell + f" [{'; '.join(notes)}]" * bool(notes)
        for _, leaders in contests(runs, env, metric) if table.notna().all(axis=None) else ():
            marks.loc[leaders[1:], env] = marks.loc[leaders[1:], env].clip(1)
            marks.loc[leaders[:1], env] = 2
    text = text.rename(columns=names).rename_axis("agent")
    if rank:
        places = ranks(runs, asked)["mean_rank"].reindex(text.index).map(number)
        text, marks = pd.concat([text, places.rename("mean rank")], axis=1), marks.assign(_rank=0)
    return text, marks


def _seeds_note(runs: RunSet, env: str, agent: str, used: int) -> list[str]:
    if used < (finished := len(runs.seeds_of(env, agent))):
        return [f"the {used} common seeds of {finished}"]
    return (
        [f"{used} of {planned} seeds"] if used < (planned := runs.planned_seeds[env, agent]) else []
    )


def _column(totals: dict[str, pd.Series], spread: str, least: float) -> dict[str, str]:
    """Every number has the decimals that the smallest mean needs, or a typical error."""
    found = {
        agent: list(map(float, mean_and_interval(x.to_numpy()))) for agent, x in totals.items()
    }
    errors = pd.Series({agent: x.sem() for agent, x in totals.items()})
    sizes = pd.Series([abs(mean) for mean, *_ in found.values()])
    smallest = sizes[sizes > 1e-4 * sizes.max()].min() / 10
    if spread == "se" and (errors > 1e-9 * sizes.max()).any():
        smallest = errors[errors > 1e-9 * sizes.max()].median()
    decimals = max(0, 1 - math.floor(math.log10(smallest))) if smallest > 0 else 0
    shown, column = f"{{:,.{decimals}f}}".format, {}
    for agent, (mean, low, high) in found.items():
        spreads = {"interval": f" ({shown(max(low, least))} to {shown(high)})"}
        spreads["se"] = f" ± {shown(errors[agent])}"
        column[agent] = "-" if math.isnan(mean) else shown(mean)
        column[agent] += "" if math.isnan(low) else spreads.get(spread, "")
    return column


def ranks(runs: RunSet, metric: str | None) -> pd.DataFrame:
    """The chances are Agarwal et al.'s probability of improvement (2021), but paired by seed."""
    tables = []
    for env in filter(runs.on, runs.envs):  # an agent that overspent comes last
        table, budgets = losses(runs, env, metric), runs.budgets(env)
        limits = {
            x: [budgets[x]] if x in budgets else list(budgets.values()) for x in table.columns
        }
        over = [
            x for x, own in limits.items() if own and not any(runs.keeps(env, x, y) for y in own)
        ]
        tables.append(table + (1 + 2 * np.nanmax(table.abs())) * table.columns.isin(over))
    places = pd.DataFrame([table.mean().rank() for table in tables])
    found = pd.DataFrame({"environments": places.count(), "mean_rank": places.mean()})
    found = found.sort_values("mean_rank", kind="stable").rename_axis("agent")
    for other in found.index:
        wins = [np.sign(x.rsub(x[other], axis=0)).mean() / 2 + 0.5 for x in tables if other in x]
        found[f"beats {other}"] = pd.DataFrame(wins).mean().drop(other)
    return found
