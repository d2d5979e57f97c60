"""From options to the parts of a value model."""

import numpy as np

from banditlab.agents.models.fused import FusedBayes, FusedPlain
from banditlab.agents.models.linear import LinearModel
from banditlab.agents.models.network import ActionAsInput, Network, NoNetwork, starting_layers
from banditlab.agents.models.values import SummedValues
from banditlab.agents.settings import BayesOptions, NetworkOptions, TrainingOptions
from banditlab.errors import UsageError

# A regression costs arms × width² in memory, and in time each round.
_MOST_BESIDE_A_NETWORK = 2**22
_MOST_ALONE = 2**25


def build_linear_values(width: int, arms: int, ridge: float, widening: float) -> SummedValues:
    if arms * width**2 > _MOST_ALONE:
        raise UsageError(
            f"a regression on {width:,} features for {arms:,} arms is too large (arms × features² "
            f"may be {_MOST_ALONE:,}); use fewer features, or bbb-thompson"
        )
    return SummedValues(arms, LinearModel(width, arms, ridge), NoNetwork(arms), width=widening)


def build_linear_path(width: int, arms: int, options: TrainingOptions) -> LinearModel | None:
    if not options.linear:
        return None
    affordable = arms * width**2 <= _MOST_BESIDE_A_NETWORK  # else it keeps only its intercepts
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
