"""A table that tells what every arm would have paid: by a label, or by a column for each arm."""

from collections.abc import Sequence
from typing import NamedTuple, Self

from pydantic import model_validator

from banditlab.data.reading.cells import MISSING_LABELS, as_text
from banditlab.data.reading.options import Name, Names, ReadingOptions
from banditlab.data.reading.selection import Selection
from banditlab.data.reading.sources import Source
from banditlab.data.typing.encoded import AS_ASKED, Features
from banditlab.data.typing.inference import infer_features
from banditlab.data.typing.targets import Payoff, Targets, from_label, from_rewards
from banditlab.errors import UsageError
from banditlab.outcomes import require_outcome_name


class ColumnOptions(ReadingOptions):
    label: Name | None = None
    """The column of classes. Each class is an arm, which pays 1 when it is right."""
    payoffs: dict[Name, dict[Name, Payoff] | list[Payoff]] | None = None
    """With label: for each class, each arm's reward or list of equally likely rewards."""
    rewards: Names = ()
    """In place of label: a column of rewards for each arm."""
    outcomes: dict[Name, Names] | None = None
    """With rewards: for each outcome's name, a column for each arm, as in {cost=["a","b"]}."""
    unavailable: bool = False
    """With rewards: whether an empty cell means that its arm cannot be played in that row."""

    @model_validator(mode="after")
    def _one_kind_of_target(self) -> Self:
        if (self.label is None) == (not self.rewards):
            raise ValueError("give either label=COLUMN or rewards=[a column for each arm]")
        if self.payoffs is not None and (self.label is None or not self.payoffs):
            raise ValueError("payoffs needs label=COLUMN, and an entry for each class")
        for name, columns in (self.outcomes or {}).items():
            require_outcome_name(name)
            if len(columns) != len(self.rewards):
                raise ValueError(f"the outcome {name!r} needs a column for each column of rewards")
        return self

    @property
    def outcome_columns(self) -> list[str]:
        """One may serve several arms."""
        return list(dict.fromkeys(x for columns in (self.outcomes or {}).values() for x in columns))

    @property
    def target_names(self) -> Sequence[str]:
        return [*self.rewards, *self.outcome_columns] if self.label is None else [self.label]


class Table(NamedTuple):
    features: Features
    targets: Targets


def load_table(source: Source, options: ColumnOptions) -> Table:
    labels = options.spellings(MISSING_LABELS) if options.label is not None else None
    table = Selection(source, options, options.target_names, labels)
    outcomes = options.outcomes or {}
    with table.numbering_rows():
        if labels is not None:
            ((name, column),) = table.targets.items()
            targets = from_label(name, as_text(column, labels), options.payoffs)
            features, _ = infer_features(table)
        else:
            features, values = infer_features(table, numbers=list(table.targets))
            columns = dict(zip(table.targets, values, strict=True))
            found = dict(zip(options.target_names, columns, strict=True))
            rewards, *others = (
                [found[x] for x in names] for names in (options.rewards, *outcomes.values())
            )
            targets = from_rewards(
                columns, rewards, dict(zip(outcomes, others, strict=True)), options.unavailable
            )
    dropped = features.dropped
    if not features.encoder.columns and options.label and set(dropped.values()) - {AS_ASKED}:
        why = "".join(f"; {name}: {reason}" for name, reason in dropped.items())
        raise UsageError(f"no column is left to serve as a feature{why}")
    return Table(features, targets)
