"""Saying in plain words what a log shows, what it cannot, and what to do next."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from banditlab.display.numbers import number
from banditlab.offline.intervals import Interval
from banditlab.offline.logged import Logged, Misfit
from banditlab.offline.verdicts import Flattered, Flaw, Judge, Overlap, Verdict

_COUNTED = re.compile("visit|click|conversion|purchase|order|sale|sign-?up|booking|reward", re.I)
_FOR_POWER = (3.2 + 0.84) / 3.2  # a lift shows four times in five at this many half-widths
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


def outcome(name: str, found: pd.DataFrame, label: str, baseline: str) -> str:
    mean, low, high = map(number, found.loc[label])
    other = "the logged policy" if baseline.startswith("logged") else baseline
    return (
        f"{label} would have had {mean} of {name!r} per row, from {low} to {high}, against "
        f"{number(found['mean'][baseline])} for {other}."
    )


def findings(judge: Judge, labels: list[str]) -> Iterator[str]:
    found = judge.found
    log, units = found.scorer.log, Units.of(found.scorer.log)
    baseline = "the logged policy" if found.baseline.startswith("logged") else found.baseline
    if shared := judge.flaw(found.baseline):
        yield f"There is no verdict, since {cause(shared)}."
        return
    for label in labels:
        verdict = judge.over_baseline(label)
        if verdict.flaw:
            yield f"There is no verdict on {label}, since {cause(verdict.flaw)}."
            continue
        yield _finding(label, verdict, baseline, units) + _size(judge, verdict)
        has_rival = found.best_arm != found.baseline and not log.candidates_change
        if label in judge.policies and has_rival and not (own := judge.over_best_arm(label)).flaw:
            yield _finding(label, own, f"{found.best_arm}, the best single arm", units)
        if overlap := judge.poor_overlap(label):
            yield _poor_overlap(label, overlap)
    if (compared := judge.compared(labels[0])) > 1:
        yield f"These ranges are widened, since {compared} comparisons were made."


def next_step(judge: Judge, labels: list[str]) -> str:
    verdicts = {label: judge.over_baseline(label) for label in labels}
    if not (sound := {label: x for label, x in verdicts.items() if not x.flaw}):
        return "Next: put that right, and evaluate again."
    label = max(
        sound, key=lambda x: (sound[x].word == "more", sound[x].word != "less", sound[x].lift.value)
    )
    verdict, log = sound[label], judge.found.scorer.log
    if verdict.word == "more":
        return (
            f"Next: roll {label} out, and keep some random play so that the next log can check it."
        )
    if verdict.word == "less" or not verdict.lift.low < verdict.lift.high:
        return "Next: stay with the baseline, or try another policy."
    return f"Next: keep logging, since {_rows_needed(verdict.lift, len(log), Units.of(log))}."


def segment_findings(table: pd.DataFrame, judged: list[str], by: str) -> Iterator[str]:
    for label in judged:
        own = table[table["policy"] == label]
        for side, word in {"ahead of": "more", "behind": "less"}.items():
            if values := list(map(str, own["segment"][own["verdict"] == word])):
                rest = len(values) - _SEGMENTS_NAMED
                named = ", ".join(values[:_SEGMENTS_NAMED]) + f" and {rest} more" * (rest > 0)
                yield f"{label} is clearly {side} the baseline where {by} is {named}."


def cause(flaw: Flaw) -> str:
    """With what to check."""
    if isinstance(flaw, Misfit):
        return misfit(flaw)
    if isinstance(flaw, Flattered):
        return (
            f"the agent {flaw.label!r} seems to have learned from rows of this log, which flatters "
            "it. Evaluate it on other rows, or give its SPEC, which is learned and scored on "
            "different ones"
        )
    return (
        f"the arm {flaw.arm!r} was never an alternative: no row could have had either it or "
        "another arm. If its rows are a random holdout, list every arm as available, and give each "
        "row the chance that its action had before the holdout was drawn"
    )


def misfit(found: Misfit) -> str:
    often = f"{found.arm!r} was played {found.ratio:.3g} times as often as"
    if found.column is None and not found.is_in_time:
        return (
            f"the log has a sample ratio mismatch: {often} its propensities imply. Check "
            "that they are right, and that no rows were lost or filtered out"
        )
    place = f"{'during some' if found.is_in_time else 'for some values'} of {found.column!r}"
    place = place if found.column else "in some stretch of the rows"
    otherwise = ". If that column is known only after the action, name it in drop"
    return (
        f"the propensities do not fit the actions: {often} they imply, {place}. Check that each is "
        "the chance that the action had in its own row, and that no rows were filtered out"
        f"{'' if found.is_in_time else otherwise}"
    )


def withheld(found: Misfit) -> str:
    return (
        f"poor overlap: about {1 - found.ratio:.0%} of the rows seem never to get the arm "
        f"{found.arm!r}, or the propensities are wrong. List each row's arms with available"
    )


def heavy_tail(rows: int, share: float) -> str:
    return (
        f"the rewards are heavy-tailed: the {rows:,} most extreme rows make up {share:.0%} of "
        "their spread. Larger ones may be yet to come, so the intervals may be too narrow. Cap the "
        "rewards, or evaluate their logarithm too"
    )


def far_rows(log: Logged, rows: np.ndarray) -> str:
    places = np.flatnonzero(log.kept)[rows].tolist()
    named = [
        f"{log.rewards[row]:.10g} in {log.place_of(at)}"
        for row, at in zip(rows, places, strict=True)
    ]
    return (
        f"the reward of {', and of '.join(named)} is far beyond all others; check that it is real"
    )


def _finding(label: str, verdict: Verdict, other: str, units: Units) -> str:
    lift, once = verdict.lift, verdict.at_one_look
    size = units.range(lift.low, lift.high)
    if verdict.word != "unclear":
        return f"{label} would have earned {verdict.word} than {other}: {size}."
    if lift.low == lift.high:
        return f"On this log, {label} is the same as {other}."
    said = f"This log cannot tell whether {label} is better than {other}: {size}."
    if once.low > 0 or once.high < 0:
        side = "ahead" if once.low > 0 else "behind"
        said += f" It is {side} if this is the only look that you take, as planned beforehand."
    return said


def _size(judge: Judge, verdict: Verdict) -> str:
    found, lift = judge.found, verdict.lift.value
    if not lift or math.isnan(lift):
        return ""
    percent, total = found.percent(lift), float(f"{lift * found.scorer.log.total_weight:.2g}")
    share = "" if math.isnan(percent) else f"{percent:+,.1f}%, or "
    return f" The best estimate is {share}{'+' * (total > 0)}{number(total)} over the whole log."


def _poor_overlap(label: str, found: Overlap) -> str:
    if found.lacking:
        return (
            f"The overlap is poor: the log seems never to make about {found.lacking:.0%} of the "
            f"choices of {label}, so its range allows any reward there."
        )
    return (
        f"The overlap is poor: the range for {label} rests on {found.effective_rows:,.0f} "
        f"effective rows of {found.rows:,}, with weights up to {found.largest_weight:,.0f}."
    )


def _rows_needed(lift: Interval, rows: int, units: Units) -> str:
    """To show a difference of the size estimated, or if that is slight, a fifth of the margin."""
    margin = (lift.high - lift.low) / 2
    size = min(max(abs(np.nan_to_num(lift.value)), margin / 5), margin)
    more = float(f"{rows * ((_FOR_POWER * margin / size) ** 2 - 1):.2g}")
    difference = f"{units.size(size)} {units.per}"
    return f"about {math.ceil(more):,} more rows would show a difference of {difference}"
