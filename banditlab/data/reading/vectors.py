"""Columns whose cells are lists of numbers, such as embeddings."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from banditlab.data.reading.cells import simplified
from banditlab.data.reading.records import LISTS
from banditlab.errors import UsageError
from banditlab.limits import MOST_FEATURES


def is_vector_column(column: pd.Series) -> bool:
    if column.dtype.kind != "O" or isinstance(column.dtype, pd.StringDtype | pd.CategoricalDtype):
        return False
    first = next(iter(column.dropna()), None)
    if not isinstance(first, LISTS):
        return False
    return len(first) > 0 and pd.api.types.is_number(first[0])


def spread(frame: pd.DataFrame, whole: Collection[str] = ()) -> pd.DataFrame:
    """With a column for each element of a vector. One whose lengths differ is left as it is."""
    if not any(is_vector_column(column) for _, column in frame.items()):
        return frame
    parts = [column if name in whole else _elements(column) for name, column in frame.items()]
    return pd.concat([part.reset_index(drop=True) for part in parts], axis=1)


def vector_name(element: str) -> str:
    return re.sub(r"\[\d+\]$", "", element)


def known_names(columns: Collection[str]) -> set[str]:
    """The simplified names that these columns answer to: their own, and their wholes'."""
    objects = (name[: dot.start()] for name in columns for dot in re.finditer(r"\.", name))
    return set(map(simplified, [*columns, *map(vector_name, columns), *objects]))


def _elements(column: pd.Series) -> pd.Series | pd.DataFrame:
    cells = column.dropna().tolist() if is_vector_column(column) else []
    lengths = {len(cell) if isinstance(cell, LISTS) else None for cell in cells}
    if len(lengths) != 1:
        return column
    if (width := len(cells[0])) > MOST_FEATURES:
        raise UsageError(f"{column.name!r} has {width:,} numbers; the limit is {MOST_FEATURES:,}")
    values = np.full((len(column), width), np.nan)
    try:
        values[column.notna()] = cells
    except (
        TypeError,
        ValueError,
        OverflowError,
    ):  # it is a list of items, of which some are numbers
        return column
    return pd.DataFrame(values, columns=[f"{column.name}[{index}]" for index in range(width)])
