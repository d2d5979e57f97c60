"""A run folder as one self-contained HTML page."""

import shlex
from itertools import groupby
from typing import Any

from banditlab.display.numbers import interval, number
from banditlab.display.page import image, render_page
from banditlab.harness.results import standings
from banditlab.harness.results.formatting import summary_cells
from banditlab.harness.results.plots.registry import PLOTS
from banditlab.harness.results.results import Results


def render_report(results: Results) -> str:
    return render_page(
        "harness/results/report.html",
        title="banditlab report",
        record=results.record,
        sections=[_section(results, env) for env in results._runs.envs],
        overview=standings.cells(results._runs) if len(results._runs.envs) > 1 else None,
        missing=results.missing().to_dict("records"),
        commands=reproducing_commands(results.record),
    )


def reproducing_commands(record: dict[str, Any]) -> list[str] | None:
    """None if the experiment holds Python objects, which a command cannot name."""
    specs = {
        kind: {entry["label"]: entry["spec"] for entry in record[kind]}
        for kind in ("agents", "envs")
    }
    if None in [*specs["agents"].values(), *specs["envs"].values()]:
        return None
    commands = []
    for request in record["requests"]:
        words = ["banditlab", "run", "--steps", record["steps"]]
        for kind, flag in (("envs", "--env"), ("agents", "--agent")):
            words += [word for label in request[kind] for word in (flag, specs[kind][label])]
        if (record["delay"], record["batch"]) != (0, 1):
            words += ["--delay", record["delay"], "--batch", record["batch"]]
        if record["top"] > 1:
            words += ["--top", record["top"]]
        if record["log_floor"] is not None:
            words += ["--keep-log", "--floor", record["log_floor"]]
        for _, streak in groupby(enumerate(request["seeds"]), lambda pair: pair[1] - pair[0]):
            seeds = [seed for _, seed in streak]
            rest = ["--first-seed", seeds[0], "--seeds", len(seeds), "--out", "reproduced"]
            commands.append(shlex.join(map(str, words + rest)))
    return commands


def _section(results: Results, env: str) -> dict[str, Any]:
    runs = results._runs
    ranking = list(standings.losses(runs, env).columns)
    pictures: dict[str | None, list[dict[str, str]]] = {}
    for plot in PLOTS:
        for panel in plot.panels(runs, env):
            pictures.setdefault(plot.heading, []).append(image(panel))
    return {
        "env": env,
        "table": summary_cells(results, env),
        "verdict": standings.verdict(runs, env),
        "metric": runs.metric(None, env),
        "leader": ranking[0] if ranking else None,
        "differences": [] if runs.budgets(env) else _differences(results, env, ranking),
        "pictures": pictures.pop(None, []),
        "headed_pictures": pictures,
    }


def _differences(results: Results, env: str, ranking: list[str]) -> list[list[Any]]:
    """Each agent against the leader, on the seeds that they share."""
    seeds = {a: {run.key.seed for run in results._runs.seeds_of(env, a)} for a in ranking}
    rows = []
    for other in ranking[1:]:
        if seeds[other] & seeds[ranking[0]]:
            pair = results.compare(other, ranking[0]).set_index("env").loc[env]
            shown = number(pair["difference"]), interval(pair["low"], pair["high"])
            rows.append([other, pair["seeds"], *shown])
    return rows
