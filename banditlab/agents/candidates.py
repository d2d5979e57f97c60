"""Checking observations whose arms are candidates with features."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from banditlab.agents.backbone import BackboneInputs
from banditlab.agents.features.crossing import Crossing
from banditlab.agents.flattening import flatten
from banditlab.agents.inputs import Inputs
from banditlab.arm_features import ArmFeatures
from banditlab.errors import UsageError

_SIZED_FOR = 8  # one model serves every candidate, so it may be as large as this many arms' are


class Candidates(NamedTuple):
    context: np.ndarray
    arms: np.ndarray

    def pairs(self, rows: slice = slice(None)) -> np.ndarray:
        """The context, and then a candidate's features."""
        arms, split = self.arms[rows], len(self.context)
        pairs = np.empty((len(arms), split + arms.shape[1]), np.float32)
        pairs[:, :split], pairs[:, split:] = self.context, arms
        return pairs


def inputs_for(space: spaces.Space, action_space: spaces.Space, options: Any = None) -> Inputs:
    if not all(isinstance(x, spaces.Space) for x in (space, action_space)):
        raise UsageError(
            f"an agent takes two Gymnasium spaces, not {space!r} and {action_space!r}. For 4 "
            "features and 2 arms, pass gymnasium.spaces.Box(-np.inf, np.inf, (4,)) and "
            "gymnasium.spaces.Discrete(2)"
        )
    backbone, is_flat = getattr(options, "backbone", None), getattr(options, "flatten", True)
    if isinstance(space, ArmFeatures):
        if backbone is not None or not is_flat:
            raise UsageError(
                "backbone and flatten=false do not apply to arms with features; give each "
                "candidate's features ready made"
            )
        return CandidateInputs(space, action_space)
    if backbone is not None:
        return BackboneInputs(space, action_space, backbone, is_flat)
    return Inputs(space, action_space, is_flat)


class CandidateInputs(Inputs):
    """A row is a `Candidates`. What is learned from is one pair, for a model with one output."""

    space: ArmFeatures

    def __init__(self, observation_space: Any, action_space: spaces.Space) -> None:
        pair = spaces.Tuple([observation_space.context_space, observation_space.arm_space])
        super().__init__(pair, action_space)
        self.space, self.outputs, self.sized_for = observation_space, 1, _SIZED_FOR
        self.crossing = Crossing(spaces.flatdim(pair[0]), spaces.flatdim(pair[1]))
        if (self.arms, self.first_action) != (self.space.max_arms, 0):
            raise UsageError(
                f"with max_arms={self.space.max_arms} the action space must be "
                f"Discrete({self.space.max_arms}), not {action_space}"
            )

    def know_encoder(self, encoder: Any) -> None:
        for columns, side in ((self.columns, "context"), (self.arm_columns, "arms")):
            columns.encoded = getattr(getattr(encoder, side, None), "feature_names", None)

    def note_columns(self, contexts: Any) -> None:
        seen = contexts if isinstance(contexts, Mapping) else next(iter(contexts), {})
        self.columns.note(seen.get("context"))
        self.arm_columns.note(seen.get("arms"))

    def context(self, context: Any, name: str = "context") -> Any:
        keys = set(context) if isinstance(context, Mapping) else set()
        if not ("arms" in keys and keys <= {"context", "arms"}):
            raise UsageError(f'{name} must be {{"context": x, "arms": a row for each candidate}}')
        shared = context.get("context")
        if shared is None and not spaces.flatdim(self.space.context_space):
            shared = np.zeros(0, np.float32)
        else:
            if hasattr(shared, "iloc") and shared.ndim == 1:
                shared = self.columns.in_order(shared.to_frame().T).iloc[0]
            shared = flatten(self.space.context_space, shared, f"{name}['context']")
        return Candidates(shared, self._arms(context["arms"], f"{name}['arms']"))

    def contexts(self, contexts: Iterable[Any]) -> Any:
        if isinstance(contexts, Mapping):
            raise UsageError("contexts must be a list of observations, not one")
        inputs, contexts = copy.copy(self), list(contexts)
        inputs.columns, inputs.arm_columns = replace(self.columns), replace(self.arm_columns)
        if contexts and isinstance(contexts[0], Mapping):
            inputs.note_columns(contexts)  # failing other names, the rest follow the first's
        return [inputs.context(x, f"context {i} of the batch") for i, x in enumerate(contexts)]

    def batch(self, row: Any) -> Any:
        return [row]

    def like_remembered(self, features: np.ndarray) -> Any:
        """Only the chosen candidate was kept, so each context is offered others' choices."""
        split, rng = spaces.flatdim(self.space.context_space), np.random.default_rng(0)
        offers = rng.integers(len(features), size=(len(features), min(self.arms, _SIZED_FOR)))
        return [
            Candidates(x[:split], features[y, split:])
            for x, y in zip(features, offers, strict=True)
        ]

    def played(self, row: Any, action: Any) -> tuple[np.ndarray, int]:
        arm = super().played(row, action)[1]
        if arm >= len(row.arms):
            raise UsageError(f"action is {arm}, but there are only {len(row.arms)} candidate(s)")
        return row.pairs(slice(arm, arm + 1))[0], 0

    def mask(self, mask: Any, row: Any) -> np.ndarray | None:
        """It may cover the candidates alone, or the padding too."""
        allowed = np.arange(self.arms) < len(row.arms)
        if mask is not None:
            if np.shape(mask) == (len(row.arms),):
                mask = np.pad(mask, (0, self.arms - len(row.arms)))
            allowed &= np.asarray(super().mask(mask, row))
        if not allowed.any():
            raise UsageError("mask allows none of the candidates")
        return allowed

    def masks(self, masks: Any, rows: Sequence[Any]) -> np.ndarray:
        if isinstance(masks, list | tuple | np.ndarray) and len(masks) == len(rows):
            with suppress(UsageError):  # the usual way names the fault
                return np.array(list(map(self.mask, masks, rows)), bool).reshape(-1, self.arms)
        allowed = super().masks(masks, rows) & self.present(rows)
        if not (has_arm := allowed.any(axis=1)).all():
            raise UsageError(f"mask {has_arm.argmin()} of the batch allows none of the candidates")
        return allowed

    def present(self, rows: Sequence[Any]) -> np.ndarray:
        return np.arange(self.arms) < np.array([len(row.arms) for row in rows], int)[:, None]

    def _arms(self, given: Any, name: str) -> np.ndarray:
        if hasattr(given, "iloc") and given.ndim == 2:
            given = self.arm_columns.in_order(given)
        given = given.to_numpy() if hasattr(given, "to_numpy") else given
        if not isinstance(given, list | tuple | np.ndarray) or not getattr(given, "ndim", 1):
            raise UsageError(f"{name} must have a row for each candidate, not be {given!r}")
        if not 1 <= len(given) <= self.arms:
            raise UsageError(
                f"{name} has {len(given)} candidates, and needs from 1 to max_arms={self.arms}"
            )
        return self._rows(self.space.arm_space, given, f"{name}, row {{}},")
