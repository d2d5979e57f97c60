"""From the options that agents share to a small config for each part."""

from dataclasses import replace

from banditlab.agents.exploration.thompson import Thompson
from banditlab.agents.inputs import Inputs
from banditlab.agents.learning.crossing import Crossing
from banditlab.agents.learning.learner import LearnerConfig, TrainingSchedule
from banditlab.agents.learning.scaler import ScalerConfig
from banditlab.agents.models.gated import GatedConfig
from banditlab.agents.models.networks.config import NetworkConfig, TorchConfig
from banditlab.agents.models.networks.layouts import ArmAsInput, ArmLayout, output_for_each_arm
from banditlab.agents.models.networks.posteriors import MeanField, Point
from banditlab.agents.models.shallow import ShallowConfig
from banditlab.agents.models.summed import SummedConfig
from banditlab.agents.models.values import ModelConfig
from banditlab.agents.models.wide import WideConfig
from banditlab.agents.settings import (
    USUAL_RIDGE,
    LearnerOptions,
    LikelihoodOptions,
    NetworkOptions,
    PosteriorOptions,
    SamplingOptions,
    TrainingOptions,
)
from banditlab.errors import UsageError


def closed_form_learner(options: LearnerOptions, crossing: Crossing | None) -> LearnerConfig:
    scaler = ScalerConfig(centres_constants=options.robust, crossing=crossing)
    return LearnerConfig(options.memory, None, options.robust, options.reward_range, scaler)


def network_learner(options: TrainingOptions, inputs: Inputs) -> LearnerConfig:
    schedule = TrainingSchedule(
        batch_size=options.batch_size,
        priority=options.priority,
        updates=options.updates,
        decay_after=options.decay_after,
        min_updates=options.min_updates,
    )
    is_gated = options.model == "gated"  # its wide path learns a prior, so any scale serves it
    crossing = inputs.crossing and replace(inputs.crossing, is_muted=is_gated)
    learner = closed_form_learner(options, crossing)
    scaler = replace(learner.scaler, is_image=inputs.is_image and is_gated)
    return replace(learner, training=schedule, scaler=scaler)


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


def value_model(
    options: TrainingOptions,
    network: NetworkConfig,
    inputs: Inputs,
    posterior_scale: float = 0.0,
    temperature: float = 0.0,
) -> ModelConfig:
    if options.model == "summed":
        ridge = options.ridge if options.linear else None
        return SummedConfig(ridge, options.doubt, network, posterior_scale, temperature)
    path = wide(USUAL_RIDGE / options.ridge if options.linear else 0, options.radial, inputs)
    return GatedConfig(shallow(options, path, posterior_scale), network, temperature)


def wide(linear_share: float, radial: bool, inputs: Inputs) -> WideConfig:
    crosses = inputs.crossing.blocks if inputs.crossing else ()
    return WideConfig(linear_share, radial, inputs.sized_for, crosses)


def shallow(options: LikelihoodOptions, wide: WideConfig, posterior_scale: float) -> ShallowConfig:
    return ShallowConfig(wide, options.likelihood, options.doubt, posterior_scale)


def thompson(options: SamplingOptions) -> Thompson:
    return Thompson(options.draws, options.combine)
