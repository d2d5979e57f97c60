"""A user's table as a bandit problem: features, payoffs, and an account of what was understood."""

import textwrap
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BeforeValidator, model_validator

from banditlab.data import columns as kinds
from banditlab.data.cells import MISSING, MISSING_LABELS, as_text, find_column
from banditlab.data.encoder import Encoder
from banditlab.data.features import CategoryColumn, EncodedRows, NumberColumn
from banditlab.data.rows import choose_rows
from banditlab.data.sources import Column, Source
from banditlab.data.targets import Payoff, Targets, from_label, from_rewards
from banditlab.errors import UsageError
from banditlab.limits import MOST_FEATURES
from banditlab.options import Options


def _as_list(given: Any) -> list[Any]:
    if isinstance(given, str) and given[:1] + given[-1:] == "[]":  # a shell ate the quotes
        return [name.strip() for name in given[1:-1].split(",")]
    return np.atleast_1d(np.array(given, object)).tolist()


Name = Annotated[str, BeforeValidator(lambda given: str(given))]
Names = Annotated[tuple[Name, ...], BeforeValidator(_as_list)]


class ColumnOptions(Options):
    label: Name | None = None
    """The column of classes. Each class is an arm, which pays 1 when it is right."""
    payoffs: dict[Name, dict[Name, Payoff] | list[Payoff]] | None = None
    """With label: for each class, each arm's reward or list of equally likely rewards."""
    rewards: Names = ()
    """In place of label: a column of rewards for each arm."""
    drop: Names = ()
    """Columns to leave out."""
    categories: Names = ()
    """Columns to keep as categories, whatever they look like."""
    numbers: Names = ()
    """Columns to keep as numbers, whatever they look like."""
    missing: Names = ()
    """Further spellings of a missing value."""
    not_missing: Names = ()
    """Spellings, such as NA, that are real values in this table."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, where the table leaves it in doubt."""

    @model_validator(mode="after")
    def _one_kind_of_target(self) -> Self:
        if (self.label is None) == (not self.rewards):
            raise ValueError("give either label=COLUMN or rewards=[a column for each arm]")
        if self.payoffs is not None and (self.label is None or not self.payoffs):
            raise ValueError("payoffs needs label=COLUMN, and an entry for each class")
        return self

    @property
    def target_names(self) -> Sequence[str]:
        return self.rewards if self.label is None else [self.label]


@dataclass(frozen=True)
class Table:
    encoder: Encoder
    features: EncodedRows
    targets: Targets
    dropped: dict[str, str]
    """Why each column was left out."""
    notes: list[str]

    def describe(self) -> str:
        numbers = [c.name for c in self.encoder.columns if isinstance(c, NumberColumn)]
        categories = [
            f"{c.name} ({len(c.levels)} levels{' and the rest as one' if c.has_other else ''})"
            for c in self.encoder.columns
            if isinstance(c, CategoryColumn)
        ]
        lists = {
            "arms": self.targets.arm_names,
            "numbers": numbers,
            "categories": categories,
            "dropped": [f"{name} ({reason})" for name, reason in self.dropped.items()],
        }
        lines = [f"{title}: {', '.join(items)}" for title, items in lists.items() if items]
        rows, arms = len(self.features), len(self.targets.arm_names)
        size = f"{rows:,} rows, {arms} arms, {self.features.width} features"
        indents: Any = {"initial_indent": "  ", "subsequent_indent": "    "}
        wrapped = (textwrap.fill(line, 100, max_lines=8, **indents) for line in lines + self.notes)
        return "\n".join([size, *wrapped])


def load_table(source: Source, options: ColumnOptions) -> Table:
    loader = _Loader(source, options)
    try:
        return loader.load()
    except UsageError as error:
        if "data row" in str(error) and not loader.keep.all():
            skipped = f"Row numbers leave out the {(~loader.keep).sum():,} skipped row(s)"
            raise UsageError(f"{error}. {skipped}") from None
        raise


