"""A table's columns as a DataFrame, for encoders and for users' functions."""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from banditlab.data.encoding.encoder import Encoder
from banditlab.data.encoding.features import CategoryColumn, NumberColumn
from banditlab.data.reading.cells import Column, as_text, cell_number, simplified
from banditlab.data.reading.numbers import require_usable
from banditlab.data.reading.selection import Selection
from banditlab.data.reading.sources import RARE
from banditlab.limits import LARGEST


def columns_for(table: Selection, encoder: Encoder) -> pd.DataFrame:
    """Those that `encoder` reads, with numbers read by this table's own decimal mark."""
    known = set(map(simplified, table.source.names))
    absent = {name for name in encoder.optional if simplified(name) not in known}
    present = [x for x in encoder.columns if x.name not in absent] or encoder.columns
    found: dict[str, Any] = {}
    for fitted, column in zip(present, table.columns([x.name for x in present]), strict=True):
        if isinstance(fitted, NumberColumn):
            found[fitted.name] = table.readings(fitted.name, column)
        elif isinstance(fitted, CategoryColumn):
            found[fitted.name] = text_series(as_text(column, table.missing))
        else:
            found[fitted.name] = _series(column, [])
    for name, readings in found.items():  # by now any column may have proved the decimal mark
        if isinstance(readings, dict):
            found[name] = table.number_reader.settle(name, readings)
            require_usable(name, found[name])
    return pd.DataFrame(found, index=range(len(table)), copy=False)


def other_columns(table: Selection, encoder: Encoder, real: Collection[str] = ()) -> pd.DataFrame:
    """Every named column but the targets, with text read as numbers where `encoder` does.

    Args:
        real: Text that is a value, though it is spelled as a missing one may be.
    """
    numbers = {column.name for column in encoder.columns if isinstance(column, NumberColumn)}
    rare = {name for name, why in table.source.left_out.items() if why == RARE}
    unused = {"", *table.targets, *(rare - {column.name for column in encoder.columns})}
    names = [name for name in table.source.names if name not in unused]
    found, missing = {}, table.missing - {text.lower() for text in real}
    for name, column in zip(names, table.columns(names), strict=True):
        is_typed = isinstance(column, pd.Series) and column.dtype != object
        if name in numbers and not table.source.is_strict and column.dtype.kind not in "iuf":
            cells = [cell_number(cell, table.missing, encoder.decimal) for cell in column]
            found[name] = np.where(
                np.abs(values := np.array(cells, float)) > LARGEST, np.nan, values
            )
        elif name in numbers and not is_typed:
            readings = table.readings(name, column)
            found[name] = readings[encoder.decimal if len(readings) > 1 else min(readings)]
        else:
            found[name] = _series(column, missing)
    return pd.DataFrame(found, index=range(len(table)), copy=False)


def unseen_levels(columns: pd.DataFrame, encoder: Encoder) -> Iterator[str]:
    """A caution for each category in which most rows have a level that the encoder has not seen."""
    for column in encoder.columns:
        if isinstance(column, CategoryColumn) and not column.has_other and column.name in columns:
            counts = columns[column.name].value_counts()
            alone = Encoder((column,), encoder.missing, encoder.decimal)
            unseen = counts[~alone.transform(counts.index.to_frame()).any(axis=1)]
            if unseen.sum() > len(columns) / 2:
                yield (
                    f"in {unseen.sum():,} of {len(columns):,} rows, {column.name!r} has a value "
                    f"that the agent has never seen, such as {unseen.index[0]!r}"
                )


def text_series(text: pa.Array | pa.ChunkedArray) -> pd.Series:
    return pd.Series(text, dtype=pd.StringDtype("pyarrow", np.nan))


def _series(column: Column, missing: Collection[str]) -> pd.Series:
    if isinstance(column, pd.Series):
        return column.reset_index(drop=True)
    return text_series(as_text(column, missing))
