"""A value network that takes more steps on harder contexts."""

import threading
from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax

from banditlab.agents.kernels import ponder
from banditlab.agents.models.likelihoods import Likelihood
from banditlab.agents.models.networks.fused import FusedNetwork
from banditlab.agents.models.networks.network import Batch
from banditlab.agents.models.networks.weights import PointWeights


class _StepCount(threading.local):
    """Summed over every row of every pass at the weights' means that this thread has made."""

    steps = rows = 0


STEP_COUNT = _StepCount()


@dataclass(frozen=True)
class Halting:
    max_steps: int
    lambda_p: float
    beta: float
    threshold: float
    is_on: bool
    every_step: float


class Pondering(FusedNetwork):
    """Its layers are those of a network with two hidden layers and one spare output."""

    def __init__(self, weights: PointWeights, halting: Halting) -> None:
        super().__init__(weights)
        self.halting = halting
        self.log_prior = log_softmax(np.arange(halting.max_steps) * np.log1p(-halting.lambda_p))

    def mean(self, inputs: np.ndarray) -> np.ndarray:
        outputs, steps = self._halted(self.weights.mu, inputs)
        STEP_COUNT.steps += steps
        STEP_COUNT.rows += len(inputs)
        return outputs

    def forward(self, flat: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        return self._halted(flat, inputs)[0]

    def _halted(self, flat: np.ndarray, inputs: np.ndarray) -> tuple[np.ndarray, int]:
        threshold = self.halting.threshold if self.halting.is_on else np.inf
        outputs, steps = ponder.forward(flat, self.sizes, inputs, self.halting.max_steps, threshold)
        return np.ascontiguousarray(outputs[:, :-1]), steps

    def fill_curvature(
        self, flat: np.ndarray, batch: Batch, likelihood: Likelihood, rng: np.random.Generator
    ) -> None:
        """The square of a gradient whose terms have random signs has that diagonal as its mean."""
        halting, rows = self.halting, (flat, self.sizes, batch.inputs, batch.outputs)
        values, logits, states = ponder.unroll(*rows, halting.max_steps)
        chances = ponder.halting_gradient(values, logits, self.log_prior, 0.0, halting.is_on)[0]
        roots = np.sqrt(batch.weights * chances * likelihood.curvature(values))
        by_value = roots * rng.choice([-1, 1], roots.shape)
        ponder.backward(*rows, states, by_value, 0 * by_value, self.gradient)
        self.gradient **= 2

    def fill_gradient(self, flat: np.ndarray, batch: Batch, likelihood: Likelihood) -> np.ndarray:
        """Of the ponder loss. A row's error is its root mean square over the halting steps."""
        halting, inputs, outputs = self.halting, batch.inputs, batch.outputs
        values, logits, states = ponder.unroll(flat, self.sizes, inputs, outputs, halting.max_steps)
        losses = likelihood.loss(values, batch.targets)
        errors = likelihood.slope(values, batch.targets)
        chances, by_logit = ponder.halting_gradient(
            losses, logits, self.log_prior, halting.beta, halting.is_on
        )
        shares = chances + halting.every_step / halting.max_steps
        by_value, by_logit = batch.weights * shares * errors, batch.weights * by_logit
        ponder.backward(
            flat, self.sizes, inputs, outputs, states, by_value, by_logit, self.gradient
        )
        return np.sqrt((chances * errors**2).sum(axis=0))
