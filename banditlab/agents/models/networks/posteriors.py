"""The posterior over a network's weights, as either engine is told it."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from banditlab.agents import tuned
from banditlab.agents.models.networks.layers import Layers
from banditlab.agents.models.networks.network import Objective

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

    def pull(self, objective: Objective) -> float:
        """Towards the starting weights, beside the mean loss, for each input of a layer."""
        return self.anchor / objective.rounds

    def start(self, layers: Layers, rng: np.random.Generator) -> np.ndarray:
        """The last layer starts small, so an untrained network adds little."""
        return layers.starting_weights(rng, tuned.START_BOUND, tuned.POINT_START_LAST)


@dataclass(frozen=True)
class Curvature(Point):
    """A Gaussian for each weight, with σ set from curvature, as in VOGN (Khan et al. 2018).

    The means follow the ELBO's gradient at drawn weights, which is Bayes by Backprop. Under a
    Gaussian prior about the starting weights, the ELBO is stationary in σ where

        σ² = noise / (ridge × inputs + rounds × curvature),

    and the curvature is the expected second derivative of a round's loss in that weight. Gradient
    descent takes very long to get there, so this goes straight to it, from a running Gauss-Newton
    estimate. `banditlab.nn.fit_sigma` does the same.
    """

    drawn: Literal["all", "last", "none"]
    first_noise: float
    """Until it has been trained."""

    def noise(self, objective: Objective) -> float:
        return objective.variance

    def ridge(self, noise: float) -> float:
        """The noise variance over the prior's, for a layer with one input."""
        return self.anchor

    def pull(self, objective: Objective) -> float:
        return self.ridge(self.noise(objective)) / objective.rounds

    def variance(self, inputs: Any, curvature: Any, noise: float, rounds: float) -> Any:
        """For arrays of either engine."""
        precision = float(self.ridge(noise)) * inputs + float(rounds) * curvature
        return float(noise) * (self.drawn != "none") / precision

    def rate(self, steps: int) -> float:
        """Of the curvature's running mean."""
        return max(tuned.CURVATURE_RATE, 1 / (1 + steps / tuned.CURVATURE_PERIOD))

    def start(self, layers: Layers, rng: np.random.Generator) -> np.ndarray:
        """Small output weights would shut out the hidden layers' uncertainty."""
        return layers.starting_weights(rng, tuned.START_BOUND, tuned.BAYES_START_LAST)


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
