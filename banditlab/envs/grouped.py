"""A user's long table as a bandit whose arms have features."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from banditlab.arm_features import ArmFeatures
from banditlab.data.groups import GroupOptions, load_groups
from banditlab.data.reading.opening import open_source
from banditlab.data.reading.sources import naming
from banditlab.envs.base import BanditEnv
from banditlab.envs.rows import RowOrder, bounded_space, fingerprint, repetition_caution
from banditlab.envs.table import SourceOptions, with_source


class GroupedOptions(SourceOptions, GroupOptions):
    pass


class GroupedTableEnv(BanditEnv):
    """Your own table, with a row for each candidate and a column that groups them into rounds.

    Observation: the columns that never vary within a group, and the others for each candidate.
    Actions: the number of a candidate's row within its group.
    Rewards: that row's value in the reward column.
    """

    options_type = GroupedOptions
    arm_names = None

    def __init__(self, source: pd.DataFrame | str | Path | None = None, **options: Any) -> None:
        chosen = GroupedOptions.parse(with_source(source, options))
        with naming(table := chosen.path or chosen.data):
            names = [chosen.group, chosen.reward]
            self._groups = groups = load_groups(open_source(table, names, chosen), chosen)
        for caution in groups.features.cautions:
            warnings.warn(caution, stacklevel=2)
        self.encoder, self.dropped = groups.encoder, groups.features.dropped
        low, high = map(self._sides, groups.features.rows.bounds())
        most = max(map(len, groups.members))
        context_space, arm_space = map(bounded_space, low, high)
        super().__init__(ArmFeatures(context_space, arm_space, most), most)
        self._order, self._rows = RowOrder(len(groups.members), chosen.order), groups.members[0]

    def describe(self) -> str:
        """What was understood of the table."""
        sizes = list(map(len, self._groups.members))
        context = ", ".join(column.name for column in self.encoder.context.columns) or "none"
        rounds = f"{len(sizes):,} rounds of {min(sizes)} to {max(sizes)} candidates"
        return self._groups.features.describe([], [f"context: {context}"], rounds)

    def caution(self, steps: int) -> str | None:
        return repetition_caution(steps, len(self._groups.members), "groups")

    def data_fingerprint(self) -> str:
        groups = self._groups
        ends = np.cumsum(list(map(len, groups.members)))
        return fingerprint(*groups.features.rows.arrays(), groups.rewards, ends, *groups.members)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        self._order.restart(is_seeded=seed is not None)
        return super().reset(seed=seed)

    def sample_context(self, rng: np.random.Generator) -> dict[str, np.ndarray]:
        self._rows = self._groups.members[self._order.next(rng)]
        contexts, arms = self._sides(self._groups.features.rows.take(self._rows))
        return {"context": contexts[0], "arms": arms}

    def expected_rewards(self, context: Any) -> np.ndarray:
        return self._groups.rewards[self._rows]

    def _sides(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """With no column of context there is one constant, as the encoder gives."""
        is_shared = self._groups.is_shared
        context = features[..., is_shared] if is_shared.any() else 0 * features[..., :1]
        return context, features[..., ~is_shared]
