"""All that is known of a log, as the rest of this package reads it."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from gymnasium import spaces

from banditlab.arm_features import ArmFeatures
from banditlab.data.candidates import ArmTable
from banditlab.data.reading.sources import data_row
from banditlab.data.typing.encoded import AS_ASKED, Features

OUTCOME, AN_OUTCOME = "it seems to follow the action", "an outcome"
_ESTIMATED = (
    "no propensity was given, so it is estimated from the log's columns. Results are wrong if "
    "anything else swayed the actions. Name the propensity's column, or give one number"
)


class Misfit(NamedTuple):
    """An arm that is played too often for its propensities."""

    arm: str
    ratio: float
    column: str | None = None
    """For some of whose values it is so. With `is_in_time`, None is the order of the rows."""
    is_in_time: bool = False


@dataclass(frozen=True, kw_only=True, eq=False)
class Logged:
    """Each array has an entry for each row. One that is None was not given."""

    source: str
    outcome: str
    """The name of the rewards' column."""
    features: Features
    columns: pd.DataFrame
    """All but the action, the reward and the propensity."""
    arm_names: list[str]
    arm_table: ArmTable | None
    actions: np.ndarray
    rewards: np.ndarray
    given_propensities: np.ndarray | None
    available: np.ndarray | None
    """Rows × arms."""
    weights: np.ndarray | None
    units: np.ndarray | None
    """Numbered from 0."""
    times: pd.Series | None
    roles: dict[str, str]
    """The columns that were named as unit, time, available or weight, by those words."""
    kept: np.ndarray
    """For each row of the table, whether it is in the log."""
    outcomes: dict[str, np.ndarray] = field(default_factory=dict)
    """Other results than the reward, by name."""
    index: pd.Index | None = None
    """That of the DataFrame which it was read from."""
    store: str | None = None
    """The id of the service's store that it was read from."""
    place_of: Callable[[int], str] = data_row
    """Where its user would look for a row of the table."""
    misfit: Misfit | None = None
    """One by a column that may have swayed the action, though it was left out."""
    notes: list[str] = field(default_factory=list)
    """What was found in it and allowed for."""
    reading_cautions: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.actions)

    @cached_property
    def encoder(self) -> Any:
        own = self.features.encoder
        return self.arm_table.beside(own) if self.arm_table else own

    @cached_property
    def observation_space(self) -> spaces.Space:
        if not self.arm_table:
            return _unbounded(self.features)
        sides = _unbounded(self.features), _unbounded(self.arm_table.features)
        return ArmFeatures(*sides, len(self.arm_names))

    @property
    def action_space(self) -> spaces.Space:
        return spaces.Discrete(len(self.arm_names))

    @property
    def candidates_change(self) -> bool:
        """If so, an arm is a position among a row's candidates."""
        return self.arm_table is not None and not self.arm_table.is_lasting

    @cached_property
    def propensities(self) -> np.ndarray:
        if self.given_propensities is not None:
            return self.given_propensities
        return self.by_context if self.times is None else self._estimated(self.times.rank())

    @cached_property
    def by_context(self) -> np.ndarray:
        """Each action's chance, as estimated from the features alone."""
        return self._estimated(None)

    def _estimated(self, places: pd.Series | None) -> np.ndarray:
        from banditlab.offline.propensities import estimate_propensities  # it loads the kernels

        known = self.features.rows, self.actions, self.allowed, self.weights
        return estimate_propensities(*known, None if places is None else places.to_numpy())

    @cached_property
    def counts(self) -> np.ndarray:
        return np.bincount(self.actions, minlength=len(self.arm_names))

    @property
    def allowed(self) -> np.ndarray:
        """`available`, but never None."""
        shape = len(self), len(self.arm_names)
        return np.broadcast_to(True, shape) if self.available is None else self.available

    @cached_property
    def playable(self) -> np.ndarray:
        """Rows × arms: the available arms, less any that the log never played."""
        if self.available is None:
            return np.broadcast_to(self.counts > 0, self.allowed.shape)
        return self.available if self.candidates_change else self.available & (self.counts > 0)

    @property
    def total_weight(self) -> float:
        return len(self) if self.weights is None else float(self.weights.sum())

    @cached_property
    def is_alternative(self) -> np.ndarray:
        """For each arm, whether some row could have had either it or another."""
        if self.available is None:
            return np.ones(len(self.arm_names), bool)
        return self.available[self.available.sum(axis=1) > 1].any(axis=0)

    @property
    def in_order(self) -> np.ndarray:
        """The rows, oldest first."""
        if self.times is None:
            return np.arange(len(self))
        return self.times.to_numpy().argsort(kind="stable")

    @property
    def cautions(self) -> list[str]:
        return self.reading_cautions + [_ESTIMATED] * (self.given_propensities is None)

    @property
    def context_columns(self) -> pd.DataFrame:
        """Without those that are outcomes, or were dropped as asked and so may be."""
        dropped = self.features.dropped
        return self.columns[
            [
                name
                for name in self.columns
                if dropped.get(name) not in (AS_ASKED, OUTCOME, AN_OUTCOME)
            ]
        ]

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.actions.tobytes() + self.rewards.tobytes()).hexdigest()[:16]

    def __getstate__(self) -> dict[str, Any]:
        """Without its tie to the file."""
        return vars(self) | {"place_of": data_row}

    def contexts(self, rows: np.ndarray | slice, encoder: Any = None) -> Any:
        """As the log's own encoder gives them, or another."""
        encoder = encoder or self.encoder
        side = getattr(encoder, "context", encoder)
        if side == self.features.encoder:
            contexts = self.features.rows.take(rows)
        else:
            contexts = side.transform(self.columns.iloc[rows])
        if side is encoder:
            return contexts
        if self.arm_table is None or self.arm_table.is_lasting:
            return encoder.offering_all(contexts)
        offered = self.arm_table.offered(rows, encoder.arms)
        return [{"context": x, "arms": arms} for x, arms in zip(contexts, offered, strict=False)]

    def describe(self) -> str:
        if not len(self):
            return "no decision's window has closed yet"
        arms = [f"{name} ({n:,})" for name, n in zip(self.arm_names, self.counts, strict=True)]
        rewards, given = self.rewards, self.given_propensities
        notes = [
            f"rewards: {rewards.min():.4g} to {rewards.max():.4g}, mean {rewards.mean():.4g}",
            "propensities: not given"
            if given is None
            else f"propensities: {given.min():.4g} to {given.max():.4g}",
        ]
        if self.units is not None:
            notes.append(f"units: {self.units.max() + 1:,}")
        if self.candidates_change:
            notes.append("the candidates change, so an arm is a position in a row's list")
        if self.arm_table:
            names = ", ".join(column.name for column in self.encoder.arms.columns)
            left_out = ", ".join(self.arm_table.features.dropped)
            notes.append(f"features of the arms: {names}{left_out and f'; dropped: {left_out}'}")
        return self.features.describe(arms, notes + self.notes)


def _unbounded(features: Features) -> spaces.Box:
    return spaces.Box(-np.inf, np.inf, (features.rows.width,))
