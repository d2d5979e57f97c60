"""The same comparison for each segment of a log, and for each period."""

from dataclasses import replace

import numpy as np
import pandas as pd

from banditlab.data.reading.cells import find_column
from banditlab.data.reading.records import LISTS, holds
from banditlab.errors import UsageError
from banditlab.offline.comparison import Comparison
from banditlab.offline.folds import periods
from banditlab.offline.logged import Logged
from banditlab.offline.verdicts import Judge

_MOST_SEGMENTS, _MOST_FRACTIONS, _PERIODS = 1000, 20, 12


def segments_of(log: Logged, by: str) -> tuple[str, dict[object, np.ndarray]]:
    """The column's name, and the rows that have each value. A measurement is cut into fifths."""
    try:
        column = log.columns[name := find_column(by, log.columns)]
    except UsageError as error:
        raise UsageError(f"by: {error}") from None
    if holds(column, (*LISTS, dict)):
        column = column.map(str, na_action="ignore")
    count = column.nunique()
    if column.dtype.kind in "iuf":
        is_whole = not (column.dropna() % 1).any()
        if count > (_MOST_SEGMENTS if is_whole else _MOST_FRACTIONS):
            fifths = column.groupby(pd.qcut(column, 5, labels=False, duplicates="drop"))
            names = {i: f"{x.min():.6g} to {x.max():.6g}" for i, x in fifths}
            column = fifths.ngroup().map(dict(enumerate(names.values())))
            column = column.astype(pd.CategoricalDtype(list(dict.fromkeys(names.values()))))
        elif is_whole and column.abs().max() < 2**63:
            column = column.astype("Int64")
    elif count > _MOST_SEGMENTS:
        raise UsageError(f"by: {name!r} has {count:,} values, and the limit is {_MOST_SEGMENTS:,}")
    try:
        codes, values = pd.factorize(column, sort=True)
    except TypeError:  # of mixed types
        codes, values = pd.factorize(column)
    labels = [*values.tolist(), "(missing)"]
    groups = pd.Series(codes % len(labels)).groupby(codes % len(labels)).indices
    return name, {labels[code]: groups[code] for code in sorted(groups)}


def by_segment(judge: Judge, segments: dict[object, np.ndarray], compared: int) -> pd.DataFrame:
    whole, tables = judge.found, []
    intervals = whole.intervals.among(compared * len(segments))
    for value, rows in segments.items():
        if len(sample := whole.scorer.sample(rows)):
            part = replace(whole, sample=sample, intervals=intervals)
            tables.append(replace(judge, found=part, segments=len(segments)).table())
            tables[-1].insert(1, "segment", value)
    return pd.concat(tables, ignore_index=True)


def by_period(whole: Comparison, labels: list[str]) -> pd.DataFrame:
    """Each policy's lift in each period, at that period's middle time."""
    log, found = whole.scorer.log, []
    assert log.times is not None
    period = periods(log, _PERIODS)
    for own in range(period.max() + 1):
        rows = np.flatnonzero(period == own)
        part, time = replace(whole, sample=whole.scorer.sample(rows)), log.times[rows].median()
        found += [(x, time, *part.lift(x, whole.baseline, whole.intervals)) for x in labels]
    return pd.DataFrame(found, columns=["policy", "time", "lift", "low", "high"]).dropna()
