"""Agrawal and Goyal 2013, "Thompson sampling for contextual bandits with linear payoffs"
(arXiv:1209.3352), Algorithm 1.

The paper has one weight vector μ, and a context b for each arm. Here b is the context in that arm's
own block, so the paper's B has a block for each arm, and is `Ridge`'s A.
"""

from pydantic import NonNegativeFloat

from banditlab.agents.policies.policy import Policy
from banditlab.agents.policies.thompson import Thompson
from banditlab.agents.published.algorithm import PublishedAgent
from banditlab.agents.published.ridge import Ridge, RidgeOptions


class LinTSPaperOptions(RidgeOptions):
    v: NonNegativeFloat = 0.1
    """The scale of the draws, in the rewards' units. The theory's R √(9 d ln(T/δ)) is larger."""


class _Algorithm(Ridge):
    def policy(self) -> Policy:
        """Draw μ̃ from N(μ̂, v² B⁻¹), and play the arm with the highest bᵀμ̃."""
        return Thompson(width=self.config.options.v)


class LinTSPaper(PublishedAgent):
    """Linear Thompson sampling (Agrawal and Goyal 2013), on raw features and rewards."""

    options_type, algorithm = LinTSPaperOptions, _Algorithm
