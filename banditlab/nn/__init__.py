"""Torch modules. Nothing here knows about bandits."""

from banditlab.nn.bayes.convert import bayesianize
from banditlab.nn.bayes.elbo import elbo_loss, kl_divergence, minibatch_kl_weight
from banditlab.nn.bayes.linear import BayesLinear
from banditlab.nn.bayes.modes import fixed_sample, posterior_mean
from banditlab.nn.bayes.priors import GaussianPrior, ScaleMixturePrior

__all__ = [
    "BayesLinear",
    "GaussianPrior",
    "ScaleMixturePrior",
    "bayesianize",
    "elbo_loss",
    "fixed_sample",
    "kl_divergence",
    "minibatch_kl_weight",
    "posterior_mean",
]
