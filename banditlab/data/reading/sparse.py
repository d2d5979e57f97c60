"""Records as columns. Only what was sent is held, so a rare field costs next to nothing."""

from array import array
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from banditlab.data.reading.cells import simplified
from banditlab.data.reading.records import LISTS, as_vector, fields, typed
from banditlab.errors import UsageError

_FEWEST_TIMES = 3
_TIMES_FOR_A_FIELD, _SHARE_FOR_A_FIELD = 0.25, 1 / 20_000


class Field(NamedTuple):
    name: str
    times: int
    """In how many records it has a value."""
    column: Callable[[], pd.Series]


def fields_of(records: Iterable[Mapping], whole: Collection[str] = ()) -> tuple[list[Field], int]:
    """Each field and each element of a vector, and the number of records.

    Args:
        whole: The simplified names of lists that are not to be taken apart.
    """
    found: dict[str, _Cells] = defaultdict(_Cells)
    rows = 0
    for record in records:
        try:
            for name, cell in fields(record):
                found[name].add(
                    rows, cell, isinstance(cell, LISTS) and simplified(name) not in whole
                )
        except UsageError as error:
            raise UsageError(f"data row {rows + 1}: {error}") from None
        rows += 1
    return [x for name, cells in _respelled(found) for x in cells.as_fields(name, rows)], rows


def too_rare(found: Collection[Field], rows: int) -> set[str]:
    """Fields earn their place by how often they occur. Of those that most records lack, the
    commonest are kept, and the more there are of them, the more often each must occur."""
    sparse = [field for field in found if 2 * field.times < rows]
    times = np.sort([field.times for field in sparse])
    as_common = len(times) - times.searchsorted(times)
    needed = as_common * max(_TIMES_FOR_A_FIELD, _SHARE_FOR_A_FIELD * rows)
    most = times[times < needed.clip(_FEWEST_TIMES)].max(initial=0)
    return {field.name for field in sparse if 0 < field.times <= most}


class _Cells:
    """One field's values, with the rows that they are in."""

    def __init__(self) -> None:
        self.rows, self.cells = array("q"), list[Any]()
        self.vector_rows, self.vectors = array("q"), list[np.ndarray]()

    def add(self, row: int, cell: Any, may_be_vector: bool) -> None:
        if may_be_vector and (vector := as_vector(cell)) is not None:
            self.vector_rows.append(row)
            self.vectors.append(vector)
        elif cell is not None:
            self.rows.append(row)
            self.cells.append(cell)

    def absorb(self, other: "_Cells") -> None:
        for name, values in vars(other).items():
            getattr(self, name).extend(values)

    @property
    def all_rows(self) -> array:
        return self.rows + self.vector_rows

    def as_fields(self, name: str, rows: int) -> Iterator[Field]:
        """If most cells are vectors, the others count as missing."""
        if len(self.vectors) <= sum(len(x) > 0 if isinstance(x, LISTS) else 1 for x in self.cells):
            yield Field(name, len(self.all_rows), partial(self._column, rows))
            return
        lengths = np.array(list(map(len, self.vectors)))
        places = np.array(self.vector_rows), lengths.cumsum() - lengths, lengths
        element = partial(_element, rows, np.concatenate(self.vectors), *places)
        for at, times in enumerate(np.bincount(lengths)[:0:-1].cumsum()[::-1].tolist()):
            yield Field(f"{name}[{at}]", times, partial(element, at))

    def _column(self, rows: int) -> pd.Series:
        column = np.full(rows, np.nan, object)
        cells = [*self.cells, *(vector.tolist() for vector in self.vectors)]
        column[np.array(self.all_rows, int)] = np.fromiter(cells, object, len(cells))
        return typed(pd.Series(column, dtype=object))


def _element(
    count: int,
    values: np.ndarray,
    rows: np.ndarray,
    starts: np.ndarray,
    lengths: np.ndarray,
    at: int,
) -> pd.Series:
    column = np.full(count, np.nan)
    column[rows[lengths > at]] = values[starts[lengths > at] + at]
    return pd.Series(column)


def _respelled(found: dict[str, _Cells]) -> Iterator[tuple[str, _Cells]]:
    """Names that differ only in case or spacing are one field, unless some record has both."""
    spellings = defaultdict(list)
    for name in found:
        spellings[simplified(name)].append(name)
    for names in spellings.values():
        rows = [row for name in names for row in found[name].all_rows] if len(names) > 1 else []
        if len(set(rows)) < len(rows):
            yield from ((name, found[name]) for name in names)
            continue
        commonest, *others = sorted(names, key=lambda name: -len(found[name].all_rows))
        for name in others:
            found[commonest].absorb(found[name])
        yield commonest, found[commonest]
