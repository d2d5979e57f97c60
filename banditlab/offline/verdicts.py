"""Saying in plain words what a comparison shows, and what to doubt."""

import math
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from banditlab.display.numbers import number
from banditlab.offline.comparison import FEWEST_EFFECTIVE, Comparison
from banditlab.offline.intervals import Interval
from banditlab.offline.logged import Logged
from banditlab.offline.samples import effective_count

_LEAST_OVERLAP = 0.1  # of the effective rows that a uniform logger gives a single arm
_COUNTED = re.compile("visit|click|conversion|purchase|order|sale|sign-?up|booking|reward", re.I)
_FOR_POWER = (1.96 + 0.84) / 1.96  # a lift shows four times in five at this many half-widths
_SEGMENTS_NAMED = 8


@dataclass(frozen=True)
class Units:
    """As in "visits per 100 rows"."""

    outcome: str
    rows: int

    @classmethod
    def of(cls, log: Logged) -> Self:
        size = float(np.abs(log.rewards).mean())
        if np.isin(log.rewards, (0, 1)).all():
            is_noun = _COUNTED.fullmatch(log.outcome)
            outcome = f"{log.outcome.lower()}s" if is_noun else repr(log.outcome)
            return cls(outcome, 1000 if 0 < size < 0.01 else 100)
        return cls(repr(log.outcome), 100 if size < 0.1 else 1)

    @property
    def per(self) -> str:
        return f"per {self.rows:,} rows" if self.rows > 1 else "per row"

    def size(self, value: float) -> str:
        scaled = abs(value) * self.rows
        return number(float(f"{scaled:.2g}") if scaled < 100 else scaled)

    def range(self, low: float, high: float) -> str:
        fewer = "fewer" if self.rows > 1 else "less"
        if low >= 0 or high <= 0:
            least, most = map(self.size, sorted([abs(low), abs(high)]))
            return f"{least} to {most} {'more' if high > 0 else fewer} {self.outcome} {self.per}"
        return f"from {self.size(low)} {fewer} to {self.size(high)} more {self.outcome} {self.per}"


def findings(found: Comparison, judged: list[str], flattered: Collection[str]) -> Iterator[str]:
    """With no policy to judge, it is the best single arm that is."""
    log, units = found.scorer.log, Units.of(found.scorer.log)
    compared = len(judged) or len(found.rivals)
    intervals = found.intervals.among(compared)
    baseline = "the logged policy" if found.baseline.startswith("logged") else found.baseline
    for label in judged or [found.best_arm]:
        if label in flattered:
            yield f"There is no verdict on {label}, since it has learned from these rows."
            continue
        lift = found.lift(label, found.baseline, intervals)
        yield _finding(label, lift, baseline, units) + _rows_needed(lift, len(log), units)
        if judged and found.best_arm != found.baseline and not log.candidates_change:
            lift = found.lift_over_arm(label, intervals)
            yield _finding(label, lift, f"{found.best_arm}, the best single arm", units)
    if compared > 1:
        yield f"These ranges are widened, since {compared} policies were compared."


def segment_findings(table: pd.DataFrame, judged: list[str], by: str) -> Iterator[str]:
    for label in judged:
        own = table[table["policy"] == label]
        sides = {"ahead of": own["lift_low"] > 0, "behind": own["lift_high"] < 0}
        for side, is_clear in sides.items():
            if values := list(map(str, own["segment"][is_clear])):
                rest = len(values) - _SEGMENTS_NAMED
                named = ", ".join(values[:_SEGMENTS_NAMED]) + f" and {rest} more" * (rest > 0)
                yield f"{label} is clearly {side} the baseline where {by} is {named}."


def poor_overlap(label: str, found: Comparison) -> Iterator[str]:
    if (weighed := found.weighed(label)) is None:
        return
    weights, sample = weighed.weights, weighed.estimate.sample
    effective, lacking = effective_count(weights * sample.shares), 1 - sample.mean(weights)
    usual = effective_count(sample.shares) / len(found.scorer.log.arm_names)
    if lacking > max(3.5 * sample.standard_error(weights), 0.05):
        yield (
            f"poor overlap: the log seems never to make about {lacking:.0%} of the choices of "
            f"{label!r}, or its propensities are wrong. The interval allows any reward there"
        )
    elif effective < max(FEWEST_EFFECTIVE, _LEAST_OVERLAP * usual):
        yield (
            f"poor overlap: the estimate for {label!r} rests on {effective:,.0f} effective rows of "
            f"{len(sample):,}, with weights up to {weights.max():,.0f}"
        )


def _finding(label: str, lift: Interval, other: str, units: Units) -> str:
    size = units.range(lift.low, lift.high)
    if lift.low > 0 or lift.high < 0:
        return (
            f"{label} would have earned {'more' if lift.low > 0 else 'less'} than {other}: {size}."
        )
    if lift.low == lift.high:
        return f"On this log, {label} is the same as {other}."
    return f"This log cannot tell whether {label} is better than {other}: {size}."


def _rows_needed(lift: Interval, rows: int, units: Units) -> str:
    """To show a difference of the size estimated, or if that is slight, a fifth of the margin."""
    margin = (lift.high - lift.low) / 2
    if not (lift.low <= 0 <= lift.high and margin > 0):
        return ""
    size = min(max(abs(np.nan_to_num(lift.value)), margin / 5), margin)
    more = float(f"{rows * ((_FOR_POWER * margin / size) ** 2 - 1):.2g}")
    difference = f"{units.size(size)} {units.per}"
    return f" About {math.ceil(more):,} more rows would show a difference of {difference}."
