"""Results as text, for the terminal and the report."""

import math

import pandas as pd

from banditlab.display.numbers import interval, number
from banditlab.display.statistics import FEW_SEEDS

UNIFORM, FINAL = "% of uniform", "Final rate"
LEGEND = f"{UNIFORM}: regret beside random play's. {FINAL}: regret a round, in the last tenth."


def summary_cells(rows: pd.DataFrame, totals: pd.DataFrame, brief: bool = False) -> list[list[str]]:
    """The headings, then a line for each agent, from one environment's rows of the summary."""
    metric = "regret" if rows["regret_mean"].notna().any() or not rows["seeds"].any() else "reward"
    optional = {} if brief else {"regret_scaled": UNIFORM, "final_rate": FINAL}
    optional |= {"mean_ponder_steps": "Steps"}
    shown = [name for name in optional if name in rows and rows[name].notna().any()]
    worst = "Worst (seed)" if metric == "regret" else "Worst seed"
    are_few = 1 < rows["seeds"].max() <= FEW_SEEDS  # their interval would say little
    headings = [
        "Agent",
        "Seeds",
        f"Mean {metric}",
        "Each seed" if are_few else "95% interval",
        worst,
    ]
    lines = [[*headings, *(optional[name] for name in shown), "s/run"]]
    for row in rows.to_dict("records"):
        seeds, planned = row["seeds"], row["seeds"] + row["missing"]
        own = totals[metric][(totals["env"] == row["env"]) & (totals["agent"] == row["agent"])]
        spread = interval(row[f"{metric}_low"], row[f"{metric}_high"])
        lines.append(
            [
                row["agent"],
                f"{seeds} of {planned}" if row["missing"] else str(seeds),
                number(row[f"{metric}_mean"]),
                "; ".join(map(number, own)) if are_few else spread,
                _worst(row["regret_worst"], row["worst_seed"]) if seeds else "-",
                *(number(row[name]) for name in shown),
                f"{row['seconds']:.1f}" if seeds else "-",
            ]
        )
    return lines


def summary_text(rows: pd.DataFrame, totals: pd.DataFrame) -> str:
    headings, *lines = summary_cells(rows, totals, brief=True)
    return pd.DataFrame(lines, columns=headings).to_string(index=False)


def _worst(regret: float, seed: int) -> str:
    return str(seed) if math.isnan(regret) else f"{number(regret)} ({seed})"
