"""From tables to observations whose arms have features."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from banditlab.data.encoding.encoder import Encoder
from banditlab.data.reading.cells import as_text, simplified
from banditlab.data.reading.opening import open_source
from banditlab.data.reading.options import ReadingOptions
from banditlab.data.reading.records import known_names
from banditlab.data.reading.selection import Selection
from banditlab.data.reading.sources import naming
from banditlab.data.typing.encoded import Features
from banditlab.data.typing.frames import columns_for, other_columns
from banditlab.data.typing.inference import infer_features
from banditlab.data.typing.targets import sorted_classes
from banditlab.errors import UsageError
from banditlab.limits import MOST_ARMS

Observation = dict[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class CandidateEncoder:
    """An encoder for the context, and one for the arms."""

    context: Encoder
    arms: Encoder
    lasting: np.ndarray | None = None
    """Arms × features, where every round has the same candidates."""

    @property
    def columns(self) -> tuple:
        """Those that `transform` reads."""
        return self.context.columns + (self.arms.columns if self.lasting is None else ())

    @property
    def missing(self) -> frozenset[str]:
        return frozenset(self.context.missing)

    @property
    def optional(self) -> tuple[str, ...]:
        return self.context.optional + self.arms.optional

    def transform(self, rows: Any) -> list[Observation]:
        """With lasting arms, an observation for each row. Else the rows are one's candidates."""
        contexts = self.context.transform(rows)
        if self.lasting is not None:
            return self.offering_all(contexts)
        if not len(contexts) or (contexts != contexts[0]).any():
            names = ", ".join(column.name for column in self.context.columns)
            raise UsageError(f"give the candidates of one round, which agree in: {names}")
        return [{"context": contexts[0], "arms": self.arms.transform(rows)}]

    def offering_all(self, contexts: np.ndarray) -> list[Observation]:
        assert self.lasting is not None
        return [{"context": context, "arms": self.lasting} for context in contexts]

    def describe(self) -> dict[str, Any]:
        sides = {"context": self.context.describe(), "arms": self.arms.describe()}
        return sides | {"lasting": self.lasting}


def rebuild_encoder(described: dict[str, Any]) -> Encoder | CandidateEncoder:
    if "arms" not in described:
        return Encoder.rebuild(described)
    context, arms = (Encoder.rebuild(described[side]) for side in ("context", "arms"))
    return CandidateEncoder(context, arms, described["lasting"])


@dataclass(frozen=True)
class ArmTable:
    """Candidates and their features.

    Either each is an arm, and `order` has its row; or they change from round to round, and `order`
    is rounds × positions, with -1 after a round's last.
    """

    names: list[str]
    columns: pd.DataFrame
    features: Features
    order: np.ndarray

    @classmethod
    def read(cls, table: object, key: str, options: ReadingOptions) -> Self:
        with naming(table):
            selection, names, order = _named_rows(table, key, options)
            found = cls.inferred(selection, names, order)
            if not found.features.encoder.columns:
                raise UsageError("no column is left to serve as a feature of the arms")
            return found

    @classmethod
    def inferred(cls, table: Selection, names: list[str], order: np.ndarray) -> Self:
        features, _ = infer_features(table)
        return cls(names, other_columns(table, features.encoder), features, order)

    @property
    def is_lasting(self) -> bool:
        return self.order.ndim == 1

    def owns(self, column: str) -> bool:
        return simplified(column) in known_names([*self.columns, *self.features.dropped])

    def beside(self, context: Encoder) -> CandidateEncoder:
        lasting = self.features.rows.take(self.order) if self.is_lasting else None
        return CandidateEncoder(context, self.features.encoder, lasting)

    def encoded_as(self, known: CandidateEncoder) -> CandidateEncoder:
        """These arms, for an agent that was trained with `known`."""
        lasting = known.arms.transform(self.columns)[self.order] if self.is_lasting else None
        return replace(known, lasting=lasting)

    def offered(self, rounds: Any, encoder: Encoder) -> list[np.ndarray]:
        """Candidates × features for each of these rounds, where they change."""
        places = self.order[rounds]
        rows, ends = places[places >= 0], (places >= 0).sum(axis=1).cumsum()
        if encoder == self.features.encoder:
            return np.split(self.features.rows.take(rows), ends[:-1])
        return np.split(encoder.transform(self.columns.iloc[rows]), ends[:-1])


def read_new_arms(
    table: object, key: str, options: ReadingOptions, known: CandidateEncoder
) -> tuple[list[str], CandidateEncoder]:
    """For an agent that was trained with `known`. Nothing is inferred, so one arm is enough."""
    with naming(table):
        selection, names, order = _named_rows(table, key, options)
        features = known.arms.transform(columns_for(selection, known.arms))
    return names, replace(known, lasting=features[order])


def _named_rows(
    table: object, key: str, options: ReadingOptions
) -> tuple[Selection, list[str], np.ndarray]:
    """The table, the arms' names in order, and each arm's row. Only a blank is no name."""
    source, blank = open_source(table, [key], options), options.spellings(frozenset([""]))
    selection = Selection(source, options.for_columns(source.names), [key], blank)
    ((name, column),) = selection.targets.items()
    names, codes = sorted_classes(as_text(column, blank))
    if len(names) < len(codes):
        repeated = names[np.bincount(codes).argmax()]
        raise UsageError(f"the arm {repeated!r} has several rows; give each {name!r} one")
    if len(names) > MOST_ARMS:
        raise UsageError(f"it has {len(names):,} arms, and the limit is {MOST_ARMS:,}")
    return selection, names, codes.argsort()
