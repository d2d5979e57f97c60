"""Results as text, for the terminal and the report."""

from typing import Any

import pandas as pd

from banditlab.display.numbers import interval, number
from banditlab.display.statistics import FEW_SEEDS

UNIFORM, FINAL = "% of uniform", "Final rate"
LEGEND = f"{UNIFORM}: regret beside random play's. {FINAL}: regret a round, in the last tenth."


def summary_cells(results: Any, env: str, brief: bool = False) -> list[list[str]]:
    """The headings, then a line for each agent."""
    runs, summary, totals = results._runs, results.summary(), results.totals()
    rows, metric = summary[summary["env"] == env], runs.metric(None, env)
    optional = {"regret_mean": "Mean regret"} if metric == "reward" else {}
    optional |= {} if brief else {"regret_scaled": UNIFORM, "final_rate": FINAL}
    optional |= {"mean_ponder_steps": "Steps"}
    shown = [name for name in optional if name in rows and rows[name].notna().any()]
    are_few = 1 < rows["seeds"].max() <= FEW_SEEDS  # their interval would say little
    headings = ["Agent", "Seeds", f"Mean {metric}", "Each seed" if are_few else "95% interval"]
    headings += [
        "Worst (seed)" if metric == "regret" else "Worst seed",
        *map(optional.__getitem__, shown),
    ]
    lines = [[*headings, *(f"{name} a round" for name in runs.outcomes(env)), "s/run"]]
    for row in rows.to_dict("records"):
        seeds, planned = row["seeds"], row["seeds"] + row["missing"]
        own = totals[metric][(totals["env"] == env) & (totals["agent"] == row["agent"])]
        spread = interval(row[f"{metric}_low"], row[f"{metric}_high"])
        lines.append(
            [
                row["agent"],
                f"{seeds} of {planned}" if row["missing"] else str(seeds),
                number(row[f"{metric}_mean"]),
                "; ".join(map(number, own)) if are_few else spread,
                _worst(row["regret_worst"], row["worst_seed"], metric) if seeds else "-",
                *(number(row[name]) for name in shown),
                *(runs.spent(env, row["agent"], name) for name in runs.outcomes(env)),
                f"{row['seconds']:.1f}" if seeds else "-",
            ]
        )
    return lines


def summary_title(results: Any, env: str) -> str:
    runs, title = results._runs, f"{env}, {results.record['steps']:,} rounds"
    if not runs.knows_regret(env):
        if runs.budgets(env) and results.record["top"] > 1:
            return f"{title} (regret is unknown for rankings under a budget)"
        lacking = "expected_rewards" + " or no expected_outcomes" * bool(runs.budgets(env))
        return f"{title} (regret is unknown: it reports no {lacking})"
    if runs.metric(None, env) == "reward":
        return f"{title} (compare rewards: each agent's regret is against another best policy)"
    return title


def summary_text(results: Any, env: str) -> str:
    headings, *lines = summary_cells(results, env, brief=True)
    table = pd.DataFrame(lines, columns=headings).to_string(index=False)
    return f"{summary_title(results, env)}\n{table}"


def _worst(regret: float, seed: int, metric: str) -> str:
    return str(seed) if metric == "reward" else f"{number(regret)} ({seed})"
