"""Tuning an agent's options with Optuna on some seeds, and reporting on fresh ones."""

import math
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple, Self

import pandas as pd

from banditlab.data.reading.writing import write_table
from banditlab.errors import UsageError, needs_extra, resumable
from banditlab.files import sole_writer, write_file
from banditlab.harness.preparation import prepare
from banditlab.harness.results.folder import RunFolder
from banditlab.harness.results.results import Results
from banditlab.harness.runner import Execution, failure_error
from banditlab.harness.specs.experiment import Experiment, make_experiment
from banditlab.harness.specs.identity import digest
from banditlab.harness.specs.keys import planned_runs
from banditlab.harness.specs.record import Record
from banditlab.harness.specs.versions import request_difference
from banditlab.harness.workers.progress import say
from banditlab.options import whole_number
from banditlab.plugins.calls import signature_of
from banditlab.plugins.imports import find_agent
from banditlab.plugins.spec import Spec, as_toml

FIRST_REPORT_SEED = 100
_SEARCH_FILE = "search.txt"
_TOGETHER = 4  # trials asked for at once. It is fixed, so that --jobs changes no result
_USUAL_RANGES = {
    "learning_rate": "1e-4:3e-2:log",
    "ridge": "0.1:100.0:log",
    "width": "0.1:4.0:log",
    "epsilon": "0.001:0.2:log",
    "warmup": "1:100:log",
}


class Tuned(NamedTuple):
    options: dict[str, Any]
    spec: Spec
    results: Results
    """Of the agents "tuned" and "untuned", on the fresh seeds."""


def tune(
    agent: Any = "bbb-thompson",
    env: Any = "mushroom",
    *,
    search: Mapping[str, Any] | None = None,
    trials: int = 20,
    steps: int = 10_000,
    seeds: int = 3,
    report_seeds: int = 10,
    jobs: int | None = None,
    out: str | Path | None = None,
) -> Tuned:
    """Search an agent's options on seeds from 0, and test the winner on seeds from 100.

    The result has the best `options`, and the `results` of the agents "tuned" and "untuned".

    Args:
        search: For each option, `"LOW:HIGH"`, `"LOW:HIGH:log"` or a list of choices. By default,
            a built-in agent's usual ones.
        out: A folder to keep every run in, so that repeating the call resumes it.
    """
    tuning = Tuning.of(agent, env, search or {}, trials, steps, seeds, report_seeds)
    if out is not None:
        return tuning.run(Execution(jobs), Path(out))
    with TemporaryDirectory() as folder:
        found = tuning.run(Execution(jobs, summarise=False), Path(folder))
        runs = [run.changed(source=run.rounds()) for run in found.results._runs]
    return found._replace(results=Results(runs, found.results.record))


def search_space(agent: Spec, ranges: Mapping[str, Any]) -> dict[str, Any]:
    defaults = _defaults(find_agent(agent))
    if not ranges and hasattr(find_agent(agent), "options_type"):
        # An option that is off by default, such as greedy's epsilon, is part of what the agent is.
        free = {name for name in defaults if defaults[name] and name not in agent.options}
        free -= find_agent(agent).options_type.parse(agent.options).idle
        ranges = {name: text for name, text in _USUAL_RANGES.items() if name in free}
    if not ranges:
        raise UsageError(f"say what to tune in {agent.label!r}, as in --search rate=0.01:1:log")
    return {name: _parse_range(name, given, defaults.get(name)) for name, given in ranges.items()}


