"""What a mixture asks of the models that it blends with its Bayesian network."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from banditlab.agents.features.wide import WideInputs
from banditlab.agents.memory import History
from banditlab.agents.models.layer import Layer
from banditlab.agents.models.likelihoods import Likelihood

Predictor = Callable[[np.ndarray], np.ndarray]
"""From contexts to outputs, rows × arms. It is a snapshot."""


class Lesson(NamedTuple):
    history: History
    likelihood: Likelihood
    is_exclusive: bool
    """Whether the evidence is that exactly one arm pays in each round, as in classification."""
    rng: np.random.Generator


class Member(ABC):
    """It gives outputs on the scale of the network's likelihood, and no uncertainty."""

    @abstractmethod
    def update(self, lesson: Lesson, count: int) -> Self: ...

    @abstractmethod
    def refit(self, lesson: Lesson, restarts: bool) -> Self:
        """With `restarts`, the likelihood is a new one."""

    @abstractmethod
    def predictor(self) -> Predictor: ...

    def pretrain(self, lesson: Lesson, held_out: History) -> Self:
        return self


@dataclass(frozen=True)
class Linear(Member):
    inputs: WideInputs
    layer: Layer

    def update(self, lesson: Lesson, count: int) -> Self:
        new = lesson.history[-count:]
        return replace(
            self, layer=self.layer.update(self.inputs(new.contexts), new, lesson.likelihood)[0]
        )

    def refit(self, lesson: Lesson, restarts: bool) -> Self:
        history = lesson.history
        inputs = self.inputs.fitted(history[:: 1 + len(history) // 3000].contexts, lesson.rng)
        return type(self)(inputs, self.layer.refit(inputs, history, lesson.likelihood, restarts))

    def predictor(self) -> Predictor:
        return self._outputs

    def _outputs(self, x: np.ndarray) -> np.ndarray:
        return self.layer.regression.means(self.inputs(x))
