"""Columns whose cells are lists of numbers, such as embeddings."""

import re
from collections.abc import Collection, Iterator

import numpy as np
import pandas as pd

from banditlab.data.cells import simplified
from banditlab.errors import UsageError
from banditlab.limits import MOST_FEATURES


def is_vector_column(column: pd.Series) -> bool:
    if column.dtype.kind != "O" or isinstance(column.dtype, pd.StringDtype | pd.CategoricalDtype):
        return False
    first = next(iter(column.dropna()), None)
    if not isinstance(first, list | tuple | np.ndarray):
        return False
    return len(first) > 0 and pd.api.types.is_number(first[0])


def spread(frame: pd.DataFrame) -> pd.DataFrame:
    """With a column for each element of a vector. One whose lengths differ is left as it is."""
    if not any(is_vector_column(column) for _, column in frame.items()):
        return frame
    parts = [part for _, column in frame.items() for part in _elements(column)]
    return pd.concat([part.reset_index(drop=True) for part in parts], axis=1)


def vector_name(element: str) -> str:
    return re.sub(r"\[\d+\]$", "", element)


def known_names(columns: Collection[str]) -> set[str]:
    """The simplified names that these columns answer to: their own, and their vectors'."""
    return set(map(simplified, [*columns, *map(vector_name, columns)]))


def _elements(column: pd.Series) -> Iterator[pd.Series | pd.DataFrame]:
    cells = column.dropna().tolist() if is_vector_column(column) else []
    shapes = set(map(np.shape, cells))
    if len(shapes) != 1:
        yield column
        return
    if (width := len(cells[0])) > MOST_FEATURES:
        raise UsageError(f"{column.name!r} has {width:,} numbers; the limit is {MOST_FEATURES:,}")
    values = np.full((len(column), width), np.nan)
    values[column.notna()] = cells
    yield pd.DataFrame(values, columns=[f"{column.name}[{index}]" for index in range(width)])