@dataclass(frozen=True)
class Tuning:
    """`experiment` has one agent, and the seeds to tune on."""

    experiment: Experiment
    space: dict[str, Any]
    trials: int
    report_seeds: int

    @classmethod
    def of(
        cls,
        agent: Any,
        env: Any,
        search: Mapping[str, Any],
        trials: int,
        steps: int,
        seeds: int,
        report_seeds: int,
    ) -> Self:
        experiment = make_experiment(agents=agent, env=env, steps=steps, seeds=seeds)
        if len(experiment.agents) > 1:
            raise UsageError("tune takes one agent; give a grid's values to --search instead")
        prepare(experiment, progress=True)
        return cls(experiment, search_space(experiment.agents[0], search), trials, report_seeds)

    def digest(self) -> str:
        fingerprint = prepare(self.experiment, progress=False)["fingerprint"]
        return digest((fingerprint + self.describe()).encode())[:10]

    def __post_init__(self) -> None:
        whole_number("trials", self.trials, least=1)
        whole_number("report_seeds", self.report_seeds, least=1)
        if max(self.experiment.seeds) >= FIRST_REPORT_SEED:
            raise UsageError(
                f"tuning seeds must be below {FIRST_REPORT_SEED}, to keep others fresh"
            )
        for name, given in self.space.items():
            for value in given if isinstance(given, list) else (given.low, given.high):
                self._check(self._variant("tuned", {name: value}))

    def run(self, execution: Execution, out: Path) -> Tuned:
        """Every trial is a run in `out`, so repeating this resumes it, or adds trials."""
        with resumable(out), sole_writer(out, _SEARCH_FILE):
            search, marker = self.describe(), out / _SEARCH_FILE
            if marker.exists() and marker.read_text("utf-8", "replace") != search:
                raise UsageError(f"{out} holds another search (see {marker}); choose a new folder")
            write_file(marker, search)
            return self._tune(execution, out)

    def describe(self) -> str:
        specs = [*self.experiment.agents, *self.experiment.envs]
        lines = [*(spec.label for spec in specs), *(f"{k}: {v}" for k, v in self.space.items())]
        return "\n".join([*lines, f"{self.experiment.schedule}, seeds {self.experiment.seeds}\n"])

    def _tune(self, execution: Execution, out: Path) -> Tuned:
        trials = self._search(replace(execution, progress=False, summarise=False), out / "trials")
        is_own = RunFolder.of_another_version(out / "trials") is None
        if is_own:
            rows = [{"score": score, **options} for score, options in trials]
            write_table(out / "trials.csv", pd.DataFrame(rows))
        _, best = min(trials, key=lambda trial: trial[0])
        agents = [self._variant("tuned", best), self._variant("untuned", {})]
        seeds = list(range(FIRST_REPORT_SEED, FIRST_REPORT_SEED + self.report_seeds))
        fresh = replace(self.experiment, agents=agents, seeds=seeds)
        record = prepare(fresh, progress=False)
        folder = _report_folder(out, fresh, record)
        results, failures = execution.execute(fresh, record, folder)
        if failures:
            raise failure_error(failures, folder)
        if is_own:
            write_file(out / "best.txt", f"{agents[0].as_text()}\n")
        return Tuned(best, agents[0], results)

    def _search(self, execution: Execution, folder: Path) -> list[tuple[float, dict[str, Any]]]:
        optuna = _optuna()
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        study = optuna.create_study(sampler=optuna.samplers.TPESampler(n_startup_trials=8, seed=0))
        declared = {name: _distribution(given) for name, given in self.space.items()}
        untuned = self._variant("untuned", {})
        trials: list[tuple[float, dict[str, Any]]] = []
        for first in range(0, self.trials, _TOGETHER):
            asked = [study.ask(declared) for _ in range(min(_TOGETHER, self.trials - first))]
            chosen = [self._options(trial.params) for trial in asked]
            specs = [self._variant(as_toml(options), options) for options in chosen]
            distinct = {"untuned": untuned}
            for spec in specs:
                with suppress(UsageError):  # a combination that the agent refuses
                    distinct[spec.label] = self._check(spec)
            experiment = replace(self.experiment, agents=list(distinct.values()))
            results, failures = execution.execute(experiment, prepare(experiment, False), folder)
            if lost := {key: why for key, why in failures.items() if key.agent == "untuned"}:
                raise failure_error(lost, folder)
            scores = defaultdict(lambda: math.inf, _scores(results))
            if not trials:  # the untuned agent competes too
                trials.append((scores["untuned"], {}))
            for trial, options, spec in zip(asked, chosen, specs, strict=True):
                score = scores[spec.label]
                study.tell(trial, score)
                trials.append((score, options))
                say(f"Trial {trial.number + 1}/{self.trials}: {score:.3f} {spec.label}")
        return trials

    def _options(self, parameters: dict[str, Any]) -> dict[str, Any]:
        options = {}
        for name, value in parameters.items():
            if isinstance(given := self.space[name], list):
                value = given[value]
            elif isinstance(value, float):  # short enough to type again
                value = min(max(float(f"{value:.3g}"), given.low), given.high)
            options[name] = value
        return options

    def _check(self, spec: Spec) -> Spec:
        prepare(replace(self.experiment, agents=[spec]), progress=False)
        return spec

    def _variant(self, label: str, options: dict[str, Any]) -> Spec:
        return replace(self.experiment.agents[0], label=label).with_options(options)


