"""From tables to observations whose arms have features."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from banditlab.data.cells import MISSING_LABELS, as_text, simplified
from banditlab.data.encoder import Encoder
from banditlab.data.opening import open_source
from banditlab.data.options import ReadingOptions
from banditlab.data.reader import Features, TableReader
from banditlab.data.sources import naming
from banditlab.data.targets import sorted_classes
from banditlab.data.vectors import known_names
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
    """A row for each arm, in the order of `names`."""

    names: list[str]
    columns: pd.DataFrame
    features: Features
    order: np.ndarray

    @classmethod
    def read(cls, table: object, key: str, options: ReadingOptions) -> Self:
        with naming(table):
            source = open_source(table, [key], options)
            reader = TableReader(source, options.for_columns(source.names))
            missing = options.spellings(MISSING_LABELS)
            ((name, column),) = reader.targets([key], missing).items()
            names, codes = sorted_classes(as_text(column, missing))
            if len(names) < len(codes):
                repeated = names[np.bincount(codes).argmax()]
                raise UsageError(f"the arm {repeated!r} has several rows; give each {name!r} one")
            if len(names) > MOST_ARMS:
                raise UsageError(f"it has {len(names):,} arms, and the limit is {MOST_ARMS:,}")
            reader.fit_features()
            if not reader.fitted:
                raise UsageError("no column is left to serve as a feature of the arms")
            features = reader.features()
            return cls(names, reader.frame(features.encoder), features, codes.argsort())

    def owns(self, column: str) -> bool:
        return simplified(column) in known_names([*self.columns, *self.features.dropped])

    def beside(self, context: Encoder) -> CandidateEncoder:
        lasting = self.features.rows.take(self.order)
        return CandidateEncoder(context, self.features.encoder, lasting)

    def encoded_as(self, known: CandidateEncoder) -> CandidateEncoder:
        """These arms, for an agent that was trained with `known`."""
        return replace(known, lasting=known.arms.transform(self.columns)[self.order])
