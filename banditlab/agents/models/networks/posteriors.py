"""The posterior over a network's weights, as either engine is told it."""

import math
from dataclasses import dataclass, field
from typing import Literal

_MOST_HALVINGS = 10  # so that a very long run still learns


@dataclass(frozen=True)
class Point:
    """One value for each weight, pulled towards its start by `anchor` times its layer's inputs."""

    learning_rate: float
    anchor: float
    half_life: int | None = field(default=None, kw_only=True)

    def decay(self, steps: int) -> float:
        """What multiplies the step sizes, after so many of Adam's steps."""
        return 0.5 ** min(steps / self.half_life, _MOST_HALVINGS) if self.half_life else 1.0


@dataclass(frozen=True)
class MeanField(Point):
    """A Gaussian for each weight, trained by Bayes by Backprop (Blundell et al. 2015)."""

    rho_learning_rate: float
    init_sigma: float
    prior: Literal["anchored", "gaussian", "mixture"]
    prior_pi: float
    prior_sigma1: float
    prior_sigma2: float

    def prior_sigma(self, inputs: int, variance: float) -> float:
        """A Gaussian prior's deviation, for a layer's inputs and the likelihood's variance."""
        if self.prior == "anchored":
            return math.sqrt(variance / (self.anchor * inputs))
        return self.prior_sigma1
