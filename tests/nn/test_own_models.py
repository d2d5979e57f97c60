"""Users' own architectures and likelihoods."""

import math
from functools import partial

import pytest
import torch
from quick import DEVICES
from torch import nn
from torch.nn.functional import cross_entropy, mse_loss, poisson_nll_loss, softplus

from banditlab import nn as bnn
from banditlab.nn.bayes.module import bayes_layers


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        yield


def train(model, loss, steps, rate=0.02):
    optimiser = torch.optim.Adam(model.parameters(), rate)
    for _ in range(steps):
        optimiser.zero_grad()
        loss().backward()
        optimiser.step()


class Biased(nn.Module):
    """Attention with a bias by distance, as in ALiBi."""

    def __init__(self):
        super().__init__()
        layer = nn.TransformerEncoderLayer(8, 2, 16, dropout=0.0, batch_first=True)
        self.encoder, self.head = nn.TransformerEncoder(layer, 2), nn.Linear(8, 1)
        self.register_buffer(
            "bias", -0.5 * (torch.arange(5.0) - torch.arange(5.0)[:, None]).abs() - 0.1
        )

    def forward(self, x):
        return self.head(self.encoder(x, self.bias))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("layers", [None, "head"])
def test_attention_with_a_float_bias_predicts_as_in_training(layers, device):
    model = bnn.bayesianize(Biased(), layers, init_sigma=1e-8).to(device)
    expected = model(x := torch.randn(3, 5, 8, device=device)).detach()
    torch.testing.assert_close(bnn.predict(model, x, draws=2).mean, expected)
    if layers is None:
        with torch.no_grad():
            torch.testing.assert_close(model.eval()(x), expected)


@pytest.mark.parametrize("device", DEVICES)
def test_a_trained_convolutional_network_keeps_its_accuracy_through_fit_sigma(device):
    classes = torch.arange(600, device=device) % 6
    images = torch.randn(6, 1, 8, 8, device=device)[classes] + torch.randn(600, 1, 8, 8).to(device)
    layers = nn.Conv2d(1, 8, 3), nn.ReLU(), nn.Conv2d(8, 8, 3), nn.ReLU(), nn.Flatten()
    plain = nn.Sequential(*layers, nn.Linear(128, 32), nn.ReLU(), nn.Linear(32, 6)).to(device)
    train(plain, lambda: cross_entropy(plain(images[:300]), classes[:300]), 60, 0.01)
    model, likelihood = bnn.bayesianize(plain), bnn.CategoricalLikelihood()

    def accuracy():
        chances = bnn.predict(model, images[300:], likelihood, draws=20).mean
        return (chances.argmax(dim=1) == classes[300:]).float().mean()

    before = accuracy()
    for _ in range(3):
        bnn.fit_sigma(model, images[:64], likelihood, dataset_size=300)
        assert accuracy() > before - 0.02 > 0.9
    assert all(layer.sigma("weight").mean() > 0.015 for layer in bayes_layers(model))


@pytest.mark.parametrize("device", DEVICES)
def test_fit_sigma_goes_through_a_recurrent_layer(device):
    class Reader(nn.Module):
        def __init__(self):
            super().__init__()
            self.lstm = bnn.BayesLSTM(2, 3, batch_first=True)

        def forward(self, x):
            return self.lstm(x)[0][:, -1]

    model, x = Reader().to(device), torch.randn(8, 4, 2, device=device)
    bnn.fit_sigma(model, x, bnn.GaussianLikelihood(0.1).to(device), dataset_size=100)
    assert model.lstm.sigma("weight_ih_l0").std() > 1e-3


@pytest.mark.parametrize("device", DEVICES)
def test_noise_that_depends_on_the_input_is_learned_and_predicted(device):
    x = torch.linspace(-1, 1, 2000, device=device)[:, None]
    sigma = softplus(2 * x - 1)
    y, likelihood = x + sigma * torch.randn_like(x), bnn.HeteroscedasticLikelihood()
    model = bnn.BayesLinear(1, 2).to(device)
    train(model, lambda: bnn.elbo_loss(model, x, y, likelihood, dataset_size=2000).total, 200, 0.05)
    bnn.fit_sigma(model, x[::20], likelihood, dataset_size=2000)
    found = bnn.predict(model, x, likelihood, draws=20)
    torch.testing.assert_close(found.aleatoric.sqrt(), sigma, rtol=0.15, atol=0)
    low, high = found.quantile([0.05, 0.95])
    for half in ((low < y) & (y < high)).float().chunk(2):
        assert half.mean().item() == pytest.approx(0.9, abs=0.03)
    with pytest.raises(ValueError, match="a mean and a deviation"):
        likelihood(x, y)


class Poisson(bnn.Likelihood):
    def forward(self, outputs, targets):
        return poisson_nll_loss(outputs, targets, reduction="sum")

    def expected(self, outputs):
        return outputs.exp()


@pytest.mark.parametrize("own", [Poisson(), partial(poisson_nll_loss, reduction="none")])
def test_a_users_likelihood(own):
    model, x = bnn.BayesLinear(1, 1, init_sigma=1e-9), torch.zeros(4, 1)
    model.bias_mu.data[:] = math.log(2)
    loss = bnn.elbo_loss(model, x, torch.full((4, 1), 3.0), own, dataset_size=10)
    assert loss.nll.item() == pytest.approx(2 - 3 * math.log(2), abs=1e-6)
    assert bnn.predict(model, x, Poisson()).mean.tolist() == [[pytest.approx(2)]] * 4


@pytest.mark.filterwarnings("ignore:Using a target size")
@pytest.mark.parametrize("loss", [mse_loss, partial(mse_loss, reduction="none")])
def test_a_mean_or_a_broadcast_is_not_taken_for_a_likelihood(loss):
    with pytest.raises(ValueError, match="each example's"):
        bnn.elbo_loss(bnn.BayesLinear(1, 1), torch.ones(4, 1), torch.ones(4), loss, dataset_size=4)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("kind", [bnn.PonderNet, bnn.ACT, bnn.FixedDepth])
def test_a_bayesian_local_step_learns_on_each_device(kind, device):
    x = torch.randn(64, 2, device=device).sign()
    odd, model = (x > 0).sum(dim=1) % 2, bnn.bayesianize(kind(bnn.LocalStep(1, 8, 2), 3)).to(device)
    likelihood = bnn.CategoricalLikelihood()
    train(model, lambda: bnn.elbo_loss(model, x, odd, likelihood, dataset_size=10**6).total, 40)
    assert (bnn.predict(model, x, likelihood, draws=5).mean.argmax(dim=1) == odd).all()
