"""Checking what an agent is given, and turning it into arrays."""

import copy
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from gymnasium import spaces

from banditlab.agents.columns import ColumnNames
from banditlab.agents.features.crossing import Crossing
from banditlab.agents.flattening import NUMERIC_SPACES, AsGiven, first_unusable, flatten, numbers
from banditlab.agents.memory import Observations
from banditlab.errors import UsageError
from banditlab.limits import LARGEST, MOST_ARMS, MOST_FEATURES, MOST_NUMBERS, MOST_WEIGHT
from banditlab.outcomes import checked_outcomes

_FLOATS = np.dtype(np.float32), np.dtype(np.float64)


class Inputs:
    """Each method returns a clean value or raises a `ValueError` that names the fault."""

    crossing: Crossing | None = None
    """Set where arms have features."""
    backbone: Any = None

    def __init__(
        self, observation_space: spaces.Space, action_space: spaces.Space, is_flat: bool = True
    ) -> None:
        if not isinstance(action_space, spaces.Discrete):
            raise UsageError(f"the action space must be Discrete, not {action_space}")
        self.as_given = None if is_flat else AsGiven(observation_space)
        """Set where a user's module is all that reads the contexts."""
        observation_space = self.as_given.space if self.as_given else observation_space
        try:
            self.features = spaces.flatdim(observation_space)
        except (ValueError, NotImplementedError):
            raise UsageError(
                f"the observation space {observation_space} has no fixed width; "
                "pass a function that gives an observation's features as backbone="
            ) from None
        self.space, self.action_space = observation_space, action_space
        is_vector = (
            isinstance(self.space, NUMERIC_SPACES) and len(self.space.shape) == 1 and is_flat
        )
        self._flat_shape = self.space.shape if is_vector else None
        self.arms, self.first_action = int(action_space.n), int(action_space.start)
        self.columns, self.arm_columns = ColumnNames(), ColumnNames()
        self.outputs = self.arms
        """How many values a model gives for what it reads."""
        self.sized_for = self.arms
        """The arms by which a model's sizes are chosen. Adding an arm leaves it."""
        most = MOST_FEATURES if is_flat else MOST_NUMBERS
        if self.arms > MOST_ARMS or not 1 <= self.features <= most:
            raise UsageError(
                f"the problem has {self.arms:,} arms and {self.features:,} features; built-in "
                f"agents take up to {MOST_ARMS:,} arms and from 1 to {most:,} features"
                + ". For more, use backbone=, or network= with flatten=false"
                * (is_flat and self.features > most)
            )

    @property
    def is_image(self) -> bool:
        """Whether a context is a grid of numbers that all have the same finite bounds."""
        space = self.space
        if not (isinstance(space, spaces.Box) and len(space.shape) > 1 and space.is_bounded()):
            return False
        return (
            min(space.shape[-2:]) > 1
            and max(space.shape) >= 8
            and not (np.ptp(space.low) or np.ptp(space.high))
        )

    def with_one_more_arm(self) -> "Inputs":
        if self.arms == MOST_ARMS:
            raise UsageError(f"built-in agents take up to {MOST_ARMS:,} arms")
        larger, first, dtype = copy.copy(self), self.first_action, self.action_space.dtype
        larger.arms = larger.outputs = self.arms + 1
        larger.action_space = spaces.Discrete(larger.arms, start=first, dtype=dtype)
        return larger

    def know_encoder(self, encoder: Any) -> None:
        self.columns.encoded = getattr(encoder, "feature_names", None)

    def note_columns(self, contexts: Any) -> None:
        """Of a context, or of several, that is being learned from."""
        self.columns.note(contexts)

    def context(self, context: Any) -> Any:
        is_ready = type(context) is np.ndarray and context.dtype in _FLOATS
        if is_ready and context.shape == self._flat_shape and first_unusable(context) < 0:
            return context.astype(np.float32)  # the usual case, at a third of the cost
        if hasattr(context, "toarray"):
            context = context.toarray().squeeze().reshape(-1)
        elif hasattr(context, "iloc") and self._flat_shape and context.ndim == 1:
            return self.contexts(context.to_frame().T)[0]
        row = flatten(self.space, context, "context")
        return self.as_given.checked(row) if self.as_given else row

    def contexts(self, contexts: Iterable[Any]) -> Any:
        if hasattr(contexts, "iloc") and hasattr(contexts, "columns") and self.space.shape:
            contexts = self.columns.in_order(contexts)
        if hasattr(contexts, "toarray"):
            contexts = contexts.toarray()
        elif hasattr(contexts, "to_numpy"):
            contexts = contexts.to_numpy()
        rows = self._rows(self.space, contexts, "context {} of the batch")
        return self.as_given.checked(rows) if self.as_given else rows

    def batch(self, row: Any) -> Any:
        """What `contexts` gives for this one row."""
        return row[None]

    def like_remembered(self, features: np.ndarray) -> Any:
        """Rows such as those that these rounds' features came from."""
        return features

    def played(self, row: Any, action: Any) -> tuple[np.ndarray, int]:
        """What a model learns from: its features, and which of its outputs the reward is for."""
        arm = _whole(action, self.first_action, self.arms)
        if arm is None:
            last = self.first_action + self.arms - 1
            raise UsageError(
                f"action must be an integer from {self.first_action} to {last}, not {action!r}"
            )
        return row, arm

    def observations(self, contexts: Any, actions: Any, rewards: Any, weights: Any) -> Observations:
        rows, actions = self.contexts(contexts), list(actions)
        values = np.fromiter(map(self.reward, rewards), float)
        if not len(rows) == len(actions) == len(values):
            raise UsageError(
                "contexts, actions and rewards must be equally long, "
                f"not {len(rows)}, {len(actions)} and {len(values)}"
            )
        arms = np.empty(len(rows), np.int64)
        features = np.empty((len(rows), self.features), np.float32) if self.crossing else rows
        for index, action in enumerate(actions):
            features[index], arms[index] = self.played(rows[index], action)
        return Observations(features, arms, values, _weights(weights, len(rows)))

    def _rows(self, space: spaces.Space, values: Iterable[Any], name: str) -> np.ndarray:
        """`name` has a place for a row's number."""
        width = spaces.flatdim(space)
        if isinstance(space, NUMERIC_SPACES) and isinstance(values, np.ndarray | list):
            with suppress(UsageError, TypeError):  # going row by row names the one at fault
                return numbers(values, (len(values), *space.shape), name).reshape(-1, width)
        rows = [flatten(space, value, name.format(index)) for index, value in enumerate(values)]
        return np.array(rows, np.float32).reshape(len(rows), width)

    @staticmethod
    def outcomes(given: Any, rows: int) -> dict[str, np.ndarray]:
        if not hasattr(given, "items"):
            raise UsageError("outcomes must give each name a list, with a value for each round")
        return {
            name: np.array(
                [checked_outcomes({name: x})[name] for x in _of_length(name, values, rows)]
            )
            for name, values in given.items()
        }

    @staticmethod
    def reward(reward: Any) -> float:
        try:
            value = float(reward + 0)  # the sum refuses text
            if abs(value) <= LARGEST:  # false for NaN
                return value
        except (TypeError, ValueError, OverflowError):
            pass
        raise UsageError(f"reward must be a finite number within ±{LARGEST:g}, not {reward!r}")

    def mask(self, mask: Any, row: Any) -> np.ndarray | None:
        if mask is None:
            return None
        given = np.asarray(mask)
        allowed = given.astype(bool)
        if given.shape != (self.arms,) or (given != allowed).any():
            raise UsageError(f"mask must hold {self.arms} booleans, one for each arm, not {mask!r}")
        if not allowed.any():
            raise UsageError("mask allows no arm")
        return allowed

    def allowed(self, mask: Any, row: Any) -> np.ndarray:
        """`mask`, but never None."""
        allowed = self.mask(mask, row)
        return np.ones(self.arms, bool) if allowed is None else allowed

    def masks(self, masks: Any, rows: Sequence[Any]) -> np.ndarray:
        """Rows × arms, from a mask for each row, one for them all, or None."""
        shape = (len(rows), self.arms)
        if masks is None:
            return np.broadcast_to(True, shape)
        wanted = f"masks must hold {len(rows)} × {self.arms} booleans, or one mask for all the rows"
        try:
            given = np.asarray(masks)
            allowed = given.astype(bool)
        except (TypeError, ValueError):
            raise UsageError(wanted) from None
        if given.shape not in (shape, shape[1:]):
            raise UsageError(f"{wanted}, not shape {given.shape}")
        if (given != allowed).any():
            raise UsageError(f"{wanted}, not {given[given != allowed][0]!r}")
        allowed = np.broadcast_to(allowed, shape)
        if not (has_arm := allowed.any(axis=1)).all():
            raise UsageError(f"mask {has_arm.argmin()} of the batch allows no arm")
        return allowed

    def present(self, rows: Sequence[Any]) -> np.ndarray:
        """Rows × arms: false for padding."""
        return np.broadcast_to(True, (len(rows), self.arms))


def _of_length(name: str, values: Any, rows: int) -> list[Any]:
    if not isinstance(values, Iterable) or len(listed := list(values)) != rows:
        raise UsageError(f"the outcome {name!r} must have {rows} values, one for each round")
    return listed


def _weights(given: Any, rows: int) -> np.ndarray:
    with suppress(TypeError, ValueError):
        weights = np.ones(rows) if given is None else np.array([x + 0 for x in given], float)
        if weights.shape == (rows,) and ((weights >= 0) & (weights <= MOST_WEIGHT)).all():
            return weights
    raise UsageError(
        f"weights must be {rows} numbers from 0 to {MOST_WEIGHT:g}, one for each round"
    )


def _whole(value: Any, first: int, count: int) -> int | None:
    """`value - first`, if `value` is one of the `count` whole numbers from `first`."""
    try:
        whole = int(value)
        return whole - first if whole == value and 0 <= whole - first < count else None
    except (TypeError, ValueError, OverflowError):
        return None
