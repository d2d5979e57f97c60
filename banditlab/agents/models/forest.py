"""Boosted trees as plain arrays. LightGBM grows them, and nothing else here needs it."""

import re
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from banditlab.agents.state import GROWING, fields_from_plain
from banditlab.errors import UsageError


def require_lightgbm() -> Any:
    try:
        import lightgbm  # late, since it is slow to load
    except OSError as error:
        raise UsageError(
            f"auto's trees need LightGBM, which cannot load ({error}). Install the system's OpenMP "
            "library: libgomp1 on Debian and Ubuntu, libgomp on Fedora and Alpine, libomp from "
            "Homebrew. Or leave the trees out, with members=[softmax]"
        ) from None
    return lightgbm


@dataclass(frozen=True)
class Forest:
    """The arrays are as `kernels.forest` reads them."""

    config: int
    """The number of features."""
    nodes: np.ndarray = field(metadata=GROWING)
    values: np.ndarray = field(metadata=GROWING)
    roots: np.ndarray = field(metadata=GROWING)

    @classmethod
    def constant(cls, features: int, value: float) -> Self:
        return cls(
            features, np.full((1, 3), -1, np.int32), np.array([value]), np.zeros(1, np.int32)
        )

    @classmethod
    def boosted(
        cls,
        x: np.ndarray,
        targets: np.ndarray,
        weights: np.ndarray,
        trees: int,
        settings: dict[str, Any],
    ) -> Self:
        lightgbm, weights = require_lightgbm(), weights.clip(1e-12)  # it works in float32
        settings = settings | {"num_threads": 1, "deterministic": True, "verbose": -1}
        booster = lightgbm.Booster(
            settings, lightgbm.Dataset(x, targets, weight=weights, params=settings)
        )
        for _ in range(trees):
            booster.update()
        text = booster.model_to_string()

        def column(name: str, dtype: type) -> np.ndarray:
            return np.array(" ".join(re.findall(f"\n{name}=(.*)", text)).split(), dtype)

        # The splits of all the trees come first, and then all the leaves.
        leaves, features = column("num_leaves", int), column("split_feature", int)
        first_leaf = len(features) + leaves.cumsum() - leaves
        first_split = (leaves - 1).cumsum() - (leaves - 1)
        children = np.array([column("left_child", int), column("right_child", int)])
        own_leaf, own_split = (first.repeat(leaves - 1) for first in (first_leaf, first_split))
        nodes = np.full((len(features) + leaves.sum(), 3), -1, np.int32)
        nodes[: len(features), 0] = features
        nodes[: len(features), 1:] = np.where(
            children < 0, own_leaf + ~children, own_split + children
        ).T
        values = np.append(column("threshold", float), column("leaf_value", float))
        roots = np.where(leaves > 1, first_split, first_leaf).astype(np.int32)
        return cls(x.shape[1], nodes, values, roots)

    def mapped(self, factor: float, shift: float) -> Self:
        """One whose sum is `factor` times this one's, plus `shift`."""
        leaves = factor * self.values + shift / len(self.roots)
        return replace(self, values=np.where(self.nodes[:, 0] < 0, leaves, self.values))

    def restored(self, plain: dict[str, Any]) -> Self:
        """Compiled code would follow a bad index anywhere, or round a loop for ever."""
        found = fields_from_plain(self, plain)
        splits, size = np.flatnonzero(found.nodes[:, 0] >= 0), len(found.nodes)
        children = found.nodes[splits, 1:]
        if not (
            len(found.values) == size
            and (found.nodes[:, 0] < self.config).all()
            and ((splits[:, None] < children) & (children < size)).all()
            and ((found.roots >= 0) & (found.roots < size)).all()
        ):
            raise ValueError("its trees are inconsistent")
        return found


def joined(forests: list[Forest]) -> tuple[np.ndarray, ...]:
    """The arguments of `sum_trees`, after the rows."""
    sizes = np.array([len(forest.nodes) for forest in forests], np.int32)
    starts = sizes.cumsum(dtype=np.int32) - sizes
    nodes = np.concatenate([forest.nodes for forest in forests])
    nodes[:, 1:] += starts.repeat(sizes)[:, None]
    roots = [forest.roots + start for forest, start in zip(forests, starts, strict=True)]
    values = np.concatenate([forest.values for forest in forests])
    return nodes, values, np.concatenate(roots), np.cumsum(list(map(len, roots)))
