"""The forms in which a policy can be given, each turned into rows × arms probabilities."""

import inspect
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from banditlab.agents import AGENTS
from banditlab.agents.access import was_fitted
from banditlab.data.reading.cells import MISSING_LABELS, as_text, find_column, simplified
from banditlab.data.typing.targets import class_indices, sorted_classes
from banditlab.errors import UsageError
from banditlab.loading import load_agent
from banditlab.offline.fitting import is_agent_file, is_instance
from banditlab.offline.items import offered
from banditlab.offline.logged import Logged
from banditlab.offline.overlap import has_learned
from banditlab.offline.pairing import Pairing
from banditlab.offline.training import new_agent
from banditlab.plugins.calls import signature_of
from banditlab.plugins.spec import Spec, parse_spec

_ROUNDING = 1e-3  # that a sum may be off by
_NEGLIGIBLE = 1e-3  # share of play on arms that the log lacks


class Given(NamedTuple):
    probabilities: np.ndarray
    has_seen_rows: bool = False
    """Whether it is an agent that has learned some of the log."""


Policy = Spec | Given
"""One to learn by cross-fitting, or one that is ready."""


def read_policies(given: Any, log: Logged) -> dict[str, Policy]:
    """From one policy, a list of them, or a mapping from labels to them."""
    if isinstance(given, Mapping) and "target" not in given:
        entries = [(str(label), policy) for label, policy in given.items()]
    else:
        is_list = isinstance(given, list | tuple) and not _is_by_row(given, log)
        listed = given if is_list else [given]
        entries = [(label_of(policy, place), policy) for place, policy in enumerate(listed, 1)]
    policies: dict[str, Policy] = {}
    for label, policy in entries:
        if label in policies:
            raise UsageError(f"two policies are called {label!r}; give each its own label")
        policies[label] = read_policy(label, policy, log)
    return policies


def read_policy(label: str, policy: Any, log: Logged) -> Policy:
    try:
        return _read(policy, log)
    except UsageError as error:
        raise UsageError(f"policy {label!r}: {error}") from None


def column_of(log: Logged, name: str) -> pd.Series:
    """With the index of the table that the log was read from."""
    column = log.columns[find_column(name, log.columns)]
    return column if log.index is None else column.set_axis(log.index)


def read_means(given: Any, log: Logged) -> np.ndarray:
    """A reward model's, rows × arms. A DataFrame is matched by its index and its columns' names."""
    given, shape = _aligned(given, log), log.allowed.shape
    if isinstance(given, pd.DataFrame) and not isinstance(given.columns, pd.RangeIndex):
        arms = class_indices(list(given.columns), log.arm_names)
        if (arms >= 0).any():
            if sorted(arms) != list(range(shape[1])):
                raise UsageError(f"reward_model's columns must be the arms {log.arm_names}")
            given = given.iloc[:, arms.argsort()]
    means = np.asarray(given)
    if means.shape != shape or means.dtype.kind not in "iuf" or not np.isfinite(means).all():
        raise UsageError(f"reward_model must be a SPEC, or {shape[0]} × {shape[1]} finite numbers")
    return means


def _is_by_row(given: list | tuple, log: Logged) -> bool:
    return len(given) == len(log) and not (isinstance(given[0], str) and given[0] in AGENTS)


def label_of(policy: Any, place: int) -> str:
    if isinstance(policy, str | Mapping | Spec) and not is_agent_file(policy):
        return parse_spec(policy).label
    if isinstance(policy, str | Path):
        return str(policy)
    name = getattr(policy, "name" if isinstance(policy, pd.Series) else "__name__", None)
    return name if isinstance(name, str) and name != "<lambda>" else f"policy {place}"


def _read(policy: Any, log: Logged) -> Policy:
    if isinstance(policy, str) and policy not in AGENTS and _is_column(policy, log):
        policy = column_of(log, policy)
    elif is_agent_file(policy):
        policy = load_agent(policy)
    if is_instance(policy):
        if was_fitted(policy, log.digest):
            raise UsageError(
                "it was fitted on this very log, which would flatter it. Evaluate it on a later "
                "log, or give its SPEC, which is learned and scored on different rows"
            )
        pairing = Pairing(offered(policy, log.arm_table), log)
        found = pairing.probabilities(np.arange(len(log)), _masks_for(pairing.arm_names, log))
        return Given(_on_logged_arms(found, pairing.arm_names, log), has_learned(pairing))
    if _takes_rows(policy):
        rows = log.context_columns
        rows = rows.set_axis(pd.RangeIndex(len(rows)))
        return Given(_on_logged_arms(*_from_values(_in_order(policy(rows), rows.index), log), log))
    if isinstance(policy, str | Mapping | Spec) or callable(policy):
        spec = parse_spec(policy)
        new_agent(spec, log, seed=0)  # so that a mistake shows before any training
        return spec
    return Given(_on_logged_arms(*_from_values(_aligned(policy, log), log), log))


def _masks_for(names: list[str], log: Logged) -> np.ndarray:
    """Rows × an agent's arms."""
    if log.available is None:
        return np.broadcast_to(True, (len(log), len(names)))
    arms = class_indices(names, log.arm_names)
    masks = log.playable[:, arms] & (arms >= 0)
    if not (has_arm := masks.any(axis=1)).all():
        raise UsageError(f"it knows none of the arms available in row {has_arm.argmin() + 1}")
    return masks


