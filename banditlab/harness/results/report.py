"""A run folder as one self-contained HTML page."""

import base64
import json
import shlex
from functools import partial
from importlib.resources import files
from itertools import groupby
from typing import Any

import jinja2

from banditlab.harness.results.formatting import interval, number, summary_cells
from banditlab.harness.results.plots.drawing import Panel, offscreen_panels, picture
from banditlab.harness.results.plots.registry import PLOTS
from banditlab.harness.results.results import Results


def render_report(results: Results) -> str:
    template = files(__package__).joinpath("report.html").read_text("utf-8")
    pages = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    pages.filters["value"] = partial(json.dumps, ensure_ascii=False)
    return pages.from_string(template).render(
        record=results.record,
        sections=[_section(results, env) for env in results._runs.envs],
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
        for _, streak in groupby(enumerate(request["seeds"]), lambda pair: pair[1] - pair[0]):
            seeds = [seed for _, seed in streak]
            rest = ["--first-seed", seeds[0], "--seeds", len(seeds), "--out", "reproduced"]
            commands.append(shlex.join(map(str, words + rest)))
    return commands


def _section(results: Results, env: str) -> dict[str, Any]:
    runs, summary = results._runs, results.summary()
    ranking = runs.ranking(env)
    pictures: dict[str | None, list[dict[str, str]]] = {}
    for plot in PLOTS:
        for panel in plot.panels(runs, env):
            pictures.setdefault(plot.heading, []).append(_image(panel))
    return {
        "env": env,
        "table": summary_cells(summary[summary["env"] == env]),
        "metric": runs.metric(None, env),
        "leader": ranking[0] if ranking else None,
        "differences": _differences(results, env, ranking),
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


def _image(draw: Panel) -> dict[str, str]:
    figure, (ax,) = offscreen_panels(1)
    draw(ax)
    described = f"{ax.get_title()}: {ax.get_ylabel()} against {ax.get_xlabel()}"
    return {"png": base64.b64encode(picture(figure)).decode(), "alt": described}
