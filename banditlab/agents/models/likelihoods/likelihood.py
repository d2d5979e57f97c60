"""What a value model asks of a likelihood."""

from abc import ABC, abstractmethod

import numpy as np


class Likelihood(ABC):
    """Both engines train through these, so a likelihood needs neither kernels nor torch."""

    @abstractmethod
    def loss(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Each target's negative log likelihood, up to a constant."""

    @abstractmethod
    def slope(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """The derivative of `loss` in the output."""
