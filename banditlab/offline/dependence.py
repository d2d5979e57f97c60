"""Signs that a log's rows are not independent: repeated rows, and columns that name a unit."""

import heapq
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from banditlab.agents.batches import round_hashes
from banditlab.data.reading.records import LISTS, holds
from banditlab.offline.diagnosis import misfit
from banditlab.offline.logged import Logged

_WHO = (
    "user|customer|cust|client|visitor|member|account|session|device|cookie|household|patient|"
    "person|player|student|subscriber|shopper|buyer|store|shop|school|unit|subject"
)
_UNIT_NAME = re.compile(
    rf"(^|[\W_])({_WHO})[\W_]?(id|key|no|nr|number|hash|uuid|guid|name|code)$|^({_WHO}|uu?id)$",
    re.I,
)
_FEWEST_UNITS, _THRESHOLD = 10, 4.0
_MOST_PAIRS = 100_000


class Dependence(NamedTuple):
    units: np.ndarray | None
    """The log's own, or else its groups of repeated rows."""
    cautions: list[str]


def dependence(log: Logged) -> Dependence:
    if log.units is not None and log.units.max() < 0.95 * len(log):
        return Dependence(log.units, [])
    cautions, copies = list(_columns_like_units(log)), _copies(log)
    if copies is not None:
        cautions.append(
            f"rows are repeated: the {len(log):,} rows fall into {copies.max() + 1:,} groups that "
            "share their context, and their action more often than chance allows. Each group is "
            "treated as one unit. Remove duplicate rows, or name what rows share with unit"
        )
    return Dependence(log.units if copies is None else copies, cautions)


def _copies(log: Logged) -> np.ndarray | None:
    encoded, no_arm = log.features.rows, 0 * log.actions
    contexts = round_hashes(np.hstack([encoded.numbers, encoded.hot]), no_arm, no_arm)
    groups = pd.factorize(contexts)[0]
    for alike in (groups, *_by_measurements(encoded.numbers)):
        is_shared = alike.max() >= 3 * _FEWEST_UNITS and _share_actions(log, alike)
        if is_shared and (alike is groups or not _is_smooth(log, alike)) and not misfit(log, alike):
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


def _columns_like_units(log: Logged) -> Iterator[str]:
    contexts = set(log.context_columns)  # the others may be outcomes, so only their names tell
    for name, column in log.columns.items():
        is_number = column.dtype.kind in "iuf"
        if name in log.roles.values() or holds(column, (*LISTS, dict)):
            continue
        if is_number and (column[:1000].dropna() % 1).any():
            continue
        groups, values = pd.factorize(column, sort=is_number)
        if not _FEWEST_UNITS <= len(values) < 0.95 * (groups >= 0).sum():
            continue
        is_named = _UNIT_NAME.search(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", str(name)))
        # Where neighbouring numbers share actions too, the action follows a quantity.
        if is_named or (
            name in contexts
            and _share_actions(log, groups)
            and not (is_number and _is_smooth(log, groups))
        ):
            yield (
                f"the column {name!r} looks like a unit: {len(log):,} rows share its "
                f"{len(values):,} values. Such rows are not independent, so intervals are too "
                f"narrow and a learned policy is flattered. Name it with unit={name}"
            )


def _share_actions(log: Logged, groups: np.ndarray) -> bool:
    first, second = _neighbours(groups)
    is_pair = (groups[first] == groups[second]) & (groups[first] >= 0)
    return _agree_too_often(log, first[is_pair], second[is_pair])


def _is_smooth(log: Logged, groups: np.ndarray) -> bool:
    first, second = _neighbours(groups)
    is_pair = groups[first] != groups[second]
    return _agree_too_often(log, first[is_pair], second[is_pair])


def _neighbours(groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row and the next, in order of group. Within one the order is random, not the file's."""
    shuffled = np.random.default_rng(0).permutation(len(groups))
    order = shuffled[groups[shuffled].argsort(kind="stable")]
    return order[:-1], order[1:]


def _agree_too_often(log: Logged, first: np.ndarray, second: np.ndarray) -> bool:
    """For an action that is drawn afresh, agreement with another over its propensity averages 1."""
    first, second = (rows[:: 1 + len(rows) // _MOST_PAIRS] for rows in (first, second))
    weights = (
        np.ones(len(second)) if log.weights is None else log.weights[first] * log.weights[second]
    )
    excess = weights * ((log.actions[first] == log.actions[second]) / log.propensities[second] - 1)
    return bool(excess.sum() > max(_THRESHOLD * np.sqrt(excess @ excess), 0.1 * weights.sum()))
