"""Thompson sampling through Bayes-by-Backprop networks."""

from banditlab.agents import parts
from banditlab.agents.composed import ComposedAgent
from banditlab.agents.inputs import Inputs
from banditlab.agents.parts import Parts
from banditlab.agents.settings import PAPER_PROTOCOL, BayesOptions
from banditlab.options import with_defaults


class BBBThompson(ComposedAgent):
    """Thompson sampling from a Bayesian neural network."""

    options_type = BayesOptions

    @staticmethod
    def _parts(options: BayesOptions, inputs: Inputs) -> Parts:
        network = parts.network(options, parts.mean_field(options), inputs)
        return parts.with_network(options, inputs, network, parts.thompson(options))


@with_defaults(
    **PAPER_PROTOCOL,
    draws=2,
    width=1.0,
    combine="mean",
    prior="mixture",
    temperature=0.0005,
    half_life=320_000,  # 5,000 rounds
    rho_learning_rate=1e-4,
)
class PaperOptions(BayesOptions):
    pass


class BBBPaper(BBBThompson):
    """Bayes by Backprop as Blundell et al. ran it: 64 updates a round, so minutes a run."""

    options_type = PaperOptions
