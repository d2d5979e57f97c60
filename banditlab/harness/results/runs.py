"""One finished run, and the digests of it that are small enough to keep for a thousand."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from banditlab.harness.play.tally import BUDGET, CHANGE, OUTCOME, diagnostic_names, named
from banditlab.harness.specs.keys import RunKey

_CURVE_POINTS = 250
_STRETCHES = 50
_FINAL_SHARE = 0.1

Reader = Callable[[], tuple[pd.DataFrame, float]]


class Digest(NamedTuple):
    curves: pd.DataFrame
    """Each metric's running total, at a few hundred rounds."""
    uniform_regret: float
    """What uniform play would have cost on the same rounds. It keeps no budget, so then NaN."""
    final_rate: float
    """The regret of a round, over the last tenth of them."""
    diagnostics: dict[str, float]
    """The mean of each extra column."""
    changes: list[int]
    """The rounds in which the agent noticed one."""
    expected_reward: float
    """The total of the played arms' means."""
    spending: dict[str, float]
    """The mean of each outcome."""
    budget: dict[str, float]
    """The agent's limits on those."""


@dataclass(frozen=True, eq=False)
class Run:
    key: RunKey
    seconds: float
    source: pd.DataFrame | Reader
    agent: Any = None
    """The trained agent or its file, if it was kept."""
    log: pd.DataFrame | Path | None = None
    """The same for its log."""

    def rounds(self) -> pd.DataFrame:
        return self.source if isinstance(self.source, pd.DataFrame) else self.source()[0]

    def unloaded(self, read: Reader) -> Self:
        """The same, holding only its digest."""
        return self.changed(source=read)

    def changed(self, **fields: Any) -> Self:
        """With the same rounds, which are not read again."""
        run = replace(self, **fields)
        vars(run)["digest"] = self.digest
        return run

    def curve(self, metric: str, per_round: bool = False) -> pd.Series:
        """The running total; or its mean for a round, in each stretch of rounds."""
        totals = self.digest.curves.get(metric, 0.0 * self.digest.curves["reward"])
        if not per_round:
            return totals
        ends = np.unique(np.append(0, stretch_ends(totals.index[-1])))
        return pd.Series(np.diff(np.append(0, totals[ends[1:]])) / np.diff(ends), ends[1:])

    @cached_property
    def digest(self) -> Digest:
        rounds = self.rounds()
        metrics = {name: rounds[name].to_numpy() for name in ("reward", "regret")}
        metrics["realised_regret"] = rounds["best_mean"].to_numpy() - metrics["reward"]
        outcomes = {x: rounds[y].to_numpy() for x, y in named(OUTCOME, rounds.columns).items()}
        metrics |= outcomes
        spacings = (space(1, len(rounds), _CURVE_POINTS) for space in (np.linspace, np.geomspace))
        kept = np.concatenate([*spacings, stretch_ends(len(rounds))])
        kept = np.unique(kept.round().astype(int))
        budget = {x: float(rounds[y].iloc[0]) for x, y in named(BUDGET, rounds.columns).items()}
        uniform = (rounds["best_mean"].to_numpy() - rounds["uniform_mean"].to_numpy()).sum()
        return Digest(
            pd.DataFrame(
                {name: values.cumsum()[kept - 1] for name, values in metrics.items()}, kept
            ),
            np.nan if budget else uniform,
            metrics["regret"][-max(1, int(_FINAL_SHARE * len(rounds))) :].mean(),
            {name: rounds[name].mean() for name in diagnostic_names(rounds.columns)},
            rounds["step"][rounds[CHANGE] > 0].tolist() if CHANGE in rounds else [],
            (rounds["best_mean"].to_numpy() - metrics["regret"]).sum(),
            {name: values.mean() for name, values in outcomes.items()},
            budget,
        )

    def arm_shares(self) -> pd.DataFrame:
        """Stretches of rounds × the actions that were played."""
        actions = self.rounds()["action"].to_numpy()
        arms, codes = np.unique(actions, return_inverse=True)
        ends, stretch = np.unique(stretch_ends(len(actions)), return_inverse=True)
        counts = np.bincount(stretch * len(arms) + codes, minlength=len(ends) * len(arms))
        counts = counts.reshape(len(ends), len(arms))
        return pd.DataFrame(counts / counts.sum(axis=1, keepdims=True), ends, arms)

    def diagnostic_by(self, name: str, by: str) -> pd.Series:
        """The mean of a column in each stretch of rounds or, late in the run, by another column."""
        rounds = self.rounds()
        if by == "step":
            return rounds[name].groupby(stretch_ends(len(rounds))).mean()
        return rounds[len(rounds) // 2 :].groupby(by)[name].mean()


def stretch_ends(rounds: int) -> np.ndarray:
    """For each round, the last round of its stretch."""
    length = -(-rounds // _STRETCHES)
    return np.minimum((np.arange(rounds) // length + 1) * length, rounds)