def _report_folder(out: Path, experiment: Experiment, record: Record) -> Path:
    """Trials that another version played go with that version's report, and with no new one."""
    trials = RunFolder.of_another_version(out / "trials")
    if trials is None:
        return out / f"report-{record['fingerprint'][:10]}"
    for path in sorted(out.glob("report-*")):
        report = RunFolder.of_another_version(path)
        if report is None or request_difference(report.record, record, experiment):
            continue
        if set(planned_runs(record)) <= set(planned_runs(report.record)):
            return path
    raise UsageError(
        f"{out} was tuned by banditlab {trials.record['banditlab']}, and has no report on these "
        "seeds. Runs of two versions never mix, so install that version, or choose a new folder"
    )


def _scores(results: Results) -> dict[str, float]:
    """Regret over the untuned agent's, averaged over environments. A failed run scores infinity."""
    summary = results.summary().set_index(["agent", "env"])
    cost = summary["regret_mean"].fillna(-summary["reward_mean"])
    cost = cost.where(summary["missing"] == 0, math.inf).unstack()
    base = cost.loc["untuned"]
    scores = 1 + (cost - base) / base.abs().replace(0, 1)
    if "over_budget" in summary:
        scores = scores.mask(summary["over_budget"].eq(True).unstack(), math.inf)
    return scores.mean(axis=1).to_dict()


def _optuna() -> Any:
    with needs_extra("tune"):
        import optuna
    return optuna


def _defaults(agent: Any) -> dict[str, Any]:
    if hasattr(agent, "options_type"):
        return {name: field.default for name, field in agent.options_type.model_fields.items()}
    parameters = signature_of(agent).parameters if callable(agent) else {}
    return {name: parameter.default for name, parameter in parameters.items()}


def _parse_range(name: str, given: Any, default: Any) -> Any:
    if isinstance(given, list) and given:
        return given
    try:
        low, high, *scale = str(given).split(":")
        if scale not in ([], ["log"]):
            raise ValueError
        if (low + high).replace("-", "").isdigit() and not isinstance(default, float):
            return _optuna().distributions.IntDistribution(int(low), int(high), log=bool(scale))
        if math.isfinite(float(low) + float(high)):
            return _optuna().distributions.FloatDistribution(
                float(low), float(high), log=bool(scale)
            )
    except ValueError:
        pass
    raise UsageError(
        f"the range of {name} must be LOW:HIGH, LOW:HIGH:log above 0, or a list of choices, "
        f"not {given!r}"
    )


def _distribution(given: Any) -> Any:
    """Optuna picks a choice by its index, since a choice may be a list."""
    is_choices = isinstance(given, list)
    return (
        _optuna().distributions.CategoricalDistribution(range(len(given))) if is_choices else given
    )
