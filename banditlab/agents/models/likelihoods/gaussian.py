"""A reward is the model's output plus Gaussian noise."""

import numpy as np

from banditlab.agents.models.likelihoods.likelihood import Likelihood


class Gaussian(Likelihood):
    def loss(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return (outputs - targets) ** 2 / 2

    def slope(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return outputs - targets
