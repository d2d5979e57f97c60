"""An experiment's finished runs, and the ways in which tables and plots select from them."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import pandas as pd

from banditlab.display.numbers import number
from banditlab.display.statistics import paired_p_value
from banditlab.errors import UsageError, unknown
from banditlab.harness.results.runs import Run
from banditlab.harness.specs.keys import planned_runs
from banditlab.outcomes import TOLERANCE

REGRETS = "regret", "realised_regret"
METRICS = *REGRETS, "reward"
"""Each outcome is one too. More is better only of the reward."""
_LARGE_GAP = 0.1  # of an agent's reward, on every seed, however few they are
_Value = TypeVar("_Value")


class Label(str):
    """An agent's, in a legend. It counts missing runs, and gives any spending."""

    place: int


class RunSet:
    def __init__(
        self, finished: list[Run], record: dict[str, Any], order: list[str] | None
    ) -> None:
        self._finished, planned = finished, planned_runs(record)
        self.arm_names = {entry["label"]: entry.get("arm_names") for entry in record["envs"]}
        self.planned_seeds = Counter((key.env, key.agent) for key in planned)
        self.envs = list(dict.fromkeys(key.env for key in planned))
        self.agents = list(dict.fromkeys(key.agent for key in planned))
        self.order = order or self.agents
        """An agent's place in this gives it its colour, in every figure and after `select`."""
        self.steps = record["steps"]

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
    ) -> dict[Label, list[_Value]]:
        """`value` of each run with these `diagnostics`."""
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
            notes = [f"{missing} of {planned} runs missing"] * bool(missing)
            notes += self.spending_notes(env, agent)
            label = Label(f"{agent} ({'; '.join(notes)})" if notes else agent)
            label.place = self.order.index(agent)
            seeds = [value(run) for run in own if set(diagnostics) <= set(run.digest.diagnostics)]
            if seeds or not diagnostics:
                found[label] = seeds
        return found

    def totals(self, env: str, metric: str) -> pd.DataFrame:
        """Seeds × the agents that finished a run."""
        return self._by_seed(env, lambda run: run.curve(metric).iloc[-1])

    def outcomes(self, env: str) -> list[str]:
        return list(dict.fromkeys(name for run in self.on(env) for name in run.digest.spending))

    def budgets(self, env: str) -> dict[str, dict[str, float]]:
        """Of the agents that have one."""
        return {run.key.agent: run.digest.budget for run in self.on(env) if run.digest.budget}

    def spending(self, env: str, agent: str, outcome: str) -> float:
        own = (run.digest.spending for run in self.on(env) if run.key.agent == agent)
        return float(pd.Series([x.get(outcome, 0.0) for x in own], dtype=float).mean())

    def keeps(self, env: str, agent: str, budget: dict[str, float]) -> bool:
        return all(
            self.spending(env, agent, x) <= y + TOLERANCE * abs(y) for x, y in budget.items()
        )

    def spent(self, env: str, agent: str, outcome: str) -> str:
        """As in "0.0019 of 0.002"."""
        spent = number(self.spending(env, agent, outcome))
        if (limit := self.budgets(env).get(agent, {}).get(outcome)) is None:
            return spent
        is_over = not self.keeps(env, agent, {outcome: limit})
        return f"{spent} of {number(limit)}" + ", over budget" * is_over

    def spending_notes(self, env: str, agent: str) -> list[str]:
        """Where any agent has a budget, every agent's result is shown with what it spent."""
        limited = dict.fromkeys(name for budget in self.budgets(env).values() for name in budget)
        return [f"{name} {self.spent(env, agent, name)}" for name in limited]

    def styles(self, labels: Iterable[Label]) -> list[Any]:
        from banditlab.display.drawing import line_styles  # late, as it loads matplotlib

        return [line_styles(len(self.order))[label.place] for label in labels]

    def arm_shares(self, env: str | None, agent: str | None) -> pd.DataFrame:
        shares = [run.arm_shares() for run in self.seeds_of(env, agent)]
        mean = pd.concat(shares).fillna(0).groupby(level=0).mean().sort_index(axis=1)
        return mean.rename_axis(index="step", columns="action")

    def diagnostics(self, env: str) -> list[str]:
        return list(dict.fromkeys(name for run in self.on(env) for name in run.digest.diagnostics))

    def knows_regret(self, env: str) -> bool:
        return all(run.digest.curves["regret"].notna().all() for run in self.on(env))

    def metric(self, asked: str | None, env: str) -> str:
        """The one asked for; by default regret, or reward where regret is unknown or misleads."""
        known = self.knows_regret(env)
        if asked is None:
            return "regret" if known and not self.regret_misleads(env) else "reward"
        if pick("metric", asked, [*METRICS, *self.outcomes(env)]) in REGRETS and not known:
            raise UsageError(
                f"regret is unknown: {env!r} does not report expected_rewards"
                + ", and expected_outcomes for a budget" * bool(self.budgets(env))
            )
        return asked

    def regret_misleads(self, env: str) -> bool:
        """Whether agents' regrets are against different best policies.

        That is so if their budgets differ. It may be so if actions change what is on offer, as by
        using up stock; and then the agent with the least regret may clearly earn less than another.
        """
        if len({str(sorted(run.digest.budget.items())) for run in self.on(env)}) > 1:
            return True
        earned = self._by_seed(env, lambda run: run.digest.expected_reward).dropna()
        if earned.empty:
            return False
        least = self.totals(env, "regret").loc[earned.index].mean().idxmin()
        gaps = (earned[earned.mean().idxmax()] - earned[least]).to_numpy()
        is_large = gaps.min() > _LARGE_GAP * earned[least].abs().max()
        return bool(
            is_large
            or (paired_p_value(gaps) < 0.05 and gaps.mean() > 1e-9 * earned[least].abs().max())
        )

    def _by_seed(self, env: str, value: Callable[[Run], float]) -> pd.DataFrame:
        found: dict[str, dict[int, float]] = {}
        for run in self.on(env):
            found.setdefault(run.key.agent, {})[run.key.seed] = value(run)
        return pd.DataFrame(found, dtype=float)


def axis_name(metric: str, per_round: bool = False) -> str:
    name = metric.replace("_", " ") if metric in METRICS else metric
    return f"Mean {name} a round" if per_round else f"Cumulative {name}"


def pick(kind: str, given: _Value | None, known: list[_Value]) -> _Value:
    """`given`, which may be left out if there is only one choice."""
    choices = list(dict.fromkeys(known))
    if given is None and len(choices) > 1:
        raise UsageError(f"choose an {kind} from {', '.join(map(repr, choices))}")
    if given is not None and given not in choices:
        raise UsageError(unknown(kind, given, choices))
    return choices[0] if given is None else given
