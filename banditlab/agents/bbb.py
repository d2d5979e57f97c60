"""Thompson sampling through Bayes-by-Backprop networks."""

import math
from dataclasses import fields
from typing import Literal, Self

from pydantic import Field, PositiveFloat, model_validator

from banditlab.agents import parts
from banditlab.agents.composed import ComposedAgent
from banditlab.agents.inputs import Inputs
from banditlab.agents.models.networks.posteriors import MeanField
from banditlab.agents.parts import Parts
from banditlab.agents.settings import PAPER_PROTOCOL, BayesOptions, NetworkOptions, SamplingOptions
from banditlab.options import with_defaults


class BBBThompson(ComposedAgent):
    """Thompson sampling from a Bayesian neural network."""

    options_type = BayesOptions

    @staticmethod
    def _parts(options: BayesOptions, inputs: Inputs) -> Parts:
        network = parts.network(options, parts.curvature(options), inputs)
        return parts.with_network(options, inputs, network, parts.thompson(options))


@with_defaults(**PAPER_PROTOCOL, draws=2, width=1.0, combine="mean", half_life=320_000)
class PaperOptions(SamplingOptions, NetworkOptions):
    temperature: PositiveFloat = 0.0005
    """Multiplies the noise variance in the ELBO. Below 1, the posterior is narrower (cold)."""
    prior: Literal["anchored", "gaussian", "mixture"] = "mixture"
    """anchored (Gaussian about the starting weights), gaussian or mixture."""
    prior_sigma1: PositiveFloat = 1.0
    """Deviation of the gaussian prior, or of the mixture's wide part."""
    prior_sigma2: PositiveFloat = math.exp(-6)
    """Deviation of the mixture's narrow part."""
    prior_pi: float = Field(0.5, gt=0, lt=1)
    """Share of the mixture's wide part."""
    init_sigma: float = Field(0.1, gt=0, le=10)
    """Each weight's σ starts at this, divided by the square root of its layer's inputs."""
    rho_learning_rate: PositiveFloat = 1e-4
    """Adam's step size for the deviations."""

    @property
    def follows_paper(self) -> bool:
        return True

    @property
    def posterior(self) -> MeanField:
        return MeanField(**{x.name: getattr(self, x.name) for x in fields(MeanField)})

    @model_validator(mode="after")
    def _anchored_prior_needs_a_pull(self) -> Self:
        if self.prior == "anchored" and not self.anchor:
            raise ValueError("the anchored prior needs anchor above 0")
        return self


class BBBPaper(ComposedAgent):
    """Bayes by Backprop as Blundell et al. ran it: 64 updates a round, so minutes a run."""

    options_type = PaperOptions

    @staticmethod
    def _parts(options: PaperOptions, inputs: Inputs) -> Parts:
        network = parts.network(options, options.posterior, inputs)
        return parts.with_network(options, inputs, network, parts.thompson(options))
