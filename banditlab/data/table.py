"""A table that tells what every arm would have paid: by a label, or by a column for each arm."""

from collections.abc import Sequence
from typing import NamedTuple, Self

from pydantic import model_validator

from banditlab.data.cells import MISSING_LABELS, as_text
from banditlab.data.options import Name, Names, ReadingOptions
from banditlab.data.reader import AS_ASKED, Features, TableReader
from banditlab.data.sources import Source
from banditlab.data.targets import Payoff, Targets, from_label, from_rewards
from banditlab.errors import UsageError


class ColumnOptions(ReadingOptions):
    label: Name | None = None
    """The column of classes. Each class is an arm, which pays 1 when it is right."""
    payoffs: dict[Name, dict[Name, Payoff] | list[Payoff]] | None = None
    """With label: for each class, each arm's reward or list of equally likely rewards."""
    rewards: Names = ()
    """In place of label: a column of rewards for each arm."""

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


class Table(NamedTuple):
    features: Features
    targets: Targets


def load_table(source: Source, options: ColumnOptions) -> Table:
    reader = TableReader(source, options)
    with reader.numbering_rows():
        if options.label is not None:
            missing = options.spellings(MISSING_LABELS)
            ((name, column),) = reader.targets([options.label], missing).items()
            targets = from_label(name, as_text(column, missing), options.payoffs)
            reader.fit_features()
        else:
            columns = reader.targets(options.rewards, reader.missing)
            readings = {name: reader.numbers(name, column) for name, column in columns.items()}
            reader.fit_features()  # which may prove the decimal mark
            settle = reader.number_reader.settle
            targets = from_rewards({name: settle(name, r) for name, r in readings.items()})
    if not reader.fitted and options.label and set(reader.dropped.values()) - {AS_ASKED}:
        why = "".join(f"; {name}: {reason}" for name, reason in reader.dropped.items())
        raise UsageError(f"no column is left to serve as a feature{why}")
    return Table(reader.features(), targets)
