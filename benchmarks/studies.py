"""The papers' experiments, at the manual's sizes. Together they take about eight core-hours."""

import pandas as pd
from recording import JOBS, OUT, main, publish

from banditlab import studies

CURRICULUM = {"elements": 32, "hidden": 64, "updates": 24_000, "curriculum": 0.7, "beta": 0.005}
CURRICULUM |= {"learning_rate": 0.004, "weight_decay": 0.01, "extrapolation_elements": 0}


def tables(name: str, folder: str = "", preset: str = "default", **settings) -> dict:
    chosen = studies.settings_for(name, preset, settings)
    return studies.reproduce(name, chosen, OUT / "studies" / (folder or name), JOBS).tables


def by_method(found: pd.DataFrame, across: str, digits: int = 2) -> pd.DataFrame:
    """Each cell has the accuracy, the worst seed's, and the mean steps."""
    form = f"{{accuracy:.{digits}f}} ({{worst_seed:.{digits}f}}), {{steps:.1f}}"
    cells = found.set_index(["method", across]).apply(lambda x: form.format(**x), axis=1)
    return cells.unstack(sort=False).fillna("").rename_axis(None)


def mnist() -> None:
    found = tables("mnist", seeds=3)
    table = found["errors"].merge(found["pruning"], how="left").set_index("method")
    table = table[["test error %", "worst seed", "75% removed", "95% removed"]].rename_axis(None)
    publish("studies.py mnist", table.map("{:.2f}".format, na_action="ignore").fillna(""))


def mushroom() -> None:
    table = tables("mushroom", preset="paper", seeds=3)["regret"].set_index("agent")
    table = table[["realised regret", "worst seed"]].rename_axis(None)
    publish("studies.py mushroom", table.map("{:,.0f}".format))


def parity() -> None:
    found = tables("parity", seeds=3, sweep=[])["summary"]
    names = {"interpolation": "16 elements", "extrapolation": "7 to 12, trained on up to 6"}
    longer = tables("parity", "parity-32", seeds=3, sweep=[], **CURRICULUM)["summary"]
    found = pd.concat([found.replace(names), longer.assign(experiment="32 elements")])
    publish("studies.py parity", by_method(found, "experiment"))


def sequence() -> None:
    found = tables("sequence", seeds=5)
    publish("studies.py sequence", by_method(found["summary"], "lengths").iloc[:, 1:])
    by_limit = found["compute"].pivot_table("accuracy", "method", "limit", sort=False)
    table = by_limit[[24, 48, 72, 96, 192]].map("{:.2f}".format).rename_axis("Limit on the steps")
    publish("studies.py sequence, by limit", table)


def vectors() -> None:
    found = tables("sequence", "vectors", seeds=5, vectors=True, depths=[], limits=[192])
    publish("studies.py vectors", by_method(found["summary"], "lengths").iloc[:, 1:])


def babi() -> None:
    table = tables("babi", updates=80_000)["summary"].set_index("method").rename_axis(None)
    publish("studies.py babi", table[["solved", "error %", "steps"]].map("{:.3g}".format))


def pai() -> None:
    publish("studies.py pai", by_method(tables("pai", seeds=3)["summary"], "query", 3))


if __name__ == "__main__":
    main(sequence, vectors, parity, pai, mnist, babi, mushroom)