class _Loader:
    def __init__(self, source: Source, options: ColumnOptions) -> None:
        self.source, self.options = source, options
        self.missing = self._spellings(MISSING)
        self.reader = kinds.NumberReader(self.missing, options.decimal, source.separator)
        self.notes = [f"read as {source.how_read}"] if source.how_read else []
        self.dropped: dict[str, str] = {}
        self.fitted: dict[int, tuple[NumberColumn | CategoryColumn, Any]] = {}
        self.width, self.keep = 0, np.ones(0, bool)

    def load(self) -> Table:
        options, names = self.options, self.source.names
        repeated = [name for name, count in Counter(names).items() if name and count > 1]
        if repeated:
            raise UsageError(f"several columns are named {repeated[0]!r}; rename all but one")
        target_positions, unwanted = map(self._positions, (options.target_names, options.drop))
        if len(set(target_positions)) < len(target_positions):
            raise UsageError("rewards names a column twice")
        self.dropped |= {names[position]: "as asked" for position in unwanted}
        positions = sorted(set(range(len(names))) - {*target_positions, *unwanted})
        _require_width(len(positions))
        missing = self.missing if options.rewards else self._spellings(MISSING_LABELS)
        self.keep, columns_read, notes = choose_rows(self.source, target_positions, missing)
        target_columns = {name: self._kept(column) for name, column in columns_read.items()}
        self.notes += notes
        targets = None
        if options.label is not None:  # first, since a wrong label should be refused quickly
            ((name, column),) = target_columns.items()
            targets = from_label(name, as_text(column, missing), options.payoffs)
        rewards = {} if targets else {n: self._numbers(n, c) for n, c in target_columns.items()}
        self._fit_features(positions)
        targets = targets or from_rewards({n: self.reader.settle(n, r) for n, r in rewards.items()})
        if not self.fitted:
            why = "".join(f"; {name}: {reason}" for name, reason in self.dropped.items())
            raise UsageError(f"no column is left to serve as a feature{why}")
        columns = tuple(self.fitted[position][0] for position in sorted(self.fitted))
        encoded = [self.fitted.pop(position)[1] for position in sorted(self.fitted)]
        features = EncodedRows(columns, encoded, len(targets.cases))
        if self.reader.mark == ",":
            self.notes.append("the decimal mark is a comma")
        encoder = Encoder(columns, self.missing, self.reader.mark)
        return Table(encoder, features, targets, self.dropped, self.notes + self.reader.notes)

    def _fit_features(self, positions: list[int]) -> None:
        as_categories, as_numbers = map(
            self._positions, (self.options.categories, self.options.numbers)
        )
        in_doubt = {}
        for position, whole in zip(positions, self.source.columns(positions), strict=True):
            name, column = self.source.names[position], self._kept(whole)
            forced = position in as_numbers
            is_declared = isinstance(getattr(column, "dtype", None), pd.CategoricalDtype)
            if position in as_categories or (is_declared and not forced):
                self._add_category(position, as_text(column, self.missing))
            elif isinstance(column, pd.Series) and column.dtype.kind in "mM":
                self.dropped[name] = "dates; derive numbers from them"
            else:
                found = self._numbers(name, column) if forced else self.reader.read(column)
                if not isinstance(found, dict):
                    self._consider_text(position, found)
                elif len(found) == 1:
                    self._consider_numbers(position, self.reader.settle(name, found), forced)
                else:
                    in_doubt[position] = found
        for position in list(in_doubt):  # by now other columns may have proved the decimal mark
            values = self.reader.settle(self.source.names[position], in_doubt.pop(position))
            self._consider_numbers(position, values, position in as_numbers)

    def _consider_numbers(self, position: int, values: np.ndarray, forced: bool) -> None:
        name = self.source.names[position]
        if reason := None if forced else kinds.why_useless_numbers(name, values):
            if name or reason != "empty":  # a separator at the end of each line is no column
                self.dropped[name or f"column {position + 1}"] = reason
        else:
            column = NumberColumn.fit(name, values)
            self._add(position, column, column.encode(values))

    def _consider_text(self, position: int, text: pa.Array) -> None:
        name = self.source.names[position]
        if kinds.is_mostly_numbers(text):
            raise self.reader.refusal(name, text, ", or name the column in categories or drop")
        if reason := kinds.why_useless_text(text):
            self.dropped[name or f"column {position + 1}"] = reason
        else:
            self._add_category(position, text)

    def _add_category(self, position: int, text: pa.Array) -> None:
        column = CategoryColumn.fit(self.source.names[position], text)
        levels = [level.casefold() for level in column.levels if level]
        if len(set(levels)) < len(levels):
            self.notes.append(f"{column.name} has levels that differ only in letter case")
        self._add(position, column, column.encode(text))

    def _add(self, position: int, column: NumberColumn | CategoryColumn, encoded: Any) -> None:
        if position == 0 and not column.name:
            self.dropped["column 1"] = "unnamed, so taken as an index"
            return
        if not column.name:
            raise UsageError(
                f"column {position + 1} has values but no name, so the header may not line up with "
                "the rows. Name every column, and put quotes around numbers with decimal commas"
            )
        self.width += len(column.feature_names)
        _require_width(self.width)
        self.fitted[position] = column, encoded

    def _numbers(self, name: str, column: Column) -> dict:
        found = self.reader.read(column)
        if not isinstance(found, dict):
            truths = pc.index_in(pc.utf8_lower(found), pa.array(["false", "true"]))
            if truths.null_count == found.null_count:
                return {".": truths.cast(pa.float64()).to_numpy(zero_copy_only=False)}
            raise self.reader.refusal(name, found)
        return found

    def _kept(self, column: Column) -> Column:
        if self.keep.all():
            return column
        return column[self.keep] if isinstance(column, pd.Series) else column.filter(self.keep)

    def _positions(self, names: Sequence[str]) -> list[int]:
        return [self.source.names.index(find_column(name, self.source.names)) for name in names]

    def _spellings(self, usual: frozenset[str]) -> frozenset[str]:
        extra, real = (
            {t.strip().lower() for t in g} for g in (self.options.missing, self.options.not_missing)
        )
        return (usual | extra) - real


def _require_width(width: int) -> None:
    if width > MOST_FEATURES:
        raise UsageError(
            f"it would have at least {width:,} features, and the limit is {MOST_FEATURES:,}; "
            "leave out columns with the option drop"
        )
