"""Off-policy evaluation: what would these policies have earned on a log's rows?"""

import warnings
from dataclasses import replace
from numbers import Real
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from banditlab.errors import UsageError, unknown
from banditlab.limits import MOST_LOG_CELLS
from banditlab.offline import diagnosis, wording
from banditlab.offline import folds as splitting
from banditlab.offline.breakdowns import by_period, by_segment, segments_of
from banditlab.offline.comparison import Comparison, choices_for
from banditlab.offline.cross_fitting import CrossFitting
from banditlab.offline.estimators import ESTIMATORS, MODELLED
from banditlab.offline.intervals import Intervals
from banditlab.offline.log import Log, contents
from banditlab.offline.logged import Logged
from banditlab.offline.policies import (
    Given,
    Policy,
    label_of,
    read_means,
    read_policies,
    read_policy,
)
from banditlab.offline.report import Evaluation, Findings
from banditlab.offline.samples import Sample
from banditlab.offline.scoring import Played, Scorer
from banditlab.offline.training import new_agent
from banditlab.offline.verdicts import Judge
from banditlab.options import whole_number
from banditlab.plugins.spec import Spec, parse_spec
from banditlab.threads import one_thread

_MOST_FOLDS, _USUAL_MODEL = 100, parse_spec("bbb-thompson")


def evaluate(
    log: Log,
    policies: Any = "auto",
    *,
    baseline: Any = None,
    by: str | None = None,
    sequential: bool = False,
    estimator: str = "dr",
    clip: float | None = None,
    reward_model: Any = None,
    folds: int = 5,
    seed: int = 0,
    progress: bool = True,
) -> Evaluation:
    """Estimate each policy's reward a row, beside the logged policy, uniform play and each arm.

    Args:
        policies: One policy, a list of them, or a mapping from labels to them. A policy is a SPEC,
            which is learned by cross-fitting; a trained agent or its file; rows × arms
            probabilities; an action for each row, or the name of a column of them; or a function
            from a DataFrame of the contexts to probabilities or actions.
        baseline: What the lift is over: one of the labels, an arm's name, or another policy. By
            default it is the logged policy.
        by: A column, for each of whose values `segments()` repeats the comparison.
        sequential: Whether the table's intervals must hold however often you look as the log
            grows. The verdict always does.
        estimator: `"ips"`, `"snips"`, `"dm"` or `"dr"`.
        clip: The largest weight that a row may have.
        reward_model: For `"dm"` and `"dr"`: a SPEC, or rows × arms mean rewards. By default it
            is `"auto"` if that is cross-fitted anyway, and otherwise `"bbb-thompson"`.
        folds: Each fold's rows are scored by agents that are trained on the others; or, if the
            log has a `time`, on the earlier ones.
        seed: For the folds and the agents.
        progress: Whether to show progress on standard error.
    """
    logged = contents(log)
    _check(logged, estimator, clip, folds, seed)
    segments = None if by is None else segments_of(logged, by)
    with one_thread():
        given = read_policies(policies, logged)
        base = _baseline(baseline, given, logged)
        model = _reward_model(reward_model, given, logged) if estimator in MODELLED else None
        flattered = [x for x, y in given.items() if isinstance(y, Given) and y.has_seen_rows]
        judged, flaw = [label for label in given if label != base], diagnosis.misfit(logged)

        def judge(log: Logged) -> Judge:
            played, means = _learn(log, given, model, folds, seed, progress)
            scorer = Scorer(log, estimator, clip, means, log.units)
            choices = choices_for(scorer, played)
            intervals = Intervals.of(log.rewards, bool(sequential or log.store))
            own = base or list(choices)[len(played)]
            whole = Comparison(scorer, choices, own, scorer.sample(), intervals)
            return Judge(whole, judged, flattered, flaw)

        far = diagnosis.far_rows(logged)
        without = judge(_without(logged, far)) if len(far) and not flaw else None
        whole = judge(logged)
        method = _method(whole.found, given, folds)
        outcomes = {
            name: _outcome(whole.found, values, model is not None, folds, seed)
            for name, values in logged.outcomes.items()
        }
        report = _report(whole, without, far, len(given), segments, method, outcomes)
    for caution in report.cautions:
        if caution not in logged.reading_cautions:
            warnings.warn(caution, stacklevel=2)
    return report


