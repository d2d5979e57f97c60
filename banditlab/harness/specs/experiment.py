"""An experiment: agents × environments × seeds."""

import math
import tomllib
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import islice, product
from pathlib import Path
from typing import Any, NamedTuple

import joblib

from banditlab.envs import ENVIRONMENTS
from banditlab.errors import UsageError, unknown
from banditlab.limits import LARGEST_SEED, MOST_RUNS, MOST_STEPS
from banditlab.options import share, whole_number
from banditlab.outcomes import checked_outcomes
from banditlab.plugins.calls import accepts
from banditlab.plugins.imports import find_agent
from banditlab.plugins.spec import Spec, as_toml, parse_specs

DEFAULTS: dict[str, Any] = {
    "agents": "bbb-thompson",
    "env": "mushroom",
    "steps": 50_000,
    "seeds": 5,
    "first_seed": 0,
    "delay": 0,
    "batch": 1,
    "top": 1,
    "keep_log": False,
    "floor": 0.01,
    "budget": None,
}
_SIMULATED = [
    name for name in ENVIRONMENTS if name not in ("table", "grouped", "log", "uci", "routing")
]
"""On anything else, which is the user's own, the default agent is auto."""


class Schedule(NamedTuple):
    steps: int
    delay: int
    batch: int
    top: int = 1


@dataclass(frozen=True)
class Experiment:
    agents: list[Spec]
    envs: list[Spec]
    schedule: Schedule
    seeds: list[int]
    log_floor: float | None = None
    """If logs are kept, the floor under which agents decide."""


def make_experiment(**given: Any) -> Experiment:
    """Check the settings named in `DEFAULTS`, which stand in for those that are None."""
    settings = DEFAULTS | {name: value for name, value in given.items() if value is not None}
    seeds = settings["seeds"]
    if isinstance(seeds, Iterable) and not isinstance(seeds, str):
        if settings["first_seed"]:
            raise UsageError("the seeds are listed, so a first seed cannot apply; give a count")
        seeds = [whole_number("a seed", seed, least=0) for seed in islice(seeds, MOST_RUNS + 1)]
    else:
        first = whole_number("first_seed", settings["first_seed"], least=0)
        seeds = list(
            range(first, first + min(whole_number("seeds", seeds, least=1), MOST_RUNS + 1))
        )
    envs = parse_specs(settings["env"])
    if given.get("agents") is None and not all(spec.target in _SIMULATED for spec in envs):
        settings["agents"] = "auto"
    agents = parse_specs(settings["agents"])
    if settings["budget"]:
        agents = _under_budgets(agents, settings["budget"])
    if len(seeds) * len(agents) * len(envs) > MOST_RUNS:
        raise UsageError(f"seeds × agents × environments may be {MOST_RUNS:,} runs at most")
    if max(seeds, default=0) > LARGEST_SEED:
        raise UsageError(f"a seed may be {LARGEST_SEED} at most, not {max(seeds)}")
    _require_distinct("seed", seeds)
    _require_distinct("agent", [spec.label for spec in agents])
    _require_distinct("environment", [spec.label for spec in envs])
    schedule = Schedule(
        whole_number("steps", settings["steps"], least=1),
        whole_number("delay", settings["delay"], least=0),
        whole_number("batch", settings["batch"], least=1),
        whole_number("top", settings["top"], least=1),
    )
    if schedule.steps > MOST_STEPS:
        raise UsageError(f"steps may be {MOST_STEPS:,} at most, since each round is kept in memory")
    floor, keep_log = share("floor", settings["floor"]), settings["keep_log"]
    if not isinstance(keep_log, bool) or (floor != DEFAULTS["floor"] and not keep_log):
        raise UsageError("keep_log must be true or false, and floor applies only with it")
    if keep_log and schedule.top > 1:
        raise UsageError("a log has one action a row, so keep_log needs top=1")
    return Experiment(agents, envs, schedule, seeds, floor if keep_log else None)


def _under_budgets(agents: list[Spec], given: Any) -> list[Spec]:
    """An agent for each combination of the limits. One that takes no budget plays without."""
    if not isinstance(given, Mapping):
        raise UsageError(
            f"budget must be as {{'cost': 0.01}} or {{'cost': [0.01, 0.1]}}, not {given!r}"
        )
    lists = [x if isinstance(x, list | tuple) else [x] for x in given.values()]
    if not 0 < math.prod(map(len, lists)) <= MOST_RUNS:
        raise UsageError(f"budget must list from 1 to {MOST_RUNS:,} combinations of limits")
    budgets = [
        checked_outcomes(dict(zip(given, x, strict=True)), "budget") for x in product(*lists)
    ]
    found = []
    for spec in agents:
        options = getattr(target := find_agent(spec), "options_type", None)
        takes = "budget" in options.model_fields if options else accepts(target, "budget")
        found += [
            replace(spec, label=f"{spec.label},budget={as_toml(x)}").with_options({"budget": x})
            for x in (budgets if takes and "budget" not in spec.options else ())
        ] or [spec]
    if found == agents:
        raise UsageError("none of these agents takes a budget, or each has its own")
    return found


def read_settings(path: Path) -> dict[str, Any]:
    """The settings in an experiment file."""
    try:
        settings = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        advice = "" if path.suffix == ".toml" else ". Each agent needs its own --agent"
        raise UsageError(
            f"cannot read the experiment file {path}: {error.strerror}{advice}"
        ) from None
    except ValueError as error:
        raise UsageError(f"{path} is not valid UTF-8 TOML: {error}") from None
    for name in settings:
        if name not in DEFAULTS:
            raise UsageError(f"{path}: {unknown('setting', name, DEFAULTS)}")
    return settings


def worker_count(jobs: int | None) -> int:
    return joblib.cpu_count() if jobs is None else whole_number("jobs", jobs, least=1)


def _require_distinct(kind: str, names: list[Any]) -> None:
    if not names:
        raise UsageError(f"an experiment needs at least one {kind}")
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        advice = "" if kind == "seed" else "; give each its own label"
        raise UsageError(f"the {kind} {name!r} appears {count} times{advice}")
