"""From the options that agents share to a small config for each part."""

from dataclasses import replace
from typing import NamedTuple

from banditlab.agents.features.scaler import ScalerConfig
from banditlab.agents.features.wide import WideConfig
from banditlab.agents.inputs import Inputs
from banditlab.agents.models.gated import GatedConfig
from banditlab.agents.models.model import ModelConfig
from banditlab.agents.models.networks.config import NetworkConfig, TorchConfig
from banditlab.agents.models.networks.layouts import ArmAsInput, ArmLayout, output_for_each_arm
from banditlab.agents.models.networks.posteriors import MeanField, Point
from banditlab.agents.models.shallow import ShallowConfig
from banditlab.agents.models.summed import SummedConfig
from banditlab.agents.models.training import TrainerConfig
from banditlab.agents.policies.policy import Policy
from banditlab.agents.policies.thompson import Thompson
from banditlab.agents.settings import (
    USUAL_RIDGE,
    LearnerOptions,
    LikelihoodOptions,
    NetworkOptions,
    PosteriorOptions,
    SamplingOptions,
    ScheduleOptions,
    TrainingOptions,
)
from banditlab.errors import UsageError


class Parts(NamedTuple):
    scaler: ScalerConfig
    model: ModelConfig
    policy: Policy
    batches: bool = True
    """Whether rounds may wait to be learned together."""
    pretrains: bool = True
    """Whether a large batch trains the network to an early stop, and not as if it came online."""


def scaler(options: LearnerOptions, inputs: Inputs) -> ScalerConfig:
    return ScalerConfig(centres_constants=options.robust, crossing=inputs.crossing)


def with_network(
    options: TrainingOptions, inputs: Inputs, network: NetworkConfig, policy: Policy
) -> Parts:
    if options.model == "summed":
        ridge = options.ridge if options.linear else None
        model = SummedConfig(ridge, options.noise_pseudocount, trainer(options, network))
        return Parts(scaler(options, inputs), model, policy, batches=False)  # as the paper has it
    # The wide path learns a prior, so any scale serves it.
    crossing = inputs.crossing and replace(inputs.crossing, is_muted=True)
    scaling = ScalerConfig(options.robust, inputs.is_image, crossing)
    linear_share = USUAL_RIDGE / options.ridge if options.linear else 0
    wide = shallow(options, inputs, scaling, linear_share, options.radial)
    return Parts(scaling, GatedConfig(wide, trainer(options, network)), policy)


def shallow(
    options: LikelihoodOptions,
    inputs: Inputs,
    scaling: ScalerConfig,
    linear_share: float,
    radial: bool = False,
) -> ShallowConfig:
    crosses = scaling.crossing.blocks if scaling.crossing else ()
    features = scaling.width(inputs.features)
    wide = WideConfig(features, linear_share, radial, inputs.sized_for, crosses)
    return ShallowConfig(wide, options.likelihood, options.noise_pseudocount)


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


def mean_field(options: PosteriorOptions) -> MeanField:
    return MeanField(
        learning_rate=options.learning_rate,
        anchor=options.anchor,
        half_life=options.half_life,
        rho_learning_rate=options.rho_learning_rate,
        init_sigma=options.init_sigma,
        prior=options.prior,
        prior_pi=options.prior_pi,
        prior_sigma1=options.prior_sigma1,
        prior_sigma2=options.prior_sigma2,
    )


def network(options: NetworkOptions, posterior: Point, inputs: Inputs) -> NetworkConfig:
    if inputs.crossing and not options.flatten:
        raise UsageError("flatten=false does not apply to arms with features")
    layout: ArmLayout = ArmAsInput if options.action_input else output_for_each_arm
    if options.fused and options.device == "cpu" and options.network is None:
        return NetworkConfig(hidden=options.hidden, posterior=posterior, layout=layout)
    return TorchConfig(
        hidden=options.hidden,
        posterior=posterior,
        layout=layout,
        device=options.device,
        module=options.network,
        shape=None if options.flatten else inputs.shape,
    )


def thompson(options: SamplingOptions) -> Thompson:
    return Thompson(options.draws, options.combine, options.width)
