"""The results of an experiment, as tables and plots."""

from collections import Counter
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import numpy as np
import pandas as pd

from banditlab.errors import UsageError, unknown
from banditlab.harness.results.formatting import summary_text
from banditlab.harness.results.runs import Run, RunKey, planned_runs
from banditlab.harness.results.statistics import mean_and_interval
from banditlab.harness.trained import load_agent
from banditlab.harness.workers.processes import Failure

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Metric = Literal["regret", "realised_regret", "reward"]
_AXIS_LABELS = {
    "regret": "Cumulative regret",
    "realised_regret": "Cumulative realised regret",
    "reward": "Cumulative reward",
}
_Value = TypeVar("_Value")


class Results:
    """What `run` and `load_results` return. The constructor is not public.

    Where a method takes `env` or `agent`, that is a label, needed only when there are several.

    Attributes:
        record: The resolved experiment, as stored in `experiment.json`.
        folder: The run folder, if there is one.
    """

    def __init__(
        self,
        runs: list[Run],
        record: dict[str, Any],
        folder: Path | None = None,
        failures: dict[RunKey, Failure] | None = None,
    ) -> None:
        self.record, self.folder = record, folder
        self._runs, self._failures = runs, failures or {}
        self._planned = Counter(key[:2] for key in planned_runs(record))

    def to_frame(self) -> pd.DataFrame:
        """One row for each round of each run."""
        frame = pd.concat(
            {run.key: _with_cumulative_regret(run.rounds()) for run in self._runs},
            names=[*RunKey._fields, None],
        )
        frame = frame.reset_index(list(RunKey._fields)).reset_index(drop=True)
        return frame.astype({"env": "category", "agent": "category"})

    def totals(self) -> pd.DataFrame:
        """One row for each run: its totals, its final regret rate, and each diagnostic's mean."""
        return pd.DataFrame(
            run.key._asdict()
            | run.digest.curves.iloc[-1].to_dict()
            | {"uniform_regret": run.digest.uniform_regret}
            | {"final_rate": run.digest.final_rate, "seconds": run.seconds}
            | {f"mean_{name}": mean for name, mean in run.digest.diagnostics.items()}
            for run in self._runs
        )

    def missing(self) -> pd.DataFrame:
        """One row for each run that failed or has not finished, with its error and traceback."""
        finished, unfinished = {run.key for run in self._runs}, Failure("not finished")
        rows = [
            (*key, (failure := self._failures.get(key, unfinished)).message, failure.traceback)
            for key in planned_runs(self.record)
            if key not in finished
        ]
        return pd.DataFrame(rows, columns=[*RunKey._fields, "error", "traceback"])

    def summary(self) -> pd.DataFrame:
        """One row for each environment and agent, with 95% intervals and the worst seed."""
        totals = self.totals()
        groups = dict(iter(totals.groupby(["env", "agent"], sort=False)))
        rows = []
        for (env, agent), planned in self._planned.items():
            runs = groups.get((env, agent), totals[:0])
            row = {"env": env, "agent": agent, "steps": self.record["steps"], "seeds": len(runs)}
            row["missing"] = planned - len(runs)
            if len(runs):
                row |= _summarise(runs)
            rows.append(row)
        return pd.DataFrame(rows).astype({"worst_seed": "Int64"})

    def compare(self, a: str, b: str, *, metric: Metric | None = None) -> pd.DataFrame:
        """For each environment, agent `a`'s total minus `b`'s, paired by seed, with its interval.

        Agents share their luck within a seed, so this is sharper than their separate intervals.
        """
        totals = self.totals()
        for label in (a, b):
            _pick("agent", label, list(totals["agent"]))
        rows = []
        for env, runs in totals.groupby("env", sort=False):
            used = self._metric(metric, str(env))
            by_seed = runs.pivot(index="seed", columns="agent", values=used).reindex(columns=[a, b])
            if len(differences := (by_seed.iloc[:, 0] - by_seed.iloc[:, 1]).dropna()):
                interval = mean_and_interval(differences.to_numpy())
                rows.append((env, a, b, used, len(differences), *interval))
        if not rows:
            raise UsageError(f"{a!r} and {b!r} share no environment and seed")
        columns = ["env", "a", "b", "metric", "seeds", "difference", "low", "high"]
        return pd.DataFrame(rows, columns=columns)

    def arm_shares(self, *, env: str | None = None, agent: str | None = None) -> pd.DataFrame:
        """Each action's share of the plays, over all seeds, in 50 stretches of the run."""
        shares = [run.arm_shares() for run in self._seeds_of(env, agent)]
        mean = pd.concat(shares).fillna(0).groupby(level=0).mean().sort_index(axis=1)
        return mean.rename_axis(index="step", columns="action")

    def agent(
        self,
        agent: str | None = None,
        *,
        env: str | None = None,
        seed: int | None = None,
        network: Any = None,
    ) -> Any:
        """A trained agent, by default the first seed's. It needs `save_agents=True`.

        `network` is as for `load_agent`.
        """
        runs = {run.key.seed: run for run in self._seeds_of(env, agent)}
        kept = runs[_pick("seed", next(iter(runs)) if seed is None else seed, list(runs))].agent
        if kept is None:
            raise UsageError(
                "that agent was not kept; run with save_agents=True or --save-agents. "
                "A folder holds only built-in agents, and others must be picklable"
            )
        return load_agent(kept, network=network) if isinstance(kept, Path) else kept

    def plot(
        self,
        *,
        env: str | None = None,
        metric: Metric | None = None,
        log: bool = False,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """Each agent's mean running total, with a 95% band.

        Args:
            metric: By default regret, or reward where regret is unknown.
            log: Whether the vertical axis is logarithmic.
            ax: Where to draw; by default a new figure.
        """
        env = _pick("environment", env, self._envs())
        used = self._metric(metric, env)
        y = _AXIS_LABELS[used] + ("" if self._knows_regret(env) else " (regret is unknown)")
        curves = self._by_agent(env, lambda run: run.digest.curves[used])
        ax = _plots().draw_bands(curves, ax, x="Round", y=y, title=env, log=log)
        return _floored(ax) if used == "regret" and not log else ax

    def plot_arms(
        self, *, env: str | None = None, agent: str | None = None, ax: "Axes | None" = None
    ) -> "Axes":
        """One agent's `arm_shares`, stacked."""
        key = self._seeds_of(env, agent)[0].key
        shares = self.arm_shares(env=env, agent=agent)
        return _plots().draw_shares(shares, ax, title=f"{key.agent} on {key.env}")

    def plot_compute(
        self, diagnostic: str = "ponder_steps", *, env: str | None = None, ax: "Axes | None" = None
    ) -> "Axes":
        """Final regret against the mean of a number from `diagnostics()`: a point an agent."""
        env = _pick("environment", env, self._envs())
        used = self._metric(None, env)
        points = self._by_agent(
            env,
            lambda run: (run.digest.diagnostics[diagnostic], run.digest.curves[used].iloc[-1]),
            diagnostic,
        )
        samples = {label: np.array(seeds) for label, seeds in points.items()}
        ax = _plots().draw_points(
            samples, ax, x=f"Mean {diagnostic}", y=_AXIS_LABELS[used], title=env
        )
        return _floored(ax) if used == "regret" else ax

    def plot_diagnostic(
        self,
        diagnostic: str = "ponder_steps",
        *,
        by: str = "step",
        env: str | None = None,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """A diagnostic's mean over time or, late in the run, by another such as `difficulty`."""
        env = _pick("environment", env, self._envs())
        needed = [diagnostic] if by == "step" else [diagnostic, by]
        curves = self._by_agent(env, lambda run: run.diagnostic_by(diagnostic, by), *needed)
        x = "Round" if by == "step" else f"{by} (second half of the run)"
        return _plots().draw_bands(curves, ax, x=x, y=f"Mean {diagnostic}", title=env)

    def save_plot(
        self, path: str | Path, *, metric: Metric | None = None, log: bool = False
    ) -> None:
        """Write `plot` to a file, with a panel for each environment."""
        with _plots().saved_panels(len(self._envs()), Path(path)) as panels:
            for env, ax in zip(self._envs(), panels, strict=True):
                self.plot(env=env, metric=metric, log=log, ax=ax)

    def __repr__(self) -> str:
        return "\n\n".join(
            f"{env}, {self.record['steps']:,} rounds\n{summary_text(rows)}"
            for env, rows in self.summary().groupby("env", sort=False)
        )

    def _repr_html_(self) -> str:
        return self.summary().to_html(index=False, classes="tex2jax_ignore mathjax_ignore")

    def _envs(self) -> list[str]:
        return list(dict.fromkeys(env for env, _ in self._planned))

    def _on(self, env: str) -> list[Run]:
        return [run for run in self._runs if run.key.env == env]

    def _seeds_of(self, env: str | None, agent: str | None) -> list[Run]:
        runs = self._on(_pick("environment", env, [run.key.env for run in self._runs]))
        agent = _pick("agent", agent, [run.key.agent for run in runs])
        return [run for run in runs if run.key.agent == agent]

    def _by_agent(
        self, env: str, value: Callable[[Run], _Value], *diagnostics: str
    ) -> dict[str, list[_Value]]:
        """`value` of each run with these `diagnostics`, under a label that owns up to lost runs."""
        runs, found = self._on(env), {}
        for diagnostic in diagnostics:
            if not any(diagnostic in run.digest.diagnostics for run in runs):
                raise UsageError(unknown("diagnostic", diagnostic, diagnostics_of(runs)))
        for (planned_env, agent), planned in self._planned.items():
            own = [run for run in runs if run.key.agent == agent]
            lost = f" ({planned - len(own)} of {planned} runs missing)" * (len(own) < planned)
            seeds = [value(run) for run in own if set(diagnostics) <= set(run.digest.diagnostics)]
            if planned_env == env and (seeds or not diagnostics):
                found[agent + lost] = seeds
        return found

    def _knows_regret(self, env: str) -> bool:
        return all(run.digest.curves["regret"].notna().all() for run in self._on(env))

    def _metric(self, metric: str | None, env: str) -> str:
        known = self._knows_regret(env)
        metric = _pick("metric", metric or ("regret" if known else "reward"), list(_AXIS_LABELS))
        if metric != "reward" and not known:
            raise UsageError(f"regret is unknown: {env!r} does not report expected_rewards")
        return metric


def diagnostics_of(runs: list[Run]) -> list[str]:
    return list({name: None for run in runs for name in run.digest.diagnostics})


def _summarise(runs: pd.DataFrame) -> dict[str, Any]:
    row: dict[str, Any] = {}
    for metric in ("regret", "reward"):
        names = (f"{metric}_mean", f"{metric}_low", f"{metric}_high")
        row |= zip(names, mean_and_interval(runs[metric].to_numpy()), strict=True)
    known = runs["regret"].notna().all()
    worst = runs.loc[runs["regret"].idxmax() if known else runs["reward"].idxmin()]
    row |= {"regret_worst": worst["regret"], "worst_seed": worst["seed"]}
    row["regret_scaled"] = 100 * row["regret_mean"] / (runs["uniform_regret"].mean() or np.nan)
    return row | runs.loc[:, "final_rate":].mean().to_dict()


def _pick(kind: str, given: _Value | None, known: list[_Value]) -> _Value:
    choices = list(dict.fromkeys(known))
    if given is None and len(choices) > 1:
        raise UsageError(f"choose an {kind} from {', '.join(map(repr, choices))}")
    if given is not None and given not in choices:
        raise UsageError(unknown(kind, given, choices))
    return choices[0] if given is None else given


def _floored(ax: "Axes") -> "Axes":
    """The interval of a few seeds can reach below zero, but regret cannot."""
    ax.set_ylim(bottom=0, auto=None)
    return ax


def _plots() -> Any:
    """Imported late, since matplotlib and seaborn take a second that many runs never need."""
    return import_module("banditlab.harness.results.plots.drawing")


def _with_cumulative_regret(rounds: pd.DataFrame) -> pd.DataFrame:
    return rounds.assign(cumulative_regret=rounds["regret"].cumsum(skipna=False))
