"""Nested records: from objects within objects to a field for each value."""

import json
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from banditlab.errors import UsageError
from banditlab.limits import MOST_NESTING

LISTS = (list, tuple, np.ndarray)
MOST_FIELDS = 1000  # in one column of objects; with more, its keys are data and not names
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
        if isinstance(value, Mapping):
            yield from fields(value, f"{prefix}{key}.", depth + 1)
        else:
            if isinstance(value, list | tuple):
                _require_shallow(value, depth + 1)
            yield f"{prefix}{key}", value


def require_depth(depth: int) -> None:
    if depth > MOST_NESTING:
        raise UsageError(_TOO_DEEP)


def _require_shallow(value: Any, depth: int) -> None:
    require_depth(depth)
    for item in value.values() if isinstance(value, dict) else value:
        if isinstance(item, dict | list | tuple):
            _require_shallow(item, depth + 1)


def frame_of(records: Any) -> pd.DataFrame:
    """Whole numbers stay whole beside a gap, where pandas would round them to floats."""
    frame = pd.DataFrame(records, dtype=object)
    columns = {name: _typed(column) for name, column in frame.items()}
    return pd.DataFrame(columns, index=frame.index, copy=False)


def _typed(column: pd.Series) -> pd.Series:
    if pd.api.types.infer_dtype(column) == "integer" and column.hasnans:
        return column.astype("Int64") if column.dropna().abs().max() < 2**63 else column
    return column.infer_objects()


def flattened(frame: pd.DataFrame, whole: Collection[str] = ()) -> pd.DataFrame:
    """With a column for each field of a column of objects, except those named in `whole`."""
    parts = [column if name in whole else _by_field(column) for name, column in frame.items()]
    if all(isinstance(part, pd.Series) for part in parts):
        return frame
    return pd.concat([part.reset_index(drop=True) for part in parts], axis=1)


def holds(column: pd.Series, kinds: Any) -> bool:
    """Whether some cell is of one of these types."""
    if column.dtype != object and not isinstance(column.dtype, pd.ArrowDtype):
        return False
    return any(issubclass(kind, kinds) for kind in set(map(type, column.to_numpy(object))))


def _by_field(column: pd.Series) -> pd.Series | pd.DataFrame:
    if not holds(column, Mapping | list):
        return column
    records, names = [], set[str]()
    for row, (cell, is_gap) in enumerate(zip(column, column.isna(), strict=True), 1):
        try:
            records.append({} if is_gap else dict(fields({column.name: cell})))
        except UsageError as error:
            raise UsageError(f"{column.name!r} in data row {row}: {error}") from None
        names.update(records[-1])
        if len(names) > MOST_FIELDS:
            return column
    return column if names == {str(column.name)} else frame_of(records)
