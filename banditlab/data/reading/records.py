"""Nested records: from objects and lists of numbers to a field for each value."""

import json
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any, cast

import numpy as np
import pandas as pd

from banditlab.data.reading.cells import simplified
from banditlab.errors import UsageError
from banditlab.limits import MOST_NESTING

LISTS = (list, tuple, np.ndarray)
_NUMBERS = (int, float, np.number, np.bool_)
_PLAIN = frozenset([str, int, float, bool, type(None)])
_TOO_DEEP = f"it nests objects and lists more than {MOST_NESTING} levels deep"


def parse_json(text: str | bytes) -> Any:
    try:
        return json.loads(text)
    except RecursionError:
        raise UsageError(_TOO_DEEP) from None
    except ValueError as error:
        raise UsageError(f"it is not JSON ({error})") from None


def fields(record: Mapping, prefix: str = "", depth: int = 1) -> Iterator[tuple[str, Any]]:
    """Each value that is no object, under the keys that lead to it, joined by full stops."""
    require_depth(depth)
    for key, value in record.items():
        if type(value) in _PLAIN:
            yield f"{prefix}{key}", value
        elif isinstance(value, Mapping):
            yield from fields(value, f"{prefix}{key}.", depth + 1)
        else:
            if isinstance(value, list | tuple):
                _require_shallow(value, depth + 1)
            yield f"{prefix}{key}", value


def flattened(record: Mapping) -> dict[str, Any]:
    """Its `fields`. Most records are flat already."""
    is_flat = type(record) is dict and _PLAIN.issuperset(map(type, record.values()))
    if is_flat and {str}.issuperset(map(type, record)):
        return cast(dict, record)
    return dict(fields(record))


def require_depth(depth: int) -> None:
    if depth > MOST_NESTING:
        raise UsageError(_TOO_DEEP)


def _require_shallow(value: Any, depth: int) -> None:
    require_depth(depth)
    items = value.values() if isinstance(value, dict) else value
    if not _PLAIN.issuperset(map(type, items)):
        for item in items:
            if isinstance(item, dict | list | tuple):
                _require_shallow(item, depth + 1)


def as_vector(cell: Any) -> np.ndarray | None:
    """A list of numbers, such as an embedding, as an array. None for any other cell."""
    if not (isinstance(cell, LISTS) and len(cell)):
        return None
    if isinstance(cell, np.ndarray) and cell.dtype != object:
        return cell if cell.ndim == 1 and cell.dtype.kind in "iufb" else None
    kinds = set(map(type, cell)) - {type(None)}
    try:
        return np.array(cell, float) if all(issubclass(x, _NUMBERS) for x in kinds) else None
    except OverflowError:
        return None


def vector_name(element: str) -> str:
    return re.sub(r"\[\d+\]$", "", element)


def known_names(columns: Collection[str]) -> set[str]:
    """The simplified names that these columns answer to: their own, and their wholes'."""
    objects = (name[: dot.start()] for name in columns for dot in re.finditer(r"\.", name))
    return set(map(simplified, [*columns, *map(vector_name, columns), *objects]))


def frame_of(records: Any) -> pd.DataFrame:
    frame = pd.DataFrame(records, dtype=object)
    columns = {name: typed(column) for name, column in frame.items()}
    return pd.DataFrame(columns, index=frame.index, copy=False)


def typed(column: pd.Series) -> pd.Series:
    """Whole numbers stay whole beside a gap, where pandas would round them to floats."""
    if pd.api.types.infer_dtype(column) == "integer" and column.hasnans:
        return column.astype("Int64") if column.dropna().abs().max() < 2**63 else column
    return column.infer_objects()


def holds(column: pd.Series, kinds: Any) -> bool:
    """Whether some cell is of one of these types."""
    if column.dtype != object and not isinstance(column.dtype, pd.ArrowDtype):
        return False
    return any(issubclass(kind, kinds) for kind in set(map(type, column.to_numpy(object))))
