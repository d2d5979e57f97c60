"""A user's own policy, which is a function."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from banditlab.agents.policies.policy import Policy
from banditlab.agents.policies.posterior import Posterior, PosteriorAt
from banditlab.errors import UsageError


@dataclass(frozen=True)
class CustomPolicy(Policy):
    """`weigh` gives rows × arms weights, which are masked and then scaled to sum to 1."""

    weigh: Callable[[Posterior, np.ndarray], ArrayLike]

    def probabilities(self, posterior: PosteriorAt, allowed: np.ndarray) -> np.ndarray:
        weights = np.asarray(self.weigh(posterior, allowed.copy()), dtype=float)
        if weights.shape != allowed.shape:
            raise UsageError(
                f"the exploration rule must return rows × arms weights, here {allowed.shape}, "
                f"not shape {weights.shape}"
            )
        weights = np.where(allowed, weights, 0.0)
        totals = weights.sum(axis=1, keepdims=True)
        is_usable = (weights >= 0).all(axis=1) & (totals[:, 0] > 0) & np.isfinite(totals[:, 0])
        if not is_usable.all():
            raise UsageError(
                "the exploration rule must give the allowed arms finite weights, none below 0 and "
                f"not all 0, but gave {weights[is_usable.argmin()]}"
            )
        return weights / totals
