"""The rows of a table that are data, and its columns by name."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from banditlab.data.reading.cells import MISSING, Column, find_column
from banditlab.data.reading.numbers import NumberReader, Readings, require_usable
from banditlab.data.reading.options import ReadingOptions
from banditlab.data.reading.records import vector_name
from banditlab.data.reading.rows import choose_rows
from banditlab.data.reading.sources import Source
from banditlab.errors import UsageError

_TRUTHS = ["false", "true", "no", "yes", "n", "y"]


class Selection:
    """A row is data if it has a value for one of the `targets`; with none, if it has any value.

    Attributes:
        targets: Those columns, by the names that the table has for them.
    """

    def __init__(
        self,
        source: Source,
        options: ReadingOptions,
        targets: Sequence[str] = (),
        missing: Collection[str] | None = None,
    ) -> None:
        repeated = [name for name, count in Counter(source.names).items() if name and count > 1]
        if repeated:
            raise UsageError(f"several columns are named {repeated[0]!r}; rename all but one")
        self.source, self.options = source, options
        self.missing = options.spellings(MISSING)
        self.number_reader = NumberReader(self.missing, options.decimal, source.separator)
        positions = self.positions(targets)
        if len(set(positions)) < len(positions):
            raise UsageError(f"a column is named twice among {', '.join(targets)}")
        self.keep, columns, notes = choose_rows(source, positions, missing or self.missing)
        self.targets = {name: self.kept(column) for name, column in columns.items()}
        self.notes = ([f"read as {source.how_read}"] if source.how_read else []) + notes

    def __len__(self) -> int:
        return int(self.keep.sum())

    @contextmanager
    def numbering_rows(self) -> Iterator[None]:
        """Reword an error that names one of these rows, so that its user can find that."""
        try:
            yield
        except UsageError as error:
            if (found := re.search(r"data row (\d+)", str(error))) and int(found[1]) <= len(self):
                place = self.place_of(int(found[1]) - 1)
                raise UsageError(str(error).replace(found[0], place, 1)) from None
            raise

    def place_of(self, row: int) -> str:
        return self.source.place_of(int(np.flatnonzero(self.keep)[row]))

    def positions(self, names: Sequence[str]) -> list[int]:
        """The name of a vector or an object stands for all its parts."""
        known, positions = self.source.names, list[int]()
        exact = {name: position for position, name in enumerate(known) if name}
        for name in names:
            if name in exact:  # searching is slow among thousands of columns
                positions.append(exact[name])
                continue
            parts = (x for x in known if vector_name(x) == name or x.startswith(f"{name}."))
            whole = [] if name in known else [x for x in parts if x in self.source.parts]
            positions += map(known.index, whole or [find_column(name, known)])
        return positions

    def columns(self, names: Sequence[str]) -> Iterator[Column]:
        return map(self.kept, self.source.columns(self.positions(names)))

    def kept(self, column: Column) -> Column:
        if self.keep.all():
            return column
        return column[self.keep] if isinstance(column, pd.Series) else column.filter(self.keep)

    def readings(self, name: str, column: Column, advice: str = "") -> Readings:
        """A column that must hold numbers. Yes and no count as 1 and 0."""
        found = self.number_reader.read(column)
        if not isinstance(found, dict):
            truths = pc.index_in(pc.utf8_lower(found), pa.array(_TRUTHS))
            if truths.null_count == found.null_count:
                return {".": truths.cast(pa.float64()).to_numpy(zero_copy_only=False) % 2}
            raise self.number_reader.refusal(name, found, advice)
        return found


def require_filled(name: str, values: np.ndarray) -> np.ndarray:
    require_usable(name, values)
    if (gaps := np.isnan(values)).any():
        raise UsageError(
            f"{name!r} is missing in data row {gaps.argmax() + 1}, and in {gaps.sum():,} "
            "row(s) in all. Fill it in, or remove those rows if only chance left them empty"
        )
    return values


def require_named(subject: str, text: pa.Array) -> pa.Array:
    if text.null_count:
        row = pc.index(text.is_null(), True).as_py()
        raise UsageError(f"{subject} is missing in data row {row + 1}")
    return text
