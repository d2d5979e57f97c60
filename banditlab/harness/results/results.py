"""The results of an experiment, as tables and plots.

Plots are imported late, since matplotlib is slow to import and many runs never need it.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from banditlab.display import markup
from banditlab.display.numbers import number
from banditlab.display.statistics import mean_and_interval
from banditlab.errors import UsageError
from banditlab.harness.failure import Failure
from banditlab.harness.play.tally import BUDGET, OUTCOME, named
from banditlab.harness.results import slicing, standings
from banditlab.harness.results.formatting import summary_text
from banditlab.harness.results.run_set import RunSet, pick
from banditlab.harness.results.runs import Run
from banditlab.harness.specs.keys import RunKey, planned_runs
from banditlab.harness.specs.record import Record
from banditlab.loading import load_agent
from banditlab.offline.log import Log, read_log

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FORMS = {"markdown": markup.markdown, "latex": markup.latex}


class Results:
    """What `run` and `load_results` return. The constructor is not public.

    Where a method takes `env` or `agent`, that is a label, needed only when there are several.
    A `metric` is `"regret"`, `"realised_regret"`, `"reward"` or an outcome's name. By default it is
    regret; or reward, where regret is unknown or is against another best policy for each agent.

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
        order: list[str] | None = None,
    ) -> None:
        self.record, self.folder = record, folder
        self._runs = RunSet(runs, record, order)
        self._failures = failures or {}

    def select(self, *, agents: Any = None, envs: Any = None, seeds: Any = None) -> "Results":
        """Only these. Each argument is a label or a seed, or a list of them."""
        record = slicing.selected(self.record, {"agents": agents, "envs": envs, "seeds": seeds})
        return self._with(list(self._runs), record, self._failures, self._runs.order)

    def relabel(
        self, agents: Mapping[str, str] | None = None, *, envs: Mapping[str, str] | None = None
    ) -> "Results":
        """With new labels, as in `{"bbb-thompson,width=1": "wide"}`. No file is changed."""
        agents, envs = agents or {}, envs or {}
        record = slicing.relabelled(slicing.relabelled(self.record, "agents", agents), "envs", envs)

        def renamed(key: RunKey) -> RunKey:
            return RunKey(
                str(envs.get(key.env, key.env)), str(agents.get(key.agent, key.agent)), key.seed
            )

        runs = [run.changed(key=renamed(run.key)) for run in self._runs]
        failures = {renamed(key): failure for key, failure in self._failures.items()}
        return self._with(runs, record, failures, [str(agents.get(x, x)) for x in self._runs.order])

    def join(self, other: "Results") -> "Results":
        """These runs and the other's, which must have the same steps and delay. One that both
        have counts once."""
        record, runs = slicing.joined(self.record, other.record), [*other._runs, *self._runs]
        order = list(dict.fromkeys(self._runs.order + other._runs.order))
        return self._with(runs, record, other._failures | self._failures, order)

    def to_frame(self) -> pd.DataFrame:
        """One row for each round of each run."""
        frame = pd.concat(
            {run.key: _with_cumulative_regret(run.rounds()) for run in self._runs},
            names=[*RunKey._fields, None],
        )
        frame = frame.reset_index(list(RunKey._fields)).reset_index(drop=True)
        frame = frame.drop(columns=list(named(BUDGET, frame.columns).values()))
        frame = frame.rename(
            columns={y: x for x, y in named(OUTCOME, frame.columns).items() if x not in frame}
        )
        return frame.astype({"env": "category", "agent": "category"})

    def totals(self) -> pd.DataFrame:
        """One row for each run: its totals, its final regret rate, each diagnostic's mean, and
        the settings in which it differs from others of its kind."""
        return self._with_settings(self._totals())

    def curves(
        self, metric: str | None = None, *, env: str | None = None, per_round: bool = False
    ) -> pd.DataFrame:
        """Rounds × agents: the mean running total that `plot` draws, or with `per_round` the mean
        for one round, in 50 stretches of the run."""
        runs = self._runs.on(env := self._env(env))
        metric = self._runs.metric(metric, env)
        each = pd.concat([x.curve(metric, per_round).rename(x.key.agent) for x in runs], axis=1)
        return (
            each.T.groupby(level=0, sort=False).mean().T.rename_axis(index="step", columns="agent")
        )

    def _totals(self) -> pd.DataFrame:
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
        finished = {run.key for run in self._runs}
        rows = []
        for key in planned_runs(self.record):
            if key not in finished:
                failure = self._failures.get(key, Failure("not finished"))
                rows.append((*key, failure.message, failure.traceback))
        return pd.DataFrame(rows, columns=[*RunKey._fields, "error", "traceback"])

    def summary(self) -> pd.DataFrame:
        """One row for each environment and agent, with 95% intervals and the worst seed.

        Each outcome has the columns `NAME_mean`, `NAME_low` and `NAME_high`, of the runs' totals.
        Under a budget there are `NAME_budget`, for a round, and `over_budget`.
        """
        totals = self._totals()
        groups = dict(iter(totals.groupby(["env", "agent"], sort=False)))
        rows = []
        for (env, agent), planned in self._runs.planned_seeds.items():
            runs = groups.get((env, agent), totals[:0])
            row = {"env": env, "agent": agent, "steps": self.record["steps"], "seeds": len(runs)}
            row["missing"] = planned - len(runs)
            if len(runs):
                budget = self._runs.budgets(env).get(agent, {})
                row |= _summarise(runs, self._runs.outcomes(env), bool(budget))
                row |= {f"{name}_budget": limit for name, limit in budget.items()}
                row |= {"over_budget": not self._runs.keeps(env, agent, budget)} if budget else {}
            rows.append(row)
        return self._with_settings(pd.DataFrame(rows).astype({"worst_seed": "Int64"}))

    def compare(self, a: str, b: str, *, metric: str | None = None) -> pd.DataFrame:
        """For each environment, agent `a`'s total minus `b`'s, paired by seed, with its interval.

        Agents share their luck within a seed, so this is sharper than their separate intervals.
        """
        totals = self._totals()
        for label in (a, b):
            pick("agent", label, list(totals["agent"]))
        rows = []
        for env, runs in totals.groupby("env", sort=False):
            used = self._runs.metric(metric, str(env))
            by_seed = runs.pivot(index="seed", columns="agent", values=used).reindex(columns=[a, b])
            differences = (by_seed.iloc[:, 0] - by_seed.iloc[:, 1]).dropna()
            if len(differences):
                interval = mean_and_interval(differences.to_numpy())
                rows.append((env, a, b, used, len(differences), *interval))
        if not rows:
            raise UsageError(f"{a!r} and {b!r} share no environment and seed")
        columns = ["env", "a", "b", "metric", "seeds", "difference", "low", "high"]
        return pd.DataFrame(rows, columns=columns)

    def table(
        self,
        form: str | None = None,
        *,
        spread: Literal["interval", "se", "none"] = "interval",
        normalised: bool = False,
        rank: bool = False,
        metric: str | None = None,
    ) -> Any:
        """Agents × environments: the mean total, over the seeds that all the agents played.

        Where any agent has a budget, each cell gives the spending, and only an agent that kept the
        budget can be marked as the best.

        Args:
            form: `"markdown"` or `"latex"` gives text, with the best in bold, and in italics those
                that paired tests cannot tell from it. By default a DataFrame, with `**` and `*`.
            spread: The 95% interval, the standard error, or neither.
            normalised: Whether regret is scaled so that uniform play has 100.
            rank: Whether to add each agent's mean rank.
        """
        spread = pick("spread", spread, ["interval", "se", "none"])
        text, marks = standings.cells(self._runs, spread, normalised, rank, metric)
        if form is None:
            return text + np.take(["", " *", " **"], marks.to_numpy()).astype(object)
        return _written(form, text, marks)

    def paired_tests(
        self, form: str | None = None, *, against: str | None = None, metric: str | None = None
    ) -> Any:
        """A t-test, paired by seed, for each environment and each pair of agents `a` and `b`.

        `difference` is `a`'s total minus `b`'s. `p_holm` allows for every test in the table.

        Args:
            form: As for `table`.
            against: An agent to compare each other with. Fewer tests need less correction.
        """
        against = against and pick("agent", against, self._runs.agents)
        found = standings.paired_tests(self._runs, against, metric)
        if form is None:
            return found
        found = found.set_index("env").rename(columns={"p_holm": "p (Holm)"})
        return _written(form, found.map(lambda x: x if isinstance(x, str) else number(x)))

    def ranks(self, form: str | None = None, *, metric: str | None = None) -> Any:
        """Each agent's mean rank over the environments, and its chance of beating each other agent.

        That chance is the share of seeds that it wins, averaged over the environments.
        `form` is as for `table`.
        """
        found = standings.ranks(self._runs, metric)
        if form is None:
            return found
        return _written(form, found.map(number).rename(columns={"mean_rank": "mean rank"}))

    def arm_shares(self, *, env: str | None = None, agent: str | None = None) -> pd.DataFrame:
        """Each action's share of the plays, over all seeds, in 50 stretches of the run."""
        return self._runs.arm_shares(env, agent)

    def agent(
        self,
        agent: str | None = None,
        *,
        env: str | None = None,
        seed: int | None = None,
        **code: Any,
    ) -> Any:
        """A trained agent, by default the first seed's. It needs `save_agents=True`.

        `code`, such as `network=`, is as for `load_agent`.
        """
        kept = self._run(env, agent, seed).agent
        if kept is None:
            raise UsageError(
                "that agent was not kept; run with save_agents=True or --save-agents. "
                "A folder holds only built-in agents, and others must be picklable"
            )
        if isinstance(kept, Path):
            return load_agent(kept, **code)
        return kept

    def log(
        self, agent: str | None = None, *, env: str | None = None, seed: int | None = None
    ) -> Log:
        """A run's log, by default the first seed's. It needs `keep_log=True`."""
        kept = self._run(env, agent, seed).log
        if kept is None:
            raise UsageError("that run has no log; run with keep_log=True or --keep-log")
        return read_log(kept, propensity="propensity")

    def plot(
        self,
        *,
        env: str | None = None,
        metric: str | None = None,
        log: bool = False,
        per_round: bool = False,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """Each agent's mean running total, with a 95% band.

        Args:
            log: Whether the vertical axis is logarithmic.
            per_round: Draw the mean for one round instead, which shows when learning happened.
            ax: Where to draw; by default a new figure.
        """
        from banditlab.harness.results.plots import regret

        return regret.draw(
            self._runs, self._env(env), ax, metric=metric, log=log, per_round=per_round
        )

    def plot_spending(
        self, outcome: str | None = None, *, env: str | None = None, ax: "Axes | None" = None
    ) -> "Axes":
        """Reward against an outcome, each for a round. A line joins an agent's several budgets."""
        from banditlab.harness.results.plots import spending

        return spending.draw(self._runs, self._env(env), outcome, ax)

    def plot_arms(
        self, *, env: str | None = None, agent: str | None = None, ax: "Axes | None" = None
    ) -> "Axes":
        """One agent's `arm_shares`, stacked."""
        from banditlab.harness.results.plots import arms

        return arms.draw(self._runs, env, agent, ax)

    def plot_compute(
        self, diagnostic: str = "ponder_steps", *, env: str | None = None, ax: "Axes | None" = None
    ) -> "Axes":
        """Final regret against the mean of a number from `diagnostics()`: a point an agent."""
        from banditlab.harness.results.plots import compute

        return compute.draw_against_regret(self._runs, self._env(env), diagnostic, ax)

    def plot_diagnostic(
        self,
        diagnostic: str = "ponder_steps",
        *,
        by: str = "step",
        env: str | None = None,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """A diagnostic's mean over time or, late in the run, by another such as `difficulty`."""
        from banditlab.harness.results.plots import compute

        return compute.draw_diagnostic(self._runs, self._env(env), diagnostic, by, ax)

    def save_plot(
        self,
        path: str | Path,
        *,
        metric: str | None = None,
        log: bool = False,
        per_round: bool = False,
        size: tuple[float, float] | None = None,
    ) -> None:
        """Write `plot` to a file, with a panel for each environment. `size` is in inches."""
        from banditlab.display.figures import saved_panels

        envs = list(filter(self._runs.on, self._runs.envs))
        with saved_panels(len(envs), Path(path), size) as panels:
            for env, ax in zip(envs, panels, strict=True):
                self.plot(env=env, metric=metric, log=log, per_round=per_round, ax=ax)

    def __repr__(self) -> str:
        return "\n\n".join(summary_text(self, env) for env in self._runs.envs)

    def _repr_html_(self) -> str:
        return self.summary().to_html(index=False, classes="tex2jax_ignore mathjax_ignore")

    def _with(
        self, runs: list[Run], record: Record, failures: dict[RunKey, Failure], order: list[str]
    ) -> "Results":
        by_key = {run.key: run for run in runs}
        if not (kept := [by_key[key] for key in planned_runs(record) if key in by_key]):
            raise UsageError("no finished run is left")
        return Results(kept, record, None, failures, order)

    def _with_settings(self, table: pd.DataFrame) -> pd.DataFrame:
        for kind in ("agent", "env"):
            own = slicing.settings(self.record, f"{kind}s")
            table = table.join(own, on=kind, rsuffix=f"_of_{kind}") if len(own) else table
        return table

    def _run(self, env: str | None, agent: str | None, seed: int | None) -> Run:
        runs = {run.key.seed: run for run in self._runs.seeds_of(env, agent)}
        return runs[pick("seed", next(iter(runs)) if seed is None else seed, list(runs))]

    def _env(self, label: str | None) -> str:
        return pick("environment", label, self._runs.envs)


def _written(form: str, text: pd.DataFrame, marks: pd.DataFrame | None = None) -> str:
    marks = text.map(lambda cell: 0) if marks is None else marks
    return _FORMS[pick("form", form, list(_FORMS))](text, marks)


def _summarise(runs: pd.DataFrame, outcomes: list[str], has_budget: bool) -> dict[str, Any]:
    row: dict[str, Any] = {}
    for metric in ("regret", "reward", *outcomes):
        names = (f"{metric}_mean", f"{metric}_low", f"{metric}_high")
        row |= zip(
            names,
            mean_and_interval(runs[metric].fillna(0 if metric in outcomes else np.nan).to_numpy()),
            strict=True,
        )
    row["regret_low"] = np.maximum(row["regret_low"], -np.inf if has_budget else 0)
    known = runs["regret"].notna().all()
    worst = runs.loc[runs["regret"].idxmax() if known else runs["reward"].idxmin()]
    row |= {"regret_worst": worst["regret"], "worst_seed": worst["seed"]}
    row["regret_scaled"] = 100 * row["regret_mean"] / (runs["uniform_regret"].mean() or np.nan)
    means = ["final_rate", "seconds", *(x for x in runs.columns if x.startswith("mean_"))]
    return row | runs[means].mean().to_dict()


def _with_cumulative_regret(rounds: pd.DataFrame) -> pd.DataFrame:
    return rounds.assign(cumulative_regret=rounds["regret"].cumsum(skipna=False))
