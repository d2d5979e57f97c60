"""Halting against fixed depths, in the bandits `chain` and `marbles`."""

import tomllib

import pandas as pd
from recording import JOBS, OUT, ROOT, main, publish

import banditlab


def played(name: str) -> banditlab.Results:
    settings = tomllib.loads((ROOT / f"runs/{name}.toml").read_text())
    return banditlab.run(**settings, jobs=JOBS, out=OUT / name)


def compared(results: banditlab.Results) -> pd.DataFrame:
    totals = results.totals().eval("score = 100 * regret / uniform_regret")
    runs = totals.groupby("agent", sort=False)
    table = runs["score"].agg(["mean", "max"]).assign(steps=runs["mean_ponder_steps"].mean())
    table.columns = ["Regret", "Worst seed", "Mean steps"]
    return table.map("{:.1f}".format).rename_axis(None)


def chain() -> None:
    table = compared(played("halting"))
    publish("pondering.py chain", table.rename(lambda x: x.replace(",max_steps=", " depth of ")))


def marbles() -> None:
    publish("pondering.py marbles", compared(played("adaptive")))


if __name__ == "__main__":
    main(chain, marbles)
