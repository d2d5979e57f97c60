"""Deciding which rows of a table are data."""

from collections.abc import Collection

import numpy as np
import pyarrow.compute as pc

from banditlab.data.reading.cells import Column, as_text
from banditlab.data.reading.sources import Source
from banditlab.errors import UsageError

_SUMMARY = "^((grand )?totals?|sum|average|mean):?$"


def choose_rows(
    source: Source, targets: list[int], missing: Collection[str]
) -> tuple[np.ndarray, dict[str, Column], list[str]]:
    """Whether to keep each row, the target columns by name, and notes on the rows left out.

    A row is kept if it has a value in any of `targets`; with no targets, in any column.
    """
    positions = sorted({0, *targets})
    columns = dict(zip(positions, source.columns(positions), strict=True))
    telling = targets[0] if targets else 0
    name, target = source.names[telling], as_text(columns[telling], [])
    keep, notes = np.full(len(target), not (targets or source.is_laid_out)), []
    others = source.columns(range(len(source.names)))
    for column in (columns[position] for position in targets) if targets else others:
        keep |= as_text(column, missing if targets else [""]).is_valid().to_numpy(False)
        if keep.all():
            break
    if not keep.all():
        spellings = ", ".join(map(repr, pc.unique(target.filter(~keep)).drop_null().to_pylist()))
        notes.append(f"skipped {(~keep).sum():,} row(s) where {name} is missing {spellings}")
    if source.is_laid_out and keep.any():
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
