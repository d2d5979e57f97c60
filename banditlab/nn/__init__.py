"""Torch modules. Nothing here knows about bandits."""

from banditlab.nn.bayes.calibration import calibration_error
from banditlab.nn.bayes.convert import bayesianize, to_plain
from banditlab.nn.bayes.curvature import fit_sigma
from banditlab.nn.bayes.elbo import elbo_loss, kl_divergence, minibatch_kl_weight
from banditlab.nn.bayes.layers import (
    BayesConv1d,
    BayesConv2d,
    BayesConv3d,
    BayesConvTranspose1d,
    BayesConvTranspose2d,
    BayesConvTranspose3d,
    BayesEmbedding,
    BayesGRU,
    BayesGRUCell,
    BayesLinear,
    BayesLSTM,
    BayesLSTMCell,
    BayesMultiheadAttention,
    BayesRNN,
    BayesRNNCell,
)
from banditlab.nn.bayes.likelihoods import (
    BernoulliLikelihood,
    CategoricalLikelihood,
    GaussianLikelihood,
    HeteroscedasticLikelihood,
    Likelihood,
)
from banditlab.nn.bayes.modes import fixed_sample, posterior_mean
from banditlab.nn.bayes.prediction import predict
from banditlab.nn.bayes.priors import (
    GaussianPrior,
    LaplacePrior,
    PretrainedPrior,
    ScaleMixturePrior,
)
from banditlab.nn.bayes.pruning import prune, signal_to_noise
from banditlab.nn.ponder.act import ACT
from banditlab.nn.ponder.base import FixedDepth
from banditlab.nn.ponder.halting import geometric_prior, halting_distribution, ponder_loss
from banditlab.nn.ponder.local import LocalStep
from banditlab.nn.ponder.pondernet import PonderNet
from banditlab.nn.ponder.steps import GRUStep, MLPStep, RNNStep
from banditlab.nn.ponder.transformer import TransformerStep

__all__ = [
    "ACT",
    "BayesConv1d",
    "BayesConv2d",
    "BayesConv3d",
    "BayesConvTranspose1d",
    "BayesConvTranspose2d",
    "BayesConvTranspose3d",
    "BayesEmbedding",
    "BayesGRU",
    "BayesGRUCell",
    "BayesLSTM",
    "BayesLSTMCell",
    "BayesLinear",
    "BayesMultiheadAttention",
    "BayesRNN",
    "BayesRNNCell",
    "BernoulliLikelihood",
    "CategoricalLikelihood",
    "FixedDepth",
    "GRUStep",
    "GaussianLikelihood",
    "GaussianPrior",
    "HeteroscedasticLikelihood",
    "LaplacePrior",
    "Likelihood",
    "LocalStep",
    "MLPStep",
    "PonderNet",
    "PretrainedPrior",
    "RNNStep",
    "ScaleMixturePrior",
    "TransformerStep",
    "bayesianize",
    "calibration_error",
    "elbo_loss",
    "fit_sigma",
    "fixed_sample",
    "geometric_prior",
    "halting_distribution",
    "kl_divergence",
    "minibatch_kl_weight",
    "ponder_loss",
    "posterior_mean",
    "predict",
    "prune",
    "signal_to_noise",
    "to_plain",
]
