"""Thompson sampling through Bayes-by-Backprop networks."""

import numpy as np

from banditlab.agents.composed import ComposedAgent, Parts
from banditlab.agents.exploration import Thompson
from banditlab.agents.models.build import build_linear_path, build_network
from banditlab.agents.models.values import SummedValues
from banditlab.agents.settings import PAPER_PROTOCOL, BayesOptions
from banditlab.options import with_defaults


class BBBThompson(ComposedAgent):
    """Thompson sampling from a Bayes-by-Backprop network with a Bayesian linear path."""

    options_type = BayesOptions

    def _parts(self, width: int, arms: int, rng: np.random.Generator) -> Parts:
        options = self.options
        model = SummedValues(
            arms,
            build_linear_path(width, arms, options),
            build_network(width, arms, options, rng),
            width=options.width,
            temperature=options.temperature,
        )
        return model, Thompson(options.draws, options.combine)


@with_defaults(
    **PAPER_PROTOCOL,
    draws=2,
    combine="mean",
    prior="mixture",
    temperature=0.01,
    rho_learning_rate=1e-4,
)
class PaperOptions(BayesOptions):
    pass


class BBBPaper(BBBThompson):
    """Bayes by Backprop as Blundell et al. ran it: 64 updates a round, so minutes a run."""

    options_type = PaperOptions
