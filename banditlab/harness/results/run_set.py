"""An experiment's finished runs, and the ways in which tables and plots select from them."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import pandas as pd

from banditlab.errors import UsageError, unknown
from banditlab.harness.results.runs import Run
from banditlab.harness.specs.keys import planned_runs

METRICS = {
    "regret": "Cumulative regret",
    "realised_regret": "Cumulative realised regret",
    "reward": "Cumulative reward",
}
"""Each metric, and its name on an axis."""
_Value = TypeVar("_Value")


class RunSet:
    def __init__(self, finished: list[Run], record: dict[str, Any]) -> None:
        self._finished, planned = finished, planned_runs(record)
        self.arm_names = {entry["label"]: entry.get("arm_names") for entry in record["envs"]}
        self.planned_seeds = Counter((key.env, key.agent) for key in planned)
        self.envs = list(dict.fromkeys(key.env for key in planned))
        self.agents = list(dict.fromkeys(key.agent for key in planned))

    def __iter__(self) -> Iterator[Run]:
        return iter(self._finished)

    def on(self, env: str) -> list[Run]:
        return [run for run in self if run.key.env == env]

    def seeds_of(self, env: str | None, agent: str | None) -> list[Run]:
        runs = self.on(pick("environment", env, [run.key.env for run in self]))
        agent = pick("agent", agent, [run.key.agent for run in runs])
        return [run for run in runs if run.key.agent == agent]

    def by_agent(
        self, env: str, value: Callable[[Run], _Value], *diagnostics: str
    ) -> dict[str, list[_Value]]:
        """`value` of each run with these `diagnostics`, under a label that counts missing runs."""
        known = self.diagnostics(env)
        for diagnostic in diagnostics:
            if diagnostic not in known:
                raise UsageError(unknown("diagnostic", diagnostic, known))
        runs, found = self.on(env), {}
        for (planned_env, agent), planned in self.planned_seeds.items():
            if planned_env != env:
                continue
            own = [run for run in runs if run.key.agent == agent]
            missing = planned - len(own)
            label = f"{agent} ({missing} of {planned} runs missing)" if missing else agent
            seeds = [value(run) for run in own if set(diagnostics) <= set(run.digest.diagnostics)]
            if seeds or not diagnostics:
                found[label] = seeds
        return found

    def ranking(self, env: str) -> list[str]:
        """The agents that finished a run, best first."""
        metric = self.metric(None, env)
        totals = pd.Series(
            [run.digest.curves[metric].iloc[-1] for run in self.on(env)],
            index=[run.key.agent for run in self.on(env)],
            dtype=float,
        )
        means = totals.groupby(level=0, sort=False).mean()
        return list(means.sort_values(ascending=metric == "regret").index)

    def arm_shares(self, env: str | None, agent: str | None) -> pd.DataFrame:
        shares = [run.arm_shares() for run in self.seeds_of(env, agent)]
        mean = pd.concat(shares).fillna(0).groupby(level=0).mean().sort_index(axis=1)
        return mean.rename_axis(index="step", columns="action")

    def diagnostics(self, env: str) -> list[str]:
        return list(dict.fromkeys(name for run in self.on(env) for name in run.digest.diagnostics))

    def knows_regret(self, env: str) -> bool:
        return all(run.digest.curves["regret"].notna().all() for run in self.on(env))

    def metric(self, asked: str | None, env: str) -> str:
        """The one asked for; by default regret, or reward where regret is unknown."""
        known = self.knows_regret(env)
        metric = pick("metric", asked or ("regret" if known else "reward"), list(METRICS))
        if metric != "reward" and not known:
            raise UsageError(f"regret is unknown: {env!r} does not report expected_rewards")
        return metric


def pick(kind: str, given: _Value | None, known: list[_Value]) -> _Value:
    """`given`, which may be left out if there is only one choice."""
    choices = list(dict.fromkeys(known))
    if given is None and len(choices) > 1:
        raise UsageError(f"choose an {kind} from {', '.join(map(repr, choices))}")
    if given is not None and given not in choices:
        raise UsageError(unknown(kind, given, choices))
    return choices[0] if given is None else given
