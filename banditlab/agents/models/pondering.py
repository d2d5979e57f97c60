"""Value networks that take more steps on harder contexts."""

from functools import cache

import numpy as np
from scipy.special import log_softmax

from banditlab.agents.models import ponder_kernels as ponder
from banditlab.agents.models.fused import FusedBayes, FusedPlain
from banditlab.agents.models.network import Batch
from banditlab.agents.settings import PonderOptions


class Pondering(FusedPlain):
    """Its `layers` are those of a network with two hidden layers and one spare output."""

    options: PonderOptions
    steps_taken = 0
    """Counts up over every forward pass."""

    def _forward(self, weights: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        options = self.options
        threshold = options.threshold if options.halting else np.inf
        outputs, steps = ponder.forward(weights, self.sizes, inputs, options.max_steps, threshold)
        self.steps_taken += steps
        return np.ascontiguousarray(outputs[:, :-1])

    def _gradient_at(self, weights: np.ndarray, batch: Batch) -> np.ndarray:
        options = self.options
        log_prior = _log_geometric(options.lambda_p, options.max_steps)
        loss = log_prior, options.beta, options.halting
        return ponder.backpropagate(weights, self.sizes, *batch[:4], *loss, self.mu_gradient)


class BayesPondering(Pondering, FusedBayes):  # type: ignore[misc]
    def draw(self, inputs: np.ndarray, draws: int, rng: np.random.Generator) -> np.ndarray:
        """A decision asks for `options.draws` values, and they share one draw of the weights."""
        shared = self.options.draws  # type: ignore[attr-defined]
        return self.draw_rows(inputs, draws // shared, rng)[:, 0].repeat(shared, axis=0)


@cache
def _log_geometric(lambda_p: float, steps: int) -> np.ndarray:
    return log_softmax(np.arange(steps) * np.log1p(-lambda_p))
