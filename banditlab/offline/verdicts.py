"""What a comparison shows. `wording.py` says it.

A claim rests on a sequential interval, since nobody can know how often the log has been looked at.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from banditlab.offline.comparison import FEWEST_EFFECTIVE, Comparison
from banditlab.offline.intervals import Interval, Intervals
from banditlab.offline.logged import Misfit
from banditlab.offline.samples import effective_count
from banditlab.offline.scoring import Arm

Word = Literal["more", "less", "unclear", "invalid"]

_LEAST_OVERLAP = 0.1  # of the effective rows that a uniform logger gives a single arm


class Flattered(NamedTuple):
    """An agent that has learned from the log's rows."""

    label: str


class NoAlternative(NamedTuple):
    """An arm that was never offered beside another."""

    arm: str


Flaw = Misfit | Flattered | NoAlternative


class Verdict(NamedTuple):
    lift: Interval
    """It holds at every look, and for all the policies that are compared."""
    at_one_look: Interval
    flaw: Flaw | None = None

    @property
    def word(self) -> Word:
        if self.flaw:
            return "invalid"
        return "more" if self.lift.low > 0 else "less" if self.lift.high < 0 else "unclear"


class Overlap(NamedTuple):
    lacking: float
    """The share of a policy's choices that the log never makes; 0 if that may be chance."""
    effective_rows: float
    rows: int
    largest_weight: float


@dataclass(frozen=True)
class Judge:
    found: Comparison
    policies: Collection[str]
    """The user's, but for the baseline."""
    flattered: Collection[str]
    misfit: Misfit | None
    segments: int = 1

    def compared(self, label: str) -> int:
        """Of two arms, one gains what the other loses, so they make one comparison."""
        return len(self.policies) if label in self.policies else max(len(self.found.rivals) - 1, 1)

    def over_baseline(self, label: str) -> Verdict:
        other = self.found.baseline
        always, once = (self.found.lift(label, other, x) for x in self._intervals(label))
        return Verdict(always, once, self.flaw(label) or self.flaw(other))

    def over_best_arm(self, label: str) -> Verdict:
        always, once = (self.found.lift_over_arm(label, x) for x in self._intervals(label))
        return Verdict(always, once, self.flaw(label) or self.flaw(self.found.best_arm))

    def table(self) -> pd.DataFrame:
        words = [self.over_baseline(label).word for label in self.found.choices]
        return self.found.table().assign(verdict=words)

    def flaw(self, label: str) -> Flaw | None:
        choice, log = self.found.choices[label], self.found.scorer.log
        if self.misfit or label in self.flattered:
            return self.misfit or Flattered(label)
        if isinstance(choice, Arm) and not log.is_alternative[choice.index]:
            return NoAlternative(log.arm_names[choice.index])
        return None

    def poor_overlap(self, label: str) -> Overlap | None:
        if (weighed := self.found.weighed(label)) is None:
            return None
        weights, sample = weighed.weights, weighed.estimate.sample
        effective, lacking = effective_count(weights * sample.shares), 1 - sample.mean(weights)
        usual = effective_count(sample.shares) / len(self.found.scorer.log.arm_names)
        lacking *= lacking > max(3.5 * sample.standard_error(weights), 0.05)
        if lacking or effective < max(FEWEST_EFFECTIVE, _LEAST_OVERLAP * usual):
            return Overlap(lacking, effective, len(sample), float(np.max(weights)))
        return None

    def _intervals(self, label: str) -> list[Intervals]:
        plain = Intervals(self.found.intervals.ends, False).among(
            self.compared(label) * self.segments
        )
        return [replace(plain, sequential=x) for x in (True, self.found.intervals.sequential)]
