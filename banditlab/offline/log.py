"""A log: for each row a context, the one action taken, its propensity and the reward."""

import hashlib
import warnings
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from gymnasium import spaces
from pydantic import BeforeValidator

from banditlab.arm_features import ArmFeatures
from banditlab.data.candidates import ArmTable
from banditlab.data.cells import MISSING_LABELS, as_text, find_column, simplified
from banditlab.data.features import NumberColumn
from banditlab.data.opening import open_source
from banditlab.data.options import Name, Names, ReadingOptions
from banditlab.data.reader import AS_ASKED, Features, TableReader
from banditlab.data.sources import Column, naming
from banditlab.data.suspects import PROPENSITY_NAME, giving_away, recoding
from banditlab.data.targets import class_indices, require_distinct, sorted_classes
from banditlab.data.vectors import known_names
from banditlab.errors import UsageError, unknown
from banditlab.limits import MOST_ARMS

_ESTIMATED = (
    "no propensity was given, so it is estimated from the log's columns. Results are wrong if "
    "anything else swayed the actions. Name the propensity's column, or give one number"
)


def _number_or_name(given: Any) -> Any:
    with suppress(ValueError, ZeroDivisionError):
        return float(Fraction(given)) if isinstance(given, str) else given
    return given


class LogOptions(ReadingOptions):
    action: Name = "action"
    """The column of the actions that were taken."""
    reward: Name = "reward"
    """The column of their rewards."""
    propensity: Annotated[float | str | None, BeforeValidator(_number_or_name)] = None
    """The column of each action's chance, or one number for all. Without it, it is estimated."""
    arms: Names = ()
    """Every arm, if the log may lack some."""
    arm_features: Any = None
    """A table with a row of features for each arm, named in a column called as the action is."""


class Log:
    """What `read_log` returns. The constructor is not public.

    Attributes:
        arm_names: Sorted: numbers by value, text by letter.
        actions: Each row's index into `arm_names`.
        rewards: Each row's reward.
        encoder: From the log's columns to an agent's features.
    """

    def __init__(self, table: object, options: LogOptions) -> None:
        names = [options.action, options.reward]
        names += [options.propensity] if isinstance(options.propensity, str) else []
        self._arm_table = arms = None
        if options.arm_features is not None:
            self._arm_table = arms = ArmTable.read(options.arm_features, options.action, options)
            options = options.model_copy(update={"arms": arms.names})
        with naming(table):
            source = open_source(table, names, options)
            if arms:
                own = known_names(source.names)
                options = options.keeping(lambda x: simplified(x) in own or not arms.owns(x))
            reader = TableReader(source, options)
            with reader.numbering_rows():
                self._read(reader, names, options)
        self._index = table.index[reader.keep] if isinstance(table, pd.DataFrame) else None
        self.encoder: Any = self._features.encoder
        self.observation_space: spaces.Space = _unbounded(self._features)
        if arms:
            self._cautions += arms.features.cautions
            self.encoder = arms.beside(self.encoder)
            sides = self.observation_space, _unbounded(arms.features)
            self.observation_space = ArmFeatures(*sides, len(arms.names))
        self.action_space: spaces.Space = spaces.Discrete(len(self.arm_names))

    def __len__(self) -> int:
        return len(self.actions)

    @property
    def contexts(self) -> Any:
        """Rows × features, as in `encoder.feature_names`; with `arm_features`, observations."""
        return self._contexts(slice(None))

    @cached_property
    def propensities(self) -> np.ndarray:
        """The chance that each row's action had: as given, or else estimated."""
        if self._given_propensities is not None:
            return self._given_propensities
        from banditlab.offline.propensities import estimate_propensities  # it loads the kernels

        return estimate_propensities(self._features.rows, self.actions, len(self.arm_names))

    def describe(self) -> str:
        """What was understood of the table."""
        arms = [f"{name} ({n:,})" for name, n in zip(self.arm_names, self._counts, strict=True)]
        rewards, given = self.rewards, self._given_propensities
        notes = [
            f"rewards: {rewards.min():.4g} to {rewards.max():.4g}, mean {rewards.mean():.4g}",
            "propensities: not given"
            if given is None
            else f"propensities: {given.min():.4g} to {given.max():.4g}",
        ]
        if self._arm_table:
            names = ", ".join(column.name for column in self.encoder.arms.columns)
            left_out = ", ".join(self._arm_table.features.dropped)
            notes.append(f"features of the arms: {names}{left_out and f'; dropped: {left_out}'}")
        return self._features.describe(arms, notes)

    def __repr__(self) -> str:
        return self.describe()

    def _contexts(self, rows: np.ndarray | slice) -> Any:
        contexts = self._features.rows.take(rows)
        return self.encoder.offering_all(contexts) if self._arm_table else contexts

    def _all_cautions(self) -> list[str]:
        return [*self._cautions, *([_ESTIMATED] if self._given_propensities is None else [])]

    def _context_columns(self) -> pd.DataFrame:
        dropped = self._features.dropped
        return self._columns[[name for name in self._columns if dropped.get(name) != AS_ASKED]]

    @cached_property
    def _counts(self) -> np.ndarray:
        return np.bincount(self.actions, minlength=len(self.arm_names))

    @property
    def _digest(self) -> str:
        return hashlib.sha256(self.actions.tobytes() + self.rewards.tobytes()).hexdigest()[:16]

    def _read(self, reader: TableReader, names: list[str], options: LogOptions) -> None:
        missing = options.spellings(MISSING_LABELS)
        action, reward, *propensity = reader.targets(names, missing).items()
        self.arm_names, self.actions = _arms(action[0], as_text(action[1], missing), options.arms)
        readings = [(name, reader.numbers(name, column)) for name, column in (reward, *propensity)]
        reader.fit_features()  # which may prove the decimal mark
        self.rewards, *chances = (reader.settled(*pair) for pair in readings)
        self._given_propensities = None
        if propensity:
            self._given_propensities = _propensities(*propensity[0], chances[0])
        elif isinstance(options.propensity, float):
            if not 0 < options.propensity <= 1:
                raise UsageError(f"propensity={options.propensity:g} must be above 0 and at most 1")
            self._given_propensities = np.full(len(self.actions), options.propensity)
        if not propensity:
            _leave_out_propensities(reader, len(self.arm_names))
        self._features = reader.features()
        self._columns = reader.frame(self._features.encoder)
        self._cautions = list(_suspects(self._features, self.actions, self.rewards))


