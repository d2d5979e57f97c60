"""Columns that should not be features, since they give away the answer or belong to a log."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from banditlab.data.encoding.features import CategoryColumn, NumberColumn
from banditlab.data.typing.encoded import Features

PROPENSITY_NAME = re.compile(r"propensit|pscore|^(\w+[ _])?(p|prob|probability|chance)$", re.I)
_ACTION_NAME = re.compile(
    r"(^|[\s_])(action|arm|treatment|variant|offer|offered|shown|segment|item.id)$", re.I
)
_OUTCOME_NAME = re.compile(r"reward|click|conver|bought|purchase|visit|respon|success", re.I)
_FEWEST_ROWS, _SAMPLE_ROWS, _BINS = 60, 50_000, 32
_BY_CHANCE = np.log(1e-9)


def log_column(features: Features, label: str) -> str | None:
    """A column whose name suggests that this table, with that label, is a log."""
    for column in features.encoder.columns:
        is_chance = isinstance(column, NumberColumn) and 0 < column.median <= 1
        is_action = _ACTION_NAME.search(column.name) and _OUTCOME_NAME.search(label)
        if (is_chance and PROPENSITY_NAME.search(column.name)) or is_action:
            return column.name
    return None


def recoding(features: Features, classes: np.ndarray) -> Iterator[str]:
    """The columns that have one value for each class, and so only rename the classes."""
    classes = classes[_sample(len(classes))]
    count = len(np.unique(classes))
    for column, groups in _binned(features, exactly=True):
        pairs = len(np.unique(groups * (classes.max() + 1) + classes))
        if pairs == count == groups.max() + 1 and len(classes) >= 10 * count:
            yield column.name


def giving_away(features: Features, arms: np.ndarray, rewards: np.ndarray) -> Iterator[str]:
    """The columns that tell the reward, whatever the arm, as a later outcome would."""
    rows = _sample(len(arms))
    arms, ranks = arms[rows], pd.Series(rewards[rows]).rank().to_numpy()
    pays = ranks > ranks.min()
    if not pays.any():
        return
    for column, groups in _binned(features):
        sizes = np.bincount(groups)
        left = ranks - (np.bincount(groups, ranks) / sizes)[groups]
        explains = (
            len(ranks) >= max(10 * len(sizes), _FEWEST_ROWS) and left.var() < 0.05 * ranks.var()
        )
        # As spending, which is mostly 0, shows a visit.
        is_unusual = groups != sizes.argmax()
        shows = pays[is_unusual].all() and is_unusual.sum() * np.log(pays.mean()) < _BY_CHANCE
        if explains or (shows and (np.bincount(arms[is_unusual]) >= 5).sum() > 1):
            yield column.name


def _sample(rows: int) -> slice:
    return slice(None, None, -(-rows // _SAMPLE_ROWS))


def column_values(
    features: Features, sample: np.ndarray | slice
) -> Iterator[tuple[NumberColumn | CategoryColumn, np.ndarray, bool]]:
    """Each column of numbers or categories, its values in these rows, and whether it is numbers."""
    rows = features.rows
    hot = iter(rows.hot[sample].T)
    for column, span in zip(features.encoder.columns, rows.spans, strict=True):
        if isinstance(column, CategoryColumn):
            yield column, next(hot), False
        elif isinstance(column, NumberColumn):
            slot = rows.number_positions.searchsorted(span.start)
            values = rows.numbers[sample, slot]
            if column.flags_gaps:
                values = np.where(rows.numbers[sample, slot + 1], -np.inf, values)
            yield column, values, True


def _binned(
    features: Features, exactly: bool = False
) -> Iterator[tuple[NumberColumn | CategoryColumn, np.ndarray]]:
    """Each column, and the group of each sampled row: its level, its value or its quantile."""
    for column, values, is_number in column_values(features, _sample(len(features.rows))):
        if is_number and not exactly:
            edges = np.quantile(values, np.linspace(0, 1, _BINS + 1), method="lower")
            values = np.unique(edges).searchsorted(values)
        yield column, np.unique(values, return_inverse=True)[1]