def _aligned(given: Any, log: Logged) -> Any:
    """By its index, if that is the log's own in another order. A fresh index says nothing."""
    fresh = pd.RangeIndex(len(log))
    if not isinstance(given, pd.Series | pd.DataFrame) or given.index.equals(fresh):
        return given
    if log.index is None and _in_order(given, fresh) is not given:
        raise UsageError(
            "its index is not in order, and a file has none to match it with. If its rows are in "
            "the file's order, add .reset_index(drop=True); if they were sorted since, "
            ".sort_index()"
        )
    return given if log.index is None else _in_order(given, log.index)


def _in_order(given: Any, index: pd.Index) -> Any:
    if not isinstance(given, pd.Series | pd.DataFrame) or given.index.equals(index):
        return given
    is_unique = given.index.is_unique and index.is_unique
    is_reordered = len(index) == len(given) and index.isin(given.index).all()
    if is_reordered and not is_unique:
        raise UsageError(
            "its rows are in another order than the log's, and their index repeats, so they cannot "
            "be matched. Give the table .reset_index(drop=True) before you read it"
        )
    return given.loc[index] if is_reordered else given


def _is_column(name: str, log: Logged) -> bool:
    return simplified(name) in map(simplified, log.columns)


def _takes_rows(policy: Any) -> bool:
    """A function of one argument; an agent's factory takes two."""
    if not callable(policy) or inspect.isclass(policy):
        return False
    parameters = signature_of(policy).parameters.values()
    return sum(p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD for p in parameters) < 2


def _from_values(given: Any, log: Logged) -> tuple[np.ndarray, list[str]]:
    """Rows × its arms, and their names."""
    try:
        shape = np.shape(given)
    except ValueError:
        raise UsageError("its rows of probabilities differ in length") from None
    if len(shape) not in (1, 2) or shape[0] != len(log):
        raise UsageError(
            f"it must give an action, or a probability for each arm, for each of the log's "
            f"{len(log):,} rows, not shape {shape}"
        )
    if len(shape) == 1:
        return _from_actions(pd.Series(given), log)
    names = log.arm_names
    if isinstance(given, pd.DataFrame) and not isinstance(given.columns, pd.RangeIndex):
        names = [str(name) for name in given.columns]
    elif shape[1] != len(names):
        raise UsageError(
            f"it has {shape[1]} columns, and the log has the {len(names)} arms {names}"
        )
    return _checked(given), names


def _from_actions(actions: pd.Series, log: Logged) -> tuple[np.ndarray, list[str]]:
    text = as_text(actions, MISSING_LABELS - {name.lower() for name in log.arm_names})
    if text.null_count:
        raise UsageError(f"its action is missing in row {text.is_null().index(True).as_py() + 1}")
    names, codes = sorted_classes(text)
    positions = list(map(str, range(len(log.arm_names))))
    are_positions = set(names) <= set(positions) and not any(map(str.isdigit, log.arm_names))
    if are_positions and actions.dtype.kind in "iu":
        names = [log.arm_names[int(name)] for name in names]
    if len(names) > len(log.arm_names):
        _refuse_unlogged(names, class_indices(names, log.arm_names)[codes] < 0, codes, log)
    return codes[:, None] == np.arange(len(names)), names


def _checked(given: Any) -> np.ndarray:
    try:
        probabilities = np.asarray(given, float)
    except (TypeError, ValueError):
        raise UsageError("its probabilities must be numbers") from None
    sums = probabilities.sum(axis=1)
    if (wrong := ~(np.abs(sums - 1) <= _ROUNDING) | (probabilities < 0).any(axis=1)).any():
        row = int(wrong.argmax())
        raise UsageError(
            f"its probabilities must be at least 0 and sum to 1, but in row {row + 1} they are "
            f"{probabilities[row].round(4)}, which sum to {sums[row]:.4g}"
        )
    return probabilities


def _on_logged_arms(probabilities: np.ndarray, names: list[str], log: Logged) -> np.ndarray:
    arms = class_indices(names, log.arm_names)
    had_a_chance = log.counts > 0 if log.available is None else log.available.sum(axis=0) > 0
    is_logged = (arms >= 0) & had_a_chance[arms]
    elsewhere = probabilities[:, ~is_logged]
    if elsewhere.sum() > (_NEGLIGIBLE * len(log) if probabilities.dtype != bool else 0):
        likeliest = np.flatnonzero(~is_logged)[elsewhere.argmax(axis=1)]
        _refuse_unlogged(names, elsewhere.sum(axis=1), likeliest, log)
    arranged = probabilities
    if names != log.arm_names:
        arranged = np.zeros(log.allowed.shape, probabilities.dtype)
        for own in np.flatnonzero(is_logged):
            arranged[:, arms[own]] += probabilities[:, own]
    if log.available is not None and (barred := (arranged > _ROUNDING) & ~log.available).any():
        row, arm = divmod(int(barred.argmax()), barred.shape[1])
        raise UsageError(
            f"in row {row + 1} it plays the arm {log.arm_names[arm]!r}, which was not available "
            f"there. That happens in {barred.any(axis=1).sum():,} row(s)"
        )
    return arranged


def _refuse_unlogged(names: list[str], chances: np.ndarray, arms: np.ndarray, log: Logged) -> None:
    row = int(chances.argmax())
    played = [name for name, count in zip(log.arm_names, log.counts, strict=True) if count]
    raise UsageError(
        f"in row {row + 1} it plays the arm {names[arms[row]]!r}, which the log never did, so the "
        f"log cannot tell what that earns. Such arms get {chances.mean():.1%} of its play. The "
        f"log's arms are {', '.join(played[:30])}"
    )
