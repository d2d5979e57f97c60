"""A user's step module, or a ready one, as the value network of a ponder agent."""

from typing import Any

import numpy as np
from torch import Tensor, nn

from banditlab.agents.flattening import AsGiven
from banditlab.agents.models.networks.modules import layout_of, sizes_of, users_module
from banditlab.agents.models.networks.pondering import Halting
from banditlab.agents.models.networks.runner import Runner
from banditlab.errors import UsageError
from banditlab.nn import FixedDepth, GRUStep, LocalStep, MLPStep, PonderNet, RNNStep
from banditlab.nn.ponder.halting import geometric_prior

_VECTOR_STEPS: dict[str, Any] = {"rnn": RNNStep, "gru": GRUStep, "mlp": MLPStep}


class Stepping(nn.Module):
    """`encoder` runs once, and `step` until it halts."""

    def __init__(self, encoder: nn.Module, step: nn.Module, halting: Halting) -> None:
        super().__init__()
        self.encoder, self.halting, self.steps_taken = encoder, halting, 0
        self.ponderer = PonderNet(step, halting.max_steps, every_step=halting.every_step)
        if not halting.is_on:
            self.ponderer.epsilon = 0  # so that it unrolls to the limit

    def forward(self, inputs: Any) -> Tensor:
        halting, encoded = self.halting, self.encoder(inputs)
        if halting.is_on:
            values, steps = self.ponderer(encoded, halting="threshold", threshold=halting.threshold)
        else:
            values, steps = FixedDepth(self.ponderer.step, halting.max_steps)(encoded)
        self.steps_taken += int(steps.sum())
        return values

    def unrolled(self, inputs: Any) -> tuple[Tensor, Tensor, Tensor]:
        """Rows × steps × outputs, each step's share of its row's loss, and each row's penalty."""
        halting, (values, log_chances) = self.halting, self.ponderer.unroll(self.encoder(inputs))
        if halting.is_on:
            log_prior = geometric_prior(halting.lambda_p, values.shape[1], log=True).to(values)
            chances = log_chances.exp()
            penalties = halting.beta * (chances * (log_chances - log_prior)).sum(dim=1)
        else:
            chances, penalties = values.new_zeros(values.shape[:2]), values.new_zeros(len(values))
            chances[:, -1] = 1
        return values, chances + halting.every_step / values.shape[1], penalties


def stepping(
    network: Any,
    step: Any,
    halting: Halting,
    units: int,
    inputs: int | AsGiven,
    outputs: int,
    rng: np.random.Generator,
) -> Stepping:
    encoder: nn.Module = nn.Identity()
    sizes = sizes_of(inputs)
    if network is not None:
        encoder = users_module(network, sizes, units, rng, "network")
        shape = Runner(encoder, layout_of(inputs), "network must map contexts to features").shape
        sizes = shape[0] if len(shape) == 1 else shape
    if step is None or isinstance(step, str):
        step = _ready(step or "rnn", units)
    return Stepping(encoder, users_module(step, sizes, outputs, rng, "step"), halting)


def _ready(name: str, units: int) -> Any:
    def make(sizes: Any, outputs: int) -> nn.Module:
        match name, (sizes,) if isinstance(sizes, int) else sizes:
            case "local", (int(),):
                return LocalStep(1, units, outputs)
            case "local", (int(), int(features)):
                return LocalStep(features, units, outputs)
            case _, (int(features),):
                return _VECTOR_STEPS[name](features, units, outputs)
        raise UsageError(f"step={name} cannot read contexts of shape {sizes}")

    return make
