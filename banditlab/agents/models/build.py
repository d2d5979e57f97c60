"""From options to the parts of a value model."""

import numpy as np

from banditlab.agents.models.fused import FusedBayes, FusedPlain
from banditlab.agents.models.linear import LinearModel
from banditlab.agents.models.network import ActionAsInput, Network, starting_layers
from banditlab.agents.settings import BayesOptions, NetworkOptions

# The linear path costs arms × width² in memory, and in time each round.
_MOST_COVARIANCES = 2**22


def build_linear_path(width: int, arms: int, options: NetworkOptions) -> LinearModel | None:
    if not options.linear:
        return None
    affordable = arms * (width + 1) ** 2 <= _MOST_COVARIANCES
    return LinearModel(width if affordable else 0, arms, options.ridge)


def build_network(
    width: int, arms: int, options: NetworkOptions, rng: np.random.Generator
) -> Network:
    if options.action_input:
        return ActionAsInput(_build(width + arms, 1, options, rng), arms)
    return _build(width, arms, options, rng)


def _build(inputs: int, outputs: int, options: NetworkOptions, rng: np.random.Generator) -> Network:
    if options.network is not None:
        from banditlab.agents.models.autograd import AutogradNetwork, users_module

        return AutogradNetwork(users_module(inputs, outputs, options, rng), options)
    layers = starting_layers([inputs, *options.hidden, outputs], rng)
    if options.device != "cpu" or not options.fused:
        from banditlab.agents.models.autograd import AutogradNetwork, default_module

        return AutogradNetwork(default_module(layers), options)
    if isinstance(options, BayesOptions):
        return FusedBayes(layers, options)
    return FusedPlain(layers, options)