def _check(log: Logged, estimator: str, clip: object, folds: int, seed: int) -> None:
    if estimator not in ESTIMATORS:
        raise UsageError(unknown("estimator", estimator, ESTIMATORS))
    if clip is not None and not (isinstance(clip, Real) and float(clip) >= 1):
        raise UsageError(f"clip is the largest weight, and must be at least 1, not {clip!r}")
    if whole_number("folds", folds, least=2) > _MOST_FOLDS:
        raise UsageError(f"folds may be {_MOST_FOLDS} at most")
    whole_number("seed", seed, least=0)
    if not 2 <= len(log) <= MOST_LOG_CELLS // len(log.arm_names):
        raise UsageError(
            f"the log has {len(log):,} rows and {len(log.arm_names):,} arms. To evaluate, it needs "
            f"2 rows, and rows × arms may be {MOST_LOG_CELLS:,} at most"
        )


def _baseline(baseline: Any, given: dict[str, Policy], log: Logged) -> str | None:
    """Its label, or None for the logged policy. One that is new is added to `given`."""
    if isinstance(baseline, str):
        played = [name for name, count in zip(log.arm_names, log.counts, strict=True) if count]
        if baseline in [*given, "uniform", *(f"always {name}" for name in played)]:
            return baseline
        if baseline in played and baseline not in log.columns:
            return f"always {baseline}"
    if baseline is None or (isinstance(baseline, str) and baseline == "logged"):
        return None
    label = label_of(baseline, 0)
    label = "baseline" if label == "policy 0" or label in given else label
    try:
        given[label] = read_policy(label, baseline, log)
    except UsageError as error:
        raise UsageError(
            f"baseline must be a policy's label ({', '.join(given)}), an arm, a column or another "
            f"policy. As {error}"
        ) from None
    return label


def _reward_model(given: Any, policies: dict[str, Policy], log: Logged) -> Spec | np.ndarray:
    if given is None:
        own = (x for x in policies.values() if isinstance(x, Spec) and x.target == "auto")
        return next(own, _USUAL_MODEL) if log.times is None else _USUAL_MODEL
    if isinstance(given, str | dict) or callable(given):
        new_agent(spec := parse_spec(given), log, seed=0)
        return spec
    return read_means(given, log)


def _learn(
    log: Logged,
    given: dict[str, Policy],
    model: Spec | np.ndarray | None,
    count: int,
    seed: int,
    progress: bool,
) -> tuple[dict[str, Played], np.ndarray | None]:
    """Each policy's probabilities, and the reward model's means."""
    units = log.units
    specs = {label: spec for label, spec in given.items() if isinstance(spec, Spec)}
    folds = shuffled = splitting.at_random(len(log), units, count, seed)
    if specs and log.times is not None:
        folds = splitting.forward(log, units, count, seed)
    twin, means = None, np.empty(log.allowed.shape) if isinstance(model, Spec) else model
    if isinstance(model, Spec) and folds is shuffled:
        twin = next((x for x in specs if replace(specs[x], label=model.label) == model), None)
    total = len(folds) * len(specs) + len(shuffled) * (isinstance(model, Spec) and twin is None)
    with tqdm(
        total=total, desc="Cross-fitting", unit=" fits", disable=not (progress and total)
    ) as bar:
        sample = Sample.of(np.arange(len(log)), log.weights, units)
        fitting = CrossFitting(log, folds, sample, seed, bar.update)
        if isinstance(model, Spec) and twin is None and means is not None:
            replace(fitting, folds=shuffled).reward_model(model, means)
        played = {
            label: fitting.policy(policy, means if label == twin else None)
            if isinstance(policy, Spec)
            else Played(policy.probabilities)
            for label, policy in given.items()
        }
    return played, means


def _outcome(
    whole: Comparison, values: np.ndarray, is_modelled: bool, folds: int, seed: int
) -> pd.DataFrame:
    """The same policies' `mean`, `low` and `high`, with an outcome in the reward's place."""
    log = whole.scorer.log
    log = replace(log, rewards=values, outcomes={}, given_propensities=log.propensities)
    _, means = _learn(log, {}, _USUAL_MODEL if is_modelled else None, folds, seed, False)
    choices = {
        label: choice._replace(instability=0.0) if isinstance(choice, Played) else choice
        for label, choice in whole.choices.items()
    }
    intervals = Intervals.of(values, whole.intervals.sequential)
    own = replace(whole, scorer=replace(whole.scorer, log=log, means=means), choices=choices)
    weighed = map(own.weighed, choices)
    rows = [intervals.value(x.estimate) if x else [np.nan] * 3 for x in weighed]
    return pd.DataFrame(rows, list(choices), ["mean", "low", "high"])


