"""The results of an experiment, as tables and plots."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from banditlab.errors import UsageError, unknown
from banditlab.harness.statistics import mean_and_interval

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Metric = Literal["regret", "realised_regret", "reward"]
_CURVE_POINTS = 250


class RunKey(NamedTuple):
    env: str
    agent: str
    seed: int


@dataclass(frozen=True, eq=False)
class Run:
    key: RunKey
    seconds: float
    source: pd.DataFrame | Path

    def rounds(self, columns: list[str] | None = None) -> pd.DataFrame:
        if isinstance(self.source, Path):
            return pd.read_parquet(self.source, columns=columns)
        return self.source if columns is None else self.source[columns]

    @cached_property
    def curves(self) -> pd.DataFrame:
        """Each metric's running total, thinned so that a thousand runs fit in memory."""
        rounds = self.rounds(["step", "reward", "regret", "best_mean"]).set_index("step")
        rounds["realised_regret"] = rounds.pop("best_mean") - rounds["reward"]
        spacings = (space(1, len(rounds), _CURVE_POINTS) for space in (np.linspace, np.geomspace))
        kept = np.unique(np.concatenate(list(spacings)).round().astype(int))
        return rounds.cumsum(skipna=False).loc[kept]


class Results:
    """What `run` and `load_results` return.

    Attributes:
        record: The resolved experiment, as stored in `experiment.json`.
        folder: The run folder, if there is one.
    """

    def __init__(self, runs: list[Run], record: dict[str, Any], folder: Path | None = None) -> None:
        self.record, self.folder = record, folder
        self._runs = runs

    def to_frame(self) -> pd.DataFrame:
        """One row for each round of each run."""
        frame = pd.concat(
            {run.key: _with_cumulative_regret(run.rounds()) for run in self._runs},
            names=[*RunKey._fields, None],
        )
        frame = frame.reset_index(list(RunKey._fields)).reset_index(drop=True)
        return frame.astype({"env": "category", "agent": "category"})

    def totals(self) -> pd.DataFrame:
        """One row for each run: its final regret, its total reward and its seconds."""
        return pd.DataFrame(
            run.key._asdict() | run.curves.iloc[-1].to_dict() | {"seconds": run.seconds}
            for run in self._runs
        )

    def summary(self) -> pd.DataFrame:
        """One row for each environment and agent, with 95% intervals and the worst seed."""
        rows = []
        for (env, agent), runs in self.totals().groupby(["env", "agent"], sort=False):
            row = {"env": env, "agent": agent, "steps": self.record["steps"], "seeds": len(runs)}
            for metric in ("regret", "reward"):
                names = (f"{metric}_mean", f"{metric}_low", f"{metric}_high")
                row |= zip(names, mean_and_interval(runs[metric].to_numpy()), strict=True)
            known = runs["regret"].notna().all()
            worst = runs.loc[runs["regret"].idxmax() if known else runs["reward"].idxmin()]
            row |= {"regret_worst": worst["regret"], "worst_seed": worst["seed"]}
            rows.append(row | {"seconds": runs["seconds"].mean()})
        return pd.DataFrame(rows)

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
            env: The environment's label; needed when there are several.
            metric: By default regret, or reward where regret is unknown.
            log: Whether the vertical axis is logarithmic.
            ax: Where to draw; by default a new figure.
        """
        from banditlab.harness.plots import draw_curves

        envs = self._envs()
        if env is None and len(envs) > 1:
            raise UsageError(f"choose an environment with env=, from {', '.join(map(repr, envs))}")
        if env is not None and env not in envs:
            raise UsageError(unknown("environment", env, envs))
        env = envs[0] if env is None else env
        curves: dict[str, list[pd.DataFrame]] = {}
        for run in self._runs:
            if run.key.env == env:
                curves.setdefault(run.key.agent, []).append(run.curves)
        return draw_curves(curves, env, metric, log, ax)

    def save_plot(
        self, path: str | Path, *, metric: Metric | None = None, log: bool = False
    ) -> None:
        """Write the plot to a file, with a panel for each environment."""
        from banditlab.harness.plots import saved_panels

        with saved_panels(len(self._envs()), Path(path)) as panels:
            for env, ax in zip(self._envs(), panels, strict=True):
                self.plot(env=env, metric=metric, log=log, ax=ax)

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary().to_html(index=False, classes="tex2jax_ignore mathjax_ignore")

    def _envs(self) -> list[str]:
        return list(dict.fromkeys(run.key.env for run in self._runs))


def _with_cumulative_regret(rounds: pd.DataFrame) -> pd.DataFrame:
    return rounds.assign(cumulative_regret=rounds["regret"].cumsum(skipna=False))
