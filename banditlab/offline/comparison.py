"""Setting policies beside a baseline and the best single arm."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from banditlab.offline.intervals import Interval, Intervals
from banditlab.offline.samples import Sample, effective_count
from banditlab.offline.scoring import LOGGED, UNIFORM, Arm, Choice, Played, Scorer, Weighed

FEWEST_EFFECTIVE = 30
COLUMNS = ["value", "low", "high", "effective_rows", "largest_weight"]
COLUMNS += [f"{name}{end}" for name in ("lift", "lift_over_arm") for end in ("", "_low", "_high")]


def choices_for(scorer: Scorer, policies: dict[str, Played]) -> dict[str, Choice]:
    """The policies, and then the logged one, uniform play and each single arm."""
    names = scorer.log.arm_names
    others: dict[str, Choice] = {"logged": LOGGED, "uniform": UNIFORM}
    others |= {f"always {names[arm]}": Arm(int(arm)) for arm in np.flatnonzero(scorer.log.counts)}
    return policies | {f"{x} (baseline)" if x in policies else x: y for x, y in others.items()}


@dataclass(frozen=True)
class Comparison:
    """On one sample of rows."""

    scorer: Scorer
    choices: dict[str, Choice]
    baseline: str
    sample: Sample
    intervals: Intervals

    @cached_property
    def rivals(self) -> dict[str, float]:
        """The value of each single arm that has enough rows to be called the best."""
        found = {}
        for label, choice in self.choices.items():
            if isinstance(choice, Arm):
                weights, estimate = self.scorer(choice, self.sample)
                is_known = effective_count(weights * self.sample.shares) >= FEWEST_EFFECTIVE
                is_known &= bool(self.scorer.log.is_alternative[choice.index])
                found[label] = is_known, np.nan_to_num(estimate.value, nan=-np.inf)
        any_is_known = any(is_known for is_known, _ in found.values())
        return {x: value for x, (is_known, value) in found.items() if is_known == any_is_known}

    @property
    def best_arm(self) -> str:
        return max(self.rivals, key=self.rivals.__getitem__)

    def weighed(self, label: str) -> Weighed | None:
        sample = self.scorer.scored(self.sample, self.choices[label])
        return self.scorer(self.choices[label], sample) if len(sample) else None

    def lift(self, label: str, other: str, intervals: Intervals) -> Interval:
        pair = self.choices[label], self.choices[other]
        if not len(sample := self.scorer.scored(self.sample, *pair)):
            return Interval(np.nan, np.nan, np.nan)
        if label == other:
            return Interval(0.0, 0.0, 0.0)
        return intervals.lift(*(self.scorer(choice, sample).estimate for choice in pair))

    def lift_over_arm(self, label: str, intervals: Intervals) -> Interval:
        """The best arm is picked on these very rows, which flatters it. So the upper end must hold
        for whichever arm is picked."""
        high = self.lift(label, self.best_arm, intervals.among(len(self.rivals))).high
        return self.lift(label, self.best_arm, intervals)._replace(high=high)

    def table(self) -> pd.DataFrame:
        rows = [[label, *self._row(label)] for label in self.choices]
        table = pd.DataFrame(rows, columns=["policy", *COLUMNS])
        weights = self.scorer.log.weights
        rows_in_all = len(self.sample) if weights is None else weights[self.sample.rows].sum()
        return table.assign(
            lift_percent=self.percent(table["lift"]), lift_total=table["lift"] * rows_in_all
        )

    def percent(self, lift: Any) -> Any:
        """Of the baseline's value. That means nothing unless all the rewards have one sign."""
        low, high = self.intervals.ends
        base = self.weighed(self.baseline)
        is_usable = base is not None and low * high >= 0 and base.estimate.value
        return 100 * lift / abs(base.estimate.value) if base and is_usable else lift * np.nan

    def _row(self, label: str) -> list[Any]:
        if (weighed := self.weighed(label)) is None:
            return [np.nan] * len(COLUMNS)
        weights, estimate = weighed
        return [
            *self.intervals.value(estimate),
            effective_count(weights * estimate.sample.shares),
            weights.max(),
            *self.lift(label, self.baseline, self.intervals),
            *self.lift_over_arm(label, self.intervals),
        ]
