"""A user's own table as a bandit."""

import json
import warnings
from collections.abc import Iterator
from functools import lru_cache
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from pydantic import model_validator

from banditlab.data.reading.opening import open_source
from banditlab.data.reading.sources import naming
from banditlab.data.table import ColumnOptions, Table, load_table
from banditlab.data.typing.encoded import Features
from banditlab.data.typing.suspects import log_column, recoding
from banditlab.data.typing.targets import USE_A_LOG, Targets
from banditlab.envs.rows import Order, RowsEnv, fingerprint, repetition_caution
from banditlab.options import Options


class SourceOptions(Options):
    path: Path | None = None
    """A CSV, TSV, Excel, JSON, Parquet or Feather file, or a folder of Parquet."""
    data: Any = None
    """In place of path: a DataFrame, or a polars or Arrow table."""
    order: Order = "replacement"
    """How rows are drawn: with replacement, shuffled, or in file order."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.path is None) == (self.data is None):
            raise ValueError("give either path=FILE or, from Python, data=a DataFrame")
        return self


class TableOptions(SourceOptions, ColumnOptions):
    pass


def with_source(source: object, options: dict[str, Any]) -> dict[str, Any]:
    if source is None:
        return options
    return options | {"path" if isinstance(source, str | PathLike) else "data": source}


class TableEnv(RowsEnv):
    """Your own table, with a label column or a reward column for each arm.

    Observation: the other columns, encoded by `encoder` and named in `feature_names`.
    Actions: the classes in sorted order, or the payoffs' or reward columns' arms; see `arm_names`.
    Rewards: 1 for the right class and 0 otherwise, or the payoff, or the reward column's value.
    """

    options_type = TableOptions

    def __init__(self, source: pd.DataFrame | str | Path | None = None, **options: Any) -> None:
        chosen = TableOptions.parse(with_source(source, options))
        self._table = features, targets = _load(chosen)
        self.encoder, self.dropped = features.encoder, features.dropped
        self.feature_names, self.arm_names = features.encoder.feature_names, targets.arm_names
        super().__init__(features.rows, targets.payoffs, targets.cases, chosen.order)
        for caution in _cautions(features, targets, chosen.label):
            warnings.warn(caution, stacklevel=2)

    def describe(self) -> str:
        """What was understood of the table."""
        return self._table.features.describe(self.arm_names)

    def caution(self, steps: int) -> str | None:
        return repetition_caution(steps, len(self.features), "rows")

    def data_fingerprint(self) -> str:
        own, targets = super().data_fingerprint(), self._table.targets
        more = [*targets.outcomes.values(), *([] if targets.allowed is None else [targets.allowed])]
        return fingerprint(np.frombuffer(own.encode(), np.uint8), *more) if more else own

    @property
    def has_masks_or_outcomes(self) -> bool:
        hooks = "allowed_arms", "expected_outcomes"
        is_changed = any(getattr(type(self), x) is not getattr(TableEnv, x) for x in hooks)
        return (
            is_changed
            or bool(self._table.targets.outcomes)
            or self._table.targets.allowed is not None
        )

    def allowed_arms(self, context: np.ndarray) -> np.ndarray | None:
        return None if (allowed := self._table.targets.allowed) is None else allowed[self.row]

    def expected_outcomes(self, context: np.ndarray) -> dict[str, np.ndarray]:
        return {name: values[self.row] for name, values in self._table.targets.outcomes.items()}

    def sample_rewards(self, expected: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        lottery = self._table.targets.lotteries.get(self.cases[self.row])
        if lottery is None:
            return expected
        return np.array([rewards[int(rng.random() * len(rewards))] for rewards in lottery])


def _cautions(features: Features, targets: Targets, label: str | None) -> Iterator[str]:
    yield from features.cautions
    for name in recoding(features, targets.cases) if label is not None else ():
        yield (
            f"the column {name!r} only renames the label {label!r}, which makes the problem "
            "trivial. Leave it out with the option drop"
        )
    if label is not None and (column := log_column(features, label)):
        yield (
            f"with its column {column!r}, this looks like a log of actions that were taken. As a "
            f"table it asks an agent to guess {label!r}, which says nothing of a better policy. "
            f"{USE_A_LOG}"
        )


def _load(options: TableOptions) -> Table:
    if options.path is None:
        return load_table(open_source(options.data, [], options), options)
    path = options.path.expanduser()
    with naming(path):
        return _load_file(path.resolve(), _version(path), options.model_dump_json())


def _version(path: Path) -> tuple:
    """On Windows `st_ctime` is when a file was made, and elsewhere `st_mtime` can be set back."""
    files = sorted(path.rglob("*")) if path.is_dir() else [path]
    statuses = (file.stat() for file in files if file.exists())
    return tuple((x.st_ino, x.st_size, x.st_mtime_ns, x.st_ctime_ns) for x in statuses)


@lru_cache(maxsize=1)  # each run of an experiment builds the environment again
def _load_file(path: Path, version: object, options_json: str) -> Table:
    options = TableOptions.parse(json.loads(options_json))
    return load_table(open_source(path, options.target_names, options), options)
