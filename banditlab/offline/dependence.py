"""Signs that a log's rows are not independent: repeated rows, and columns that name a unit."""

import heapq
import re
from dataclasses import replace

import numpy as np
import pandas as pd

from banditlab.agents.batches import round_hashes
from banditlab.data.encoding.features import MOST_LEVELS
from banditlab.data.reading.records import LISTS, holds
from banditlab.offline.diagnosis import unbalanced
from banditlab.offline.logged import Logged
from banditlab.offline.samples import numbered_units

_WHO = (
    "user|customer|cust|client|visitor|member|account|session|device|cookie|household|patient|"
    "person|player|student|subscriber|shopper|buyer|store|shop|school|unit|subject"
)
_UNIT_NAME = re.compile(
    rf"(^|[\W_])({_WHO})[\W_]?(id|key|no|nr|number|hash|uuid|guid|name|code)$|^({_WHO}|uu?id)$",
    re.I,
)
_FEWEST_UNITS, _THRESHOLD, _LEAST_SHARING = 10, 4.0, 0.5
_MOST_PAIRS = 100_000


def unit_column(log: Logged) -> tuple[str, np.ndarray] | None:
    """Its name, and each row's unit.

    A unit's other columns, such as its age, share actions too, but less than the unit itself does.
    One that is named like a unit also counts if its values are too many to serve as a category.
    """
    contexts, found = set(log.context_columns), []  # the others may be outcomes
    for name, column in log.columns.items():
        is_number = column.dtype.kind in "iuf"
        if name in log.roles.values() or holds(column, (*LISTS, dict)):
            continue
        if is_number and (column[:1000].dropna().to_numpy(float) % 1).any():
            continue
        groups, values = pd.factorize(column, sort=is_number)
        if not _FEWEST_UNITS <= len(values) < 0.95 * (groups >= 0).sum():
            continue
        is_named = bool(_UNIT_NAME.search(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", str(name))))
        sharing = _sharing(log, groups) if is_named or name in contexts else 0.0
        # Where neighbouring numbers share actions too, the action follows a quantity.
        is_alike = sharing > _LEAST_SHARING and (
            is_named or not (is_number and _is_smooth(log, groups))
        )
        if is_alike or (is_named and (sharing or len(values) > MOST_LEVELS)):
            found.append((round(sharing, 1), is_named, -len(values), str(name)))
    if not found:
        return None
    name = max(found)[-1]
    return name, numbered_units(log.columns[name])


def copies(log: Logged) -> np.ndarray | None:
    """Each row's group, if rows are repeated."""
    encoded, no_arm = log.features.rows, 0 * log.actions
    contexts = round_hashes(np.hstack([encoded.numbers, encoded.hot]), no_arm, no_arm)
    groups = pd.factorize(contexts)[0]
    for alike in (groups, *_by_measurements(encoded.numbers)):
        sharing = _sharing(log, alike) if alike.max() >= 3 * _FEWEST_UNITS else 0.0
        is_shared = (
            sharing if alike is groups else sharing > _LEAST_SHARING and not _is_smooth(log, alike)
        )
        if is_shared and not unbalanced(replace(log, units=alike)):
            return alike
    # With few contexts, a log that was written twice shows only in its counts.
    rows = pd.Series(pd.factorize(round_hashes(groups[:, None], log.actions, log.rewards))[0])
    counts = np.bincount(rows)
    if len(set(counts)) > 10 and (times := np.gcd.reduce(counts)) > 1:
        return pd.factorize(rows * len(log) + rows.groupby(rows).cumcount() // times)[0]
    return None


def _by_measurements(numbers: np.ndarray) -> list[np.ndarray]:
    """After a join, copies differ in some columns. A finely measured one still shows them."""
    fine = (pd.factorize(x, sort=True)[0] for x in numbers.T[:50] if (x[:1000] % 1).any())
    repeating = (x for x in fine if 0.05 * len(x) < x.max() < 0.95 * len(x))
    return heapq.nlargest(1, repeating, key=np.max)


def _sharing(log: Logged, groups: np.ndarray) -> float:
    first, second = _neighbours(groups)
    is_pair = (groups[first] == groups[second]) & (groups[first] >= 0)
    return _agreement(log, first[is_pair], second[is_pair])


def _is_smooth(log: Logged, groups: np.ndarray) -> bool:
    first, second = _neighbours(groups)
    is_pair = groups[first] != groups[second]
    return _agreement(log, first[is_pair], second[is_pair]) > 0


def _neighbours(groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row and the next, in order of group. Within one the order is random, not the file's."""
    shuffled = np.random.default_rng(0).permutation(len(groups))
    order = shuffled[groups[shuffled].argsort(kind="stable")]
    return order[:-1], order[1:]


def _agreement(log: Logged, first: np.ndarray, second: np.ndarray) -> float:
    """From 0, if these pairs' actions may agree by chance, to 1 if they always agree.

    For an action that is drawn afresh, agreement with another over its propensity averages 1.
    """
    first, second = (rows[:: 1 + len(rows) // _MOST_PAIRS] for rows in (first, second))
    weights = (
        np.ones(len(second)) if log.weights is None else log.weights[first] * log.weights[second]
    )
    inverses = 1 / log.propensities[second]
    excess = weights * ((log.actions[first] == log.actions[second]) * inverses - 1)
    if excess.sum() <= max(_THRESHOLD * np.sqrt(excess @ excess), 0.1 * weights.sum()):
        return 0.0
    return float(excess.sum() / (weights @ (inverses - 1)))
