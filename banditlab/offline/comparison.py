"""Setting policies beside the logged one and the best single arm, and saying what that shows."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from banditlab.offline.cross_fitting import Learned
from banditlab.offline.estimators import Estimate, as_logged, effective_rows, standard_error
from banditlab.offline.intervals import MISS, Interval, lift_interval, reward_ends, value_interval
from banditlab.offline.log import Log
from banditlab.offline.report import Evaluation
from banditlab.offline.scoring import Scorer, Weighed

_FEWEST_EFFECTIVE = 30
_LEAST_OVERLAP = 0.1  # of the effective rows that a uniform logger gives a single arm


def compare(scorer: Scorer, policies: dict[str, Learned], method: str) -> Evaluation:
    """With no policy, it is the single arms that are judged."""
    log, ends = scorer.log, reward_ends(scorer.log.rewards)
    logged = as_logged(log.rewards)
    best_name, best = max(scorer.arms(), key=lambda arm: np.nan_to_num(arm[1].estimate.value))
    rows, findings = [], []
    cautions = [*log._all_cautions(), *_misfits(scorer)]
    compared = len(policies) or np.count_nonzero(log._counts)

    def add(label: str, weighed: Weighed, is_judged: bool) -> None:
        rows.append(_row(label, weighed, logged, best.estimate, ends))
        if is_judged:
            cautions.extend(_poor_overlap(label, weighed, log))
            lift = lift_interval(weighed.estimate, logged, ends, MISS / compared)
            findings.append(_finding(label, lift, "the logged policy"))

    for label, learned in policies.items():
        add(label, weighed := scorer.policy(learned), is_judged=True)
        lift = lift_interval(weighed.estimate, best.estimate, ends, MISS / compared)
        findings.append(_finding(label, lift, f"always {best_name}, the best single arm"))
    add(_apart("logged", policies), Weighed(logged.weights, logged), is_judged=False)
    add(_apart("uniform", policies), scorer.uniform(), is_judged=False)
    for name, weighed in scorer.arms():
        add(_apart(f"always {name}", policies), weighed, not policies and name == best_name)
    if compared > 1:
        findings.append(f"These ranges are widened, since {compared} policies were compared.")
    return Evaluation(pd.DataFrame(rows), len(policies), method, findings, cautions, log.describe())


def _apart(label: str, taken: dict[str, Any]) -> str:
    return f"{label} (baseline)" if label in taken else label


def _row(
    label: str, weighed: Weighed, logged: Estimate, best: Estimate, ends: np.ndarray
) -> dict[str, Any]:
    row: dict[str, Any] = {"policy": label, **value_interval(weighed.estimate, ends)._asdict()}
    row["effective_rows"] = effective_rows(weighed.weights)
    row["largest_weight"] = weighed.weights.max()
    for name, other in (("lift", logged), ("lift_over_arm", best)):
        found = lift_interval(weighed.estimate, other, ends)
        row |= zip((name, f"{name}_low", f"{name}_high"), found, strict=True)
    return row


def _finding(label: str, lift: Interval, other: str) -> str:
    size = f"{lift.low:+.3g} to {lift.high:+.3g} a row"
    if lift.low > 0 or lift.high < 0:
        return (
            f"{label} would have earned {'more' if lift.low > 0 else 'less'} than {other}: {size}."
        )
    return f"This log cannot tell whether {label} is better than {other}: {size}."


def _poor_overlap(label: str, weighed: Weighed, log: Log) -> Iterator[str]:
    effective = effective_rows(weighed.weights)
    lacking = 1 - weighed.weights.mean()
    if lacking > max(3 * standard_error(weighed.weights), 0.05):
        yield (
            f"poor overlap: the log seems never to make about {lacking:.0%} of the choices of "
            f"{label!r}, or its propensities are wrong. The interval allows any reward there"
        )
    elif effective < max(_FEWEST_EFFECTIVE, _LEAST_OVERLAP * len(log) / len(log.arm_names)):
        yield (
            f"poor overlap: the estimate for {label!r} rests on {effective:,.0f} effective rows of "
            f"{len(log):,}, with weights up to {weighed.weights.max():,.0f}"
        )


def _misfits(scorer: Scorer) -> Iterator[str]:
    """With true propensities, no arm's weights can average more than 1."""
    for name, (weights, _) in scorer.arms():
        if weights.mean() - 1 > 4 * standard_error(weights) + 0.05:
            yield (
                f"the propensities do not fit the actions: {name!r} was played "
                f"{weights.mean():.2f} times as often as they imply. Each must be the chance "
                "of the action that was taken, and rows must not have been filtered"
            )
            return
