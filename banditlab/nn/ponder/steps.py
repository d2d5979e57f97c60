"""Ready step modules for vectors. They are made of `nn.Linear`, so `bayesianize` converts them."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn


class _VectorStep(nn.Module, ABC):
    def __init__(self, in_features: int, hidden: int, out_features: int, gates: int = 1) -> None:
        super().__init__()
        if min(in_features, hidden, out_features) < 1:
            raise ValueError(f"sizes must be positive, not {in_features, hidden, out_features}")
        self.hidden = hidden
        self.from_input = nn.Linear(in_features, gates * hidden)
        self.from_state = nn.Linear(hidden, gates * hidden)
        self.head = nn.Linear(hidden, out_features + 1)  # the last is the halting logit

    def forward(self, inputs: Tensor, state: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        if state is None:
            state = inputs.new_zeros(len(inputs), self.hidden)
        state = self._next(self.from_input(inputs), self.from_state(state), state)
        outputs = self.head(state)
        return outputs[:, :-1], state, outputs[:, -1]

    @abstractmethod
    def _next(self, from_input: Tensor, from_state: Tensor, state: Tensor) -> Tensor: ...


class RNNStep(_VectorStep):
    """A tanh recurrent cell, as in the paper's parity experiment."""

    def __init__(self, in_features: int, hidden: int, out_features: int) -> None:
        super().__init__(in_features, hidden, out_features)

    def _next(self, from_input: Tensor, from_state: Tensor, state: Tensor) -> Tensor:
        return torch.tanh(from_input + from_state)


class MLPStep(_VectorStep):
    """A network with one hidden layer of ReLUs reads the inputs and the state, and adds to it."""

    def __init__(self, in_features: int, hidden: int, out_features: int) -> None:
        super().__init__(in_features, hidden, out_features)
        self.to_state = nn.Linear(hidden, hidden)

    def _next(self, from_input: Tensor, from_state: Tensor, state: Tensor) -> Tensor:
        change = self.to_state(torch.relu(from_input + from_state))
        return nn.functional.layer_norm(state + change, (self.hidden,))


class GRUStep(_VectorStep):
    """A gated recurrent cell, with the equations of `torch.nn.GRUCell`."""

    def __init__(self, in_features: int, hidden: int, out_features: int) -> None:
        super().__init__(in_features, hidden, out_features, gates=3)

    def _next(self, from_input: Tensor, from_state: Tensor, state: Tensor) -> Tensor:
        gated = 2 * self.hidden
        reset, keep = torch.sigmoid(from_input[:, :gated] + from_state[:, :gated]).chunk(2, dim=1)
        proposal = torch.tanh(from_input[:, gated:] + reset * from_state[:, gated:])
        return proposal + keep * (state - proposal)
