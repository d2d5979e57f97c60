"""A training step of the torch layers against bayesian-torch's and blitz's, on one core.

Times are CPU times. All have batch 128 and the same Adam.
Memory is what autograd holds for the backward pass.
"""

import math
import time
import timeit
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
import torch
from bayesian_torch import layers as bayesian_torch
from blitz import modules as blitz
from recording import publish
from torch import nn

import banditlab.nn as ours

ROWS, DATASET = 128, 50_000
IMAGES, DIGITS = torch.rand(ROWS, 1, 28, 28), torch.randint(10, (ROWS,))


def mnist_network(linear: Callable, conv: Callable) -> nn.Module:
    hidden = linear(784, 400), nn.ReLU(), linear(400, 400), nn.ReLU()
    return nn.Sequential(nn.Flatten(), *hidden, linear(400, 10))


def conv_network(linear: Callable, conv: Callable) -> nn.Module:
    convs = conv(1, 8, 5, stride=2), nn.ReLU(), conv(8, 16, 5, stride=2), nn.ReLU()
    return nn.Sequential(*convs, nn.Flatten(), linear(256, 128), nn.ReLU(), linear(128, 10))


def our_loss(network: Callable, prior: object) -> tuple[nn.Module, Callable]:
    model = network(partial(ours.BayesLinear, prior=prior), partial(ours.BayesConv2d, prior=prior))
    arguments = model, IMAGES, DIGITS, ours.CategoricalLikelihood()
    return model, lambda: ours.elbo_loss(*arguments, dataset_size=DATASET).total


def bayesian_torch_loss(network: Callable) -> tuple[nn.Module, Callable]:
    model = network(
        bayesian_torch.LinearReparameterization, bayesian_torch.Conv2dReparameterization
    )

    def loss() -> torch.Tensor:
        units, kl = IMAGES, 0
        for layer in model:
            units = layer(units)
            if isinstance(units, tuple):
                units, kl = units[0], kl + units[1]
        return nn.functional.cross_entropy(units, DIGITS) + kl / DATASET

    return model, loss


def blitz_loss(network: Callable) -> tuple[nn.Module, Callable]:
    prior = {"prior_pi": 0.5, "prior_sigma_1": 1, "prior_sigma_2": math.exp(-6)}

    def conv(inputs: int, outputs: int, size: int, stride: int) -> nn.Module:
        return blitz.BayesianConv2d(inputs, outputs, (size, size), stride=stride, **prior)

    model = network(partial(blitz.BayesianLinear, **prior), conv)

    def loss() -> torch.Tensor:
        fit = nn.functional.cross_entropy(model(IMAGES), DIGITS)
        layers = [layer for layer in model if hasattr(layer, "log_prior")]
        return fit + sum(m.log_variational_posterior - m.log_prior for m in layers) / DATASET

    return model, loss


def stepper(model: nn.Module, loss: Callable) -> Callable[[], None]:
    optimiser = torch.optim.Adam(model.parameters(), fused=True)

    def step() -> None:
        optimiser.zero_grad()
        loss().backward()
        optimiser.step()

    return step


def held_megabytes(loss: Callable) -> float:
    held = {}

    def note(tensor: torch.Tensor) -> torch.Tensor:
        held[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        loss()
    return sum(held.values()) / 1e6


def main() -> None:
    rivals = [
        ("Gaussian prior, against bayesian-torch", ours.GaussianPrior(), bayesian_torch_loss),
        ("mixture prior, against blitz", ours.ScaleMixturePrior(), blitz_loss),
    ]
    rows = {}
    for kind, network in {"Dense": mnist_network, "Convolutional": conv_network}.items():
        for name, prior, peer in rivals:
            pair = our_loss(network, prior), peer(network)
            steps = [stepper(*side) for side in pair]
            # In turns, so that a busy moment slows both alike.
            times = np.array(
                [
                    [timeit.timeit(s, timer=time.process_time, number=5) for s in steps]
                    for _ in range(15)
                ]
            )
            memory = np.divide(*(held_megabytes(loss) for _, loss in pair))
            rows[f"{kind}, {name}"] = np.median(times[:, 1] / times[:, 0]), memory
    table = pd.DataFrame(rows, ["Times as fast", "Memory, over the peer's"]).T
    publish("layer_speed.py", table.map("{:.2f}".format))


if __name__ == "__main__":
    torch.set_num_threads(1)
    main()
