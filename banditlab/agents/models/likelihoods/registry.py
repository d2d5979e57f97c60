"""The likelihoods by name."""

from banditlab.agents.models.likelihoods import bernoulli, gaussian
from banditlab.agents.models.likelihoods.likelihood import Likelihood, RewardSummary

LIKELIHOODS: dict[str, type[Likelihood]] = {
    "bernoulli": bernoulli.Bernoulli,
    "gaussian": gaussian.Gaussian,
}
"""The option `likelihood="auto"` takes the first that suits the rewards."""


def choose_likelihood(name: str, rewards: RewardSummary) -> Likelihood:
    if name == "auto":
        name = next(name for name, kind in LIKELIHOODS.items() if kind.suits(rewards))
    return LIKELIHOODS[name].framing(rewards)


def name_of(likelihood: Likelihood) -> str:
    return next(name for name, kind in LIKELIHOODS.items() if type(likelihood) is kind)