def _without(log: Logged, rows: np.ndarray) -> Logged:
    is_out = np.isin(np.arange(len(log)), rows)
    weights = np.where(is_out, 0.0, 1.0 if log.weights is None else log.weights)
    return replace(
        log, weights=weights, rewards=np.where(is_out, np.median(log.rewards), log.rewards)
    )


def _report(
    judge: Judge,
    without: Judge | None,
    far: np.ndarray,
    policies: int,
    segments: tuple[str, dict[object, np.ndarray]] | None,
    method: str,
    outcomes: dict[str, pd.DataFrame],
) -> Evaluation:
    """`without` leaves out the `far` rows. With no policy to judge, the best single arm is."""
    whole, judged = judge.found, list(judge.policies)
    log, table, labels = whole.scorer.log, judge.table(), judged or [whole.best_arm]
    lines, by_value, cautions = list(wording.findings(judge, labels)), None, list(log.cautions)
    flaws = (judge.over_baseline(label).flaw for label in labels)
    said = list(dict.fromkeys(wording.cause(flaw) for flaw in flaws if flaw))
    if segments:
        by_value = by_segment(judge, segments[1], len(judged) or len(whole.rivals))
        lines += wording.segment_findings(by_value, judged, segments[0])
    for name, found in outcomes.items():
        table = table.join(found.add_prefix(f"{name}_"), on="policy", rsuffix="_outcome")
        lines += [] if said else [wording.outcome(name, found, x, whole.baseline) for x in labels]
    step = wording.next_step(judge, labels)
    if without:
        said.append(wording.far_rows(log, far))
        lines.append(f"But {said[-1]}. Without it:")
        lines += wording.findings(without, judged or [without.found.best_arm])
        table.loc[table["verdict"] != without.table()["verdict"], "verdict"] = "unclear"
        step = "Next: correct that reward if it is a mistake, and evaluate again."
    if tail := diagnosis.heavy_tail(without.found.scorer.log if without else log):
        cautions.append(wording.heavy_tail(*tail))
    return Evaluation(
        Findings(
            table=table,
            policies=policies,
            outcomes=list(outcomes),
            baseline=whole.baseline,
            verdict=[*lines, *log.notes, step],
            flaws=said,
            cautions=cautions,
            method=method,
            subject=_subject(log),
            units=wording.Units.of(log),
            by=segments[0] if segments else "",
            segments=by_value,
            over_time=None if log.times is None else by_period(whole, labels),
            log=log.describe(),
        )
    )


def _subject(log: Logged) -> str:
    subject = f"The outcome is {log.outcome!r}, in {len(log):,} rows of {PurePath(log.source).name}"
    for name, times in diagnosis.dates(log):
        first, last = times.min(), times.max()
        if times.dtype.kind != "M":
            return f"{subject}, with {name} from {first:.10g} to {last:.10g}."
        form = "%Y-%m-%d" if first.date() < last.date() else "%Y-%m-%d %H:%M"
        return f"{subject}, from {first:{form}} to {last:{form}}."
    return f"{subject}."


def _method(whole: Comparison, given: dict[str, Policy], folds: int) -> str:
    scorer, log = whole.scorer, whole.scorer.log
    learns = any(isinstance(policy, Spec) for policy in given.values())
    notes = {
        f"Reward a row by {ESTIMATORS[scorer.estimator]}, with 95% intervals.": True,
        "They hold however often you look.": whole.intervals.sequential,
        f"They allow for rows that share a {log.roles.get('unit', 'unit')!r}.": log.units
        is not None,
        f"Weights are clipped at {scorer.clip or 0:g}.": scorer.clip is not None,
        f"Agents are learned and scored on different rows, in {folds} folds.": learns
        and log.times is None,
        "Agents learn from the past and are scored on what follows, so their value and lift leave "
        "out the first period.": learns and log.times is not None,
        "Where a single arm was not available, it plays as the log did.": not log.allowed.all(),
    }
    return " ".join(note for note, applies in notes.items() if applies)