def read_log(
    table: pd.DataFrame | str | Path,
    *,
    action: str = "action",
    reward: str = "reward",
    propensity: str | float | None = None,
    **options: Any,
) -> Log:
    """Read a file or a DataFrame with a row for each decision. Its other columns are the context.

    Args:
        action: The column of the actions that were taken.
        reward: The column of their rewards.
        propensity: The column of each action's chance, or one number for all. Without it, it is
            estimated, with a warning.
        options: Those of any table, such as `drop`; `arms`, which lists every arm; and
            `arm_features`, a table with a row for each arm.
    """
    named = {"action": action, "reward": reward, "propensity": propensity}
    log = Log(table, LogOptions.parse(named | options))
    for caution in log._all_cautions():
        warnings.warn(caution, stacklevel=2)
    return log


def _unbounded(features: Features) -> spaces.Box:
    return spaces.Box(-np.inf, np.inf, (features.rows.width,))


def _arms(name: str, text: pa.Array, declared: tuple[str, ...]) -> tuple[list[str], np.ndarray]:
    if text.null_count:
        row = pc.index(text.is_null(), True).as_py()
        raise UsageError(f"the action {name!r} is missing in data row {row + 1}")
    names, actions = sorted_classes(text)
    if declared:
        played, (names, _) = names, sorted_classes(pa.array([arm.strip() for arm in declared]))
        actions = arm_indices(played, actions, names, f"the action {name!r}")
    if not 2 <= len(names) <= MOST_ARMS:
        raise UsageError(
            f"the action {name!r} has {len(names):,} different value(s), and a log needs from 2 to "
            f"{MOST_ARMS:,} arms. Check the column, or list every arm in the option arms"
        )
    require_distinct(f"the action {name!r}", names)
    return names, actions


def arm_indices(names: list[Any], codes: np.ndarray, arms: list[str], subject: str) -> np.ndarray:
    """For each row, the index in `arms` of `names[code]`."""
    found = class_indices(names, arms)[codes]
    if (found < 0).any():
        row = int(found.argmin())
        problem = unknown("arm", names[codes[row]], arms)
        raise UsageError(f"{subject} has, in data row {row + 1}, the {problem}")
    return found


def _propensities(name: str, column: Column, values: np.ndarray) -> np.ndarray:
    if not (isinstance(column, pd.Series) and column.dtype.kind in "iuf"):
        is_percent = pc.match_substring(as_text(column, []), "%").to_numpy(False)
        values = np.where(is_percent, values / 100, values)
    if (wrong := (values <= 0) | (values > 1)).any():
        raise UsageError(
            f"the propensity {name!r} is {values[wrong][0]:g} in data row {wrong.argmax() + 1}. It "
            "is the chance of an action that was taken, so it must be above 0 and at most 1"
        )
    return values


def _leave_out_propensities(reader: TableReader, arms: int) -> None:
    """No new row has one, so it is no feature. A propensity's inverse averages to `arms`."""
    for position, (column, encoded) in list(reader.fitted.items()):
        if isinstance(column, NumberColumn) and PROPENSITY_NAME.search(column.name):
            values = encoded[0]
            if values.min() > 0 and values.max() <= 1 and 1 < np.mean(1 / values) < 3 * arms:
                del reader.fitted[position]
                reader.dropped[column.name] = "it looks like the propensity"


def _suspects(features: Features, actions: np.ndarray, rewards: np.ndarray) -> Iterator[str]:
    yield from features.cautions
    advice = "If it is known only after the action, leave it out with the option drop"
    for name in giving_away(features, actions, rewards):
        yield f"the column {name!r} gives the reward away. {advice}"
    for name in recoding(features, actions):
        yield f"the column {name!r} only renames the action. {advice}"


def column_of(log: Log, name: str) -> pd.Series:
    return log._columns[find_column(name, log._columns)]


def reading_cautions(log: Log) -> list[str]:
    return log._cautions
