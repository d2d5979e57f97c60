"""A step for sequences, in which each position reads only itself and the next."""

import torch
from torch import Tensor, nn
from torch.nn.functional import pad


class LocalStep(nn.Module):
    """Information moves one position towards the first in each step, so a longer sequence needs
    more steps of the same rule. That is what lets it solve longer ones than it was trained on.

    The inputs are batch × positions × `in_features`, of any length, with zeros after a sequence's
    end. With one feature, that last dimension may be left out. The prediction and the halting
    logit are read from the first position.
    """

    def __init__(self, in_features: int, hidden: int, out_features: int) -> None:
        super().__init__()
        if min(in_features, hidden, out_features) < 1:
            raise ValueError(f"sizes must be positive, not {in_features, hidden, out_features}")
        self.in_features, self.hidden = in_features, hidden
        self.read = nn.Linear(2 * (in_features + 1 + hidden), 3 * hidden)
        self.write = nn.Linear(3 * hidden, hidden)
        self.head = nn.Linear(hidden, out_features + 1)  # the last is the halting logit

    def forward(self, inputs: Tensor, state: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        """A position's state is its element, whether it has one, and its hidden units."""
        state = self._start(inputs) if state is None else state
        given = state[..., : self.in_features + 1]
        pairs = torch.cat([state, pad(state[:, 1:], (0, 0, 0, 1))], dim=2)
        hidden = torch.tanh(self.write(torch.relu(self.read(pairs)))) * given[..., -1:]
        outputs = self.head(hidden[:, 0])
        return outputs[:, :-1], torch.cat([given, hidden], dim=2), outputs[:, -1]

    def _start(self, inputs: Tensor) -> Tensor:
        tokens = inputs[..., None] if inputs.ndim == 2 else inputs
        if tokens.ndim != 3 or tokens.shape[2] != self.in_features:
            raise ValueError(
                f"inputs must be batch × positions × {self.in_features}, not {tuple(inputs.shape)}"
            )
        is_present = (tokens != 0).any(dim=2, keepdim=True).flip(1).cumsum(dim=1).flip(1) > 0
        longest = max(int(is_present.any(dim=0).sum()), 1)
        return pad(torch.cat([tokens, is_present], dim=2)[:, :longest], (0, self.hidden))
