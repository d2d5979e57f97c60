"""Off-policy evaluation: what would these policies have earned on a log's rows?"""

import warnings
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
from tqdm import tqdm

from banditlab.errors import UsageError, unknown
from banditlab.limits import MOST_LOG_CELLS
from banditlab.offline.comparison import compare
from banditlab.offline.cross_fitting import CrossFitting, Learned
from banditlab.offline.estimators import ESTIMATORS, MODELLED
from banditlab.offline.fitting import new_agent, require_log
from banditlab.offline.log import Log
from banditlab.offline.policies import Policy, read_policies
from banditlab.offline.report import Evaluation
from banditlab.offline.scoring import Scorer
from banditlab.options import whole_number
from banditlab.plugins.spec import Spec, parse_spec
from banditlab.threads import one_thread

_MOST_FOLDS = 100


def evaluate(
    log: Log,
    policies: Any = "bbb-thompson",
    *,
    estimator: str = "dr",
    clip: float | None = None,
    reward_model: Any = "bbb-thompson",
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
        estimator: `"ips"`, `"snips"`, `"dm"` or `"dr"`.
        clip: The largest weight that a row may have.
        reward_model: For `"dm"` and `"dr"`: a SPEC, or rows × arms mean rewards.
        folds: Each fold's rows are scored by agents that are trained on the others.
        seed: For the folds and the agents.
        progress: Whether to show progress on standard error.
    """
    _check(log, estimator, clip, folds, seed)
    with one_thread():
        given = read_policies(policies, log)
        model = _reward_model(reward_model, log) if estimator in MODELLED else None
        played, means = _learn(log, given, model, folds, seed, progress)
        scorer = Scorer(log, estimator, clip, means)
        report = compare(scorer, played, _method(estimator, clip, given, folds))
    for caution in report.cautions:
        if caution not in log._cautions:
            warnings.warn(caution, stacklevel=2)
    return report


def _check(log: Log, estimator: str, clip: object, folds: int, seed: int) -> None:
    require_log(log)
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


def _reward_model(given: Any, log: Log) -> Policy:
    if isinstance(given, str | dict) or callable(given):
        new_agent(spec := parse_spec(given), log, seed=0)
        return spec
    means, shape = np.asarray(given), (len(log), len(log.arm_names))
    if means.shape != shape or means.dtype.kind not in "iuf" or not np.isfinite(means).all():
        raise UsageError(f"reward_model must be a SPEC, or {shape[0]} × {shape[1]} finite numbers")
    return means


def _learn(
    log: Log, given: dict[str, Policy], model: Policy | None, folds: int, seed: int, progress: bool
) -> tuple[dict[str, Learned], np.ndarray | None]:
    """Each policy's probabilities, and the reward model's means."""
    specs = {label: spec for label, spec in given.items() if isinstance(spec, Spec)}
    twin, means = None, model
    if isinstance(model, Spec):
        twin = next(
            (x for x, spec in specs.items() if replace(spec, label=model.label) == model), None
        )
        means = np.empty((len(log), len(log.arm_names)))
    assert not isinstance(means, Spec)
    is_apart = isinstance(model, Spec) and twin is None
    total = min(folds, len(log)) * (len(specs) + is_apart)
    with tqdm(
        total=total, desc="Cross-fitting", unit=" fits", disable=not (progress and total)
    ) as bar:
        fitting = CrossFitting(log, folds, seed, bar.update)
        if isinstance(model, Spec) and is_apart and means is not None:
            fitting.reward_model(model, means)
        played = {
            label: fitting.policy(policy, means if label == twin else None)
            if isinstance(policy, Spec)
            else Learned(policy, 0.0)
            for label, policy in given.items()
        }
    return played, means


def _method(estimator: str, clip: float | None, given: dict[str, Policy], folds: int) -> str:
    method = f"Reward a row by {ESTIMATORS[estimator]}, with 95% intervals."
    if clip is not None:
        method += f" Weights are clipped at {clip:g}."
    if any(isinstance(policy, Spec) for policy in given.values()):
        method += f" Agents are learned and scored on different rows, in {folds} folds."
    return method
