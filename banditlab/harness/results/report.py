"""A run folder as one self-contained HTML page."""

import base64
import json
import shlex
from collections.abc import Callable
from functools import partial
from importlib.resources import files
from itertools import groupby
from typing import Any

import jinja2

from banditlab.harness.results.formatting import interval, number, summary_cells
from banditlab.harness.results.plots.compute import compute_panels
from banditlab.harness.results.plots.drawing import offscreen_panels, picture
from banditlab.harness.results.results import Results

_MOST_ARM_PLOTS = 12


def render_report(results: Results) -> str:
    template = files(__package__).joinpath("report.html").read_text("utf-8")
    pages = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    pages.filters["value"] = partial(json.dumps, ensure_ascii=False)
    return pages.from_string(template).render(
        record=results.record,
        sections=[_section(results, env) for env in results._envs()],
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
    summary = results.summary()
    rows = summary[summary["env"] == env]
    played = rows[rows["seeds"] > 0]
    is_regret = played["regret_mean"].notna().all()
    ranked = played.sort_values("regret_mean" if is_regret else "reward_mean", ascending=is_regret)
    agents, differences = list(ranked["agent"]), []
    for other in agents[1:]:
        seeds = [{run.key.seed for run in results._seeds_of(env, a)} for a in (other, agents[0])]
        if seeds[0] & seeds[1]:
            pair = results.compare(other, agents[0]).set_index("env").loc[env]
            shown = number(pair["difference"]), interval(pair["low"], pair["high"])
            differences.append([other, pair["seeds"], *shown])
    arm_plots = [partial(results.plot_arms, env=env, agent=a) for a in agents[:_MOST_ARM_PLOTS]]
    curves: list[Any] = [partial(results.plot, env=env), *compute_panels(results, env)]
    return {
        "env": env,
        "table": summary_cells(rows),
        "metric": "regret" if is_regret else "reward",
        "leader": agents[0] if agents else None,
        "differences": differences,
        "curves": list(map(_image, curves)),
        "arms": list(map(_image, arm_plots)),
    }


def _image(draw: Callable[..., object]) -> dict[str, str]:
    figure, (ax,) = offscreen_panels(1)
    draw(ax=ax)
    described = f"{ax.get_title()}: {ax.get_ylabel()} against {ax.get_xlabel()}"
    return {"png": base64.b64encode(picture(figure)).decode(), "alt": described}
