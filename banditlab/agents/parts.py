"""From the options that agents share to a small config for each part."""

from dataclasses import replace
from typing import Any, NamedTuple

from banditlab.agents.features.scaler import ScalerConfig
from banditlab.agents.features.wide import WideConfig
from banditlab.agents.inputs import Inputs
from banditlab.agents.models.blend import BlendConfig
from banditlab.agents.models.model import ModelConfig
from banditlab.agents.models.networks.config import NetworkConfig, TorchConfig
from banditlab.agents.models.networks.layouts import ArmAsInput, output_for_each_arm
from banditlab.agents.models.networks.posteriors import Curvature, Point
from banditlab.agents.models.paths import DeepPathConfig, WidePathConfig
from banditlab.agents.models.summed import SummedConfig
from banditlab.agents.models.training import TrainerConfig
from banditlab.agents.policies.policy import Policy
from banditlab.agents.policies.thompson import Thompson
from banditlab.agents.settings import (
    USUAL_RIDGE,
    LikelihoodOptions,
    OwnNetworkOptions,
    PosteriorOptions,
    SamplingOptions,
    ScheduleOptions,
    TrainingOptions,
)


class Parts(NamedTuple):
    scaler: ScalerConfig
    model: ModelConfig
    policy: Policy
    batches: bool = True
    """Whether rounds may wait to be learned together."""
    pretrains: bool = True
    """Whether a large batch trains the network to an early stop, and not as if it came online."""


def scaler(inputs: Inputs) -> ScalerConfig:
    return ScalerConfig(crossing=inputs.crossing, is_off=bool(inputs.as_given))


def with_network(
    options: TrainingOptions, inputs: Inputs, network: NetworkConfig, policy: Policy
) -> Parts:
    is_flat = not inputs.as_given
    if options.follows_paper:
        ridge = options.ridge if options.linear and is_flat else None
        model = SummedConfig(ridge, options.noise_pseudocount, trainer(options, network))
        return Parts(scaler(inputs), model, policy, batches=False)  # as the paper has it
    # The wide path learns a prior, so any scale serves it.
    crossing = inputs.crossing and replace(inputs.crossing, is_muted=True)
    scaling = ScalerConfig(inputs.is_image, crossing, is_off=not is_flat)
    linear_share = USUAL_RIDGE / options.ridge if options.linear and is_flat else 0
    wide = shallow(options, inputs, scaling, linear_share, options.radial and is_flat)
    deep = DeepPathConfig(trainer(options, network), options.noise_pseudocount)
    return Parts(scaling, replace(wide, members=(*wide.members, deep)), policy)


def shallow(
    options: LikelihoodOptions,
    inputs: Inputs,
    scaling: ScalerConfig,
    linear_share: float,
    radial: bool = False,
) -> BlendConfig:
    """The wide path alone."""
    crosses = scaling.crossing.blocks if scaling.crossing else ()
    features = scaling.width(inputs.features)
    wide = WideConfig(features, linear_share, radial, inputs.sized_for, crosses)
    return BlendConfig((WidePathConfig(wide, options.noise_pseudocount),), options.likelihood)


def trainer(options: ScheduleOptions, network: NetworkConfig) -> TrainerConfig:
    return TrainerConfig(
        network,
        batch_size=options.batch_size,
        priority=options.priority,
        updates=options.updates,
        decay_after=options.decay_after,
        min_updates=options.min_updates,
        temperature=getattr(options, "temperature", 0.0),
    )


def point(options: TrainingOptions) -> Point:
    return Point(options.learning_rate, options.anchor, half_life=options.half_life)


def curvature(options: PosteriorOptions) -> Curvature:
    rates = options.learning_rate, options.anchor
    return Curvature(*rates, options.drawn, options.temperature, half_life=options.half_life)


def network(options: Any, posterior: Point, inputs: Inputs) -> NetworkConfig:
    layout = ArmAsInput if getattr(options, "action_input", False) else output_for_each_arm
    compiled = NetworkConfig(hidden=options.hidden, posterior=posterior, layout=layout)
    return in_torch(compiled, options, inputs) if options.needs_torch else compiled


def in_torch(
    compiled: NetworkConfig, options: OwnNetworkOptions, inputs: Inputs, **kind: Any
) -> TorchConfig:
    return TorchConfig(
        hidden=compiled.hidden,
        posterior=compiled.posterior,
        layout=compiled.layout,
        device=options.device,
        module=options.network,
        as_given=inputs.as_given,
        **kind,
    )


def thompson(options: SamplingOptions) -> Thompson:
    is_drawn = getattr(options, "drawn", None) != "none"
    return Thompson(options.draws, options.combine, options.width * is_drawn)
