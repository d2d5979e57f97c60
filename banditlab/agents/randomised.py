"""bbb-thompson with another source of network uncertainty in place of Bayes by Backprop."""

from pydantic import Field

from banditlab.agents import parts
from banditlab.agents.composed import ComposedAgent
from banditlab.agents.inputs import Inputs
from banditlab.agents.models.networks.config import DropoutConfig, EnsembleConfig, NetworkConfig
from banditlab.agents.parts import Parts
from banditlab.agents.settings import MLPOptions, SamplingOptions


class BootstrapOptions(SamplingOptions, MLPOptions):
    members: int = Field(4, ge=2, le=100)
    """Networks in the ensemble."""


class Bootstrap(ComposedAgent):
    """Thompson sampling from an ensemble of networks."""

    options_type = BootstrapOptions

    @staticmethod
    def _parts(options: BootstrapOptions, inputs: Inputs) -> Parts:
        member = parts.network(options, posterior := parts.point(options), inputs)
        network = EnsembleConfig(
            hidden=options.hidden, posterior=posterior, member=member, members=options.members
        )
        return parts.with_network(options, inputs, network, parts.thompson(options))


class DropoutOptions(SamplingOptions, MLPOptions):
    dropout: float = Field(0.05, gt=0, lt=1)
    """Chance that a hidden unit is left out."""


class Dropout(ComposedAgent):
    """Thompson sampling from a network with dropout left on."""

    options_type = DropoutOptions

    @staticmethod
    def _parts(options: DropoutOptions, inputs: Inputs) -> Parts:
        network: NetworkConfig = DropoutConfig(
            hidden=options.hidden, posterior=parts.point(options), chance=options.dropout
        )
        if options.needs_torch:
            network = parts.in_torch(network, options, inputs, dropout=options.dropout)
        return parts.with_network(options, inputs, network, parts.thompson(options))
