"""Li, Chu, Langford and Schapire 2010, "A contextual-bandit approach to personalized news article
recommendation" (arXiv:1003.0146), Algorithm 1."""

from pydantic import NonNegativeFloat

from banditlab.agents.policies.policy import Policy
from banditlab.agents.policies.upper_bound import UpperBound
from banditlab.agents.published.algorithm import PublishedAgent
from banditlab.agents.published.ridge import Ridge, RidgeOptions


class LinUCBPaperOptions(RidgeOptions):
    alpha: NonNegativeFloat = 0.3
    """α, the width of the bound, in the rewards' units."""


class _Algorithm(Ridge):
    def policy(self) -> Policy:
        """Play the arm with the highest p = θᵀx + α √(xᵀ A⁻¹ x)."""
        return UpperBound(self.config.options.alpha)


class LinUCBPaper(PublishedAgent):
    """LinUCB with disjoint linear models (Li et al. 2010), on raw features and rewards."""

    options_type, algorithm = LinUCBPaperOptions, _Algorithm
