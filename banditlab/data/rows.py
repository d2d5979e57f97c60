"""Deciding which rows of a table are data."""

from collections.abc import Collection

import numpy as np
import pyarrow.compute as pc

from banditlab.data.cells import as_text
from banditlab.data.sources import Column, Source
from banditlab.errors import UsageError

_SUMMARY = "^((grand )?totals?|sum|average|mean):?$"


def choose_rows(
    source: Source, targets: list[int], missing: Collection[str]
) -> tuple[np.ndarray, dict[str, Column], list[str]]:
    """Whether to keep each row, the target columns by name, and notes on the rows left out."""
    positions = sorted({0, *targets})
    columns = dict(zip(positions, source.columns(positions), strict=True))
    name, target = source.names[targets[0]], as_text(columns[targets[0]], [])
    keep = np.any(
        [as_text(columns[p], missing).is_valid().to_numpy(False) for p in targets], axis=0
    )
    notes = []
    if not keep.all():
        spellings = ", ".join(map(repr, pc.unique(target.filter(~keep)).drop_null().to_pylist()))
        notes.append(f"skipped {(~keep).sum():,} row(s) where {name} is missing {spellings}")
    if source.separator and keep.any():
        first = pc.utf8_lower(as_text(columns[0], []))
        same = pc.and_(pc.equal(target, name), pc.equal(first, source.names[0].lower()))
        if same.true_count:
            keep &= ~same.to_numpy(False)
            notes.append(f"skipped {same.true_count} repeat(s) of the header")
        totals = pc.match_substring_regex(first, _SUMMARY).to_numpy(False)
        if totals.any() and not (keep & ~totals)[totals.argmax() :].any():
            keep &= ~totals
            notes.append(f"skipped {totals.sum()} closing row(s) of totals")
    if not keep.any():
        raise UsageError(f"it has no row with a value for {name!r}")
    return keep, {source.names[position]: columns[position] for position in targets}, notes
