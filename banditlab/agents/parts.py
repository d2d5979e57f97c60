"""From the options that agents share to a small config for each part."""

from banditlab.agents.exploration.thompson import Thompson
from banditlab.agents.learning.learner import LearnerConfig, TrainingSchedule
from banditlab.agents.models.networks.config import NetworkConfig, TorchConfig
from banditlab.agents.models.networks.layouts import ArmAsInput, ArmLayout, output_for_each_arm
from banditlab.agents.models.networks.posteriors import MeanField, Point
from banditlab.agents.models.summed import SummedConfig
from banditlab.agents.settings import (
    LearnerOptions,
    NetworkOptions,
    PosteriorOptions,
    SamplingOptions,
    TrainingOptions,
)


def closed_form_learner(options: LearnerOptions) -> LearnerConfig:
    return LearnerConfig(options.memory, options.doubt, training=None)


def network_learner(options: TrainingOptions) -> LearnerConfig:
    schedule = TrainingSchedule(
        batch_size=options.batch_size,
        priority=options.priority,
        updates=options.updates,
        decay_after=options.decay_after,
        min_updates=options.min_updates,
    )
    return LearnerConfig(options.memory, options.doubt, schedule)


def point(options: TrainingOptions) -> Point:
    return Point(options.learning_rate, options.anchor)


def mean_field(options: PosteriorOptions) -> MeanField:
    return MeanField(
        learning_rate=options.learning_rate,
        anchor=options.anchor,
        rho_learning_rate=options.rho_learning_rate,
        init_sigma=options.init_sigma,
        prior=options.prior,
        prior_pi=options.prior_pi,
        prior_sigma1=options.prior_sigma1,
        prior_sigma2=options.prior_sigma2,
    )


def network(options: NetworkOptions, posterior: Point) -> NetworkConfig:
    layout: ArmLayout = ArmAsInput if options.action_input else output_for_each_arm
    if options.fused and options.device == "cpu" and options.network is None:
        return NetworkConfig(hidden=options.hidden, posterior=posterior, layout=layout)
    return TorchConfig(
        hidden=options.hidden,
        posterior=posterior,
        layout=layout,
        device=options.device,
        module=options.network,
    )


def value_model(
    options: TrainingOptions,
    network: NetworkConfig,
    posterior_scale: float = 0.0,
    temperature: float = 0.0,
) -> SummedConfig:
    ridge = options.ridge if options.linear else None
    return SummedConfig(ridge, network, posterior_scale, temperature)


def thompson(options: SamplingOptions) -> Thompson:
    return Thompson(options.draws, options.combine)
