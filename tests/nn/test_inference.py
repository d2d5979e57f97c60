"""The ELBO, prediction and pruning."""

import math

import pytest
import torch
from torch import nn
from torch.distributions import Bernoulli, Categorical, Normal

from banditlab import nn as bnn


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize(
    ("likelihood", "distribution"),
    [
        (bnn.GaussianLikelihood(0.5), lambda outputs: Normal(outputs, 0.5)),
        (bnn.BernoulliLikelihood(), lambda outputs: Bernoulli(logits=outputs)),
        (bnn.CategoricalLikelihood(), lambda outputs: Categorical(logits=outputs)),
    ],
)
def test_the_elbo_reports_its_two_terms(likelihood, distribution):
    model, x = bnn.BayesLinear(2, 3, init_sigma=1e-7), torch.randn(10, 2)
    targets = distribution(model(x)).sample()
    loss = bnn.elbo_loss(model, x, targets, likelihood, dataset_size=500, draws=2, kl_weight=0.5)
    torch.testing.assert_close(loss.nll, -distribution(model(x)).log_prob(targets).sum() / 10)
    torch.testing.assert_close(loss.kl, bnn.kl_divergence(model) / 500)
    torch.testing.assert_close(loss.total, loss.nll + 0.5 * loss.kl)


def test_targets_are_never_broadcast():
    model, x, noise = (
        bnn.BayesLinear(2, 1, init_sigma=1e-7),
        torch.randn(6, 2),
        bnn.GaussianLikelihood(),
    )
    flat, column = (bnn.elbo_loss(model, x, y, noise, dataset_size=6) for y in (x[:, 0], x[:, :1]))
    torch.testing.assert_close(flat.nll, column.nll)
    for targets, size, message in [(x, 6, "shape"), (x[:, 0], 5, "dataset_size")]:
        with pytest.raises(ValueError, match=message):
            bnn.elbo_loss(model, x, targets, noise, dataset_size=size)


def test_a_linear_prediction_matches_its_closed_form():
    model, x = bnn.BayesLinear(1, 1, bias=False, init_sigma=0.2), torch.tensor([[0.0], [2.0]])
    found = bnn.predict(model, x, bnn.GaussianLikelihood(0.3), draws=2000)
    mean = (x * model.weight_mu).detach()
    close = {"atol": 0.04, "rtol": 0}
    torch.testing.assert_close(found.mean, mean, **close)
    torch.testing.assert_close(found.epistemic.sqrt(), torch.tensor([[0.0], [0.4]]), **close)
    torch.testing.assert_close(
        found.quantile(0.95), mean + 1.645 * torch.tensor([[0.3], [0.5]]), **close
    )
    torch.testing.assert_close(
        found.quantile([0.5, 0.841], noise=False)[1], mean + 0.2 * x, **close
    )
    assert model.training


@pytest.mark.parametrize(
    ("likelihood", "outputs"), [(bnn.BernoulliLikelihood(), 1), (bnn.CategoricalLikelihood(), 2)]
)
def test_class_uncertainty_splits_into_noise_and_ignorance(likelihood, outputs):
    model = bnn.BayesLinear(1, outputs, bias=False, init_sigma=100)
    found = bnn.predict(model, torch.tensor([[0.0], [100.0]]), likelihood, draws=400)
    assert found.aleatoric.flatten().tolist() == pytest.approx([math.log(2), 0], abs=0.02)
    assert found.epistemic.flatten().tolist() == pytest.approx([0, math.log(2)], abs=0.02)


def network():
    model = nn.Sequential(
        bnn.BayesLinear(10, 10), nn.Tanh(), bnn.BayesLinear(10, 2, init_sigma=1e-6)
    )
    nn.init.uniform_(model[0].weight_rho, -5, -3)
    return model


def zeros(model):
    return [int((layer.weight == 0).sum()) for layer in bnn.to_plain(model)[::2]]


def test_pruning_takes_the_weakest_weights():
    whole, each = network(), network()
    ratios = bnn.signal_to_noise(whole)["0.weight"]
    torch.testing.assert_close(ratios, whole[0].weight_mu.abs() / whole[0].weight_rho.exp().log1p())
    bnn.prune(whole, 0.5), bnn.prune(each, 0.5, by_layer=True)
    assert zeros(whole) == [60, 0] and zeros(each) == [50, 10]
    assert ratios[~whole[0].weight_mask].max() < ratios[whole[0].weight_mask].min()
    bnn.prune(each, 0.1, by_layer=True)
    assert zeros(each) == [50, 10]
    for fraction in (-0.1, 50, math.nan):
        with pytest.raises(ValueError, match="fraction"):
            bnn.prune(whole, fraction)


def test_masks_survive_training_and_saving(tmp_path):
    model, x, fresh = network(), torch.randn(8, 10), network()
    unpruned, full_kl = network().state_dict(), bnn.kl_divergence(model)
    bnn.prune(model, 0.5)
    assert bnn.kl_divergence(model) < 0.8 * full_kl
    optimiser = torch.optim.AdamW(model.parameters(), 0.1)
    for _ in range(3):
        optimiser.zero_grad()
        bnn.elbo_loss(model, x, x[:, :2], bnn.GaussianLikelihood(), dataset_size=8).total.backward()
        optimiser.step()
    torch.save(model.state_dict(), tmp_path / "m")
    fresh.load_state_dict(torch.load(tmp_path / "m"))
    assert zeros(fresh) == [60, 0] and (fresh[0].weight == 0).sum() == 60
    fresh.load_state_dict(unpruned)
    assert zeros(fresh) == [0, 0]


@pytest.mark.parametrize(
    ("likelihood", "outputs"),
    [
        (bnn.GaussianLikelihood(0.5), 1),
        (bnn.BernoulliLikelihood(), 1),
        (bnn.CategoricalLikelihood(), 3),
    ],
)
def test_fit_sigma_takes_the_hessians_diagonal(likelihood, outputs):
    """For a linear model, Gauss-Newton's matrix is the Hessian."""
    torch.manual_seed(0)
    x = torch.randn(600, 2) * torch.tensor([1.0, 0.1])
    layer = bnn.BayesLinear(2, outputs, bias=False, prior=bnn.GaussianPrior(0.5), init_sigma=1e-6)
    targets = torch.zeros(600, dtype=torch.long)
    hessian = torch.func.hessian(lambda w: likelihood(x @ w.T, targets))(layer.weight_mu.detach())
    bnn.fit_sigma(layer, x, likelihood, dataset_size=1200)
    expected = (4 + 2 * hessian.reshape(2 * outputs, -1).diagonal()) ** -0.5
    torch.testing.assert_close(layer.sigma("weight").flatten(), expected, rtol=0.1, atol=0)
    with pytest.raises(ValueError, match="GaussianPrior"):
        bnn.fit_sigma(
            bnn.BayesLinear(2, outputs, prior=bnn.LaplacePrior()), x, likelihood, dataset_size=600
        )
