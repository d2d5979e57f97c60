import copy
import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.distributions import Categorical, MixtureSameFamily, Normal
from torch.nn.functional import softplus

from banditlab.nn import (
    BayesLinear,
    GaussianLikelihood,
    GaussianPrior,
    LaplacePrior,
    PretrainedPrior,
    ScaleMixturePrior,
    bayesianize,
    elbo_loss,
    fixed_sample,
    kl_divergence,
    minibatch_kl_weight,
    posterior_mean,
)

PRIORS = [GaussianPrior(0.7), ScaleMixturePrior(0.25, 1.0, 0.1)]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def network(prior=PRIORS[0], **options):
    first, second = (BayesLinear(*size, prior=prior, **options) for size in [(3, 5), (5, 2)])
    return nn.Sequential(first, nn.ReLU(), second)


def posteriors(model):
    parameters = dict(model.named_parameters())
    return [
        Normal(mu, softplus(parameters[name.replace("_mu", "_rho")]))
        for name, mu in parameters.items()
        if name.endswith("_mu")
    ]


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.floats(0.01, 10), st.floats(1e-4, 3), st.booleans())
def test_gaussian_kl_is_the_summed_closed_form(prior_sigma, init_sigma, bias):
    model = network(GaussianPrior(prior_sigma), init_sigma=init_sigma, bias=bias).double()
    expected = sum(
        torch.distributions.kl_divergence(q, Normal(0, prior_sigma)).sum()
        for q in posteriors(model)
    )
    assert kl_divergence(model).item() == pytest.approx(expected.item(), rel=1e-5)


def test_mixture_kl_is_unbiased():
    model = network(PRIORS[1], init_sigma=0.2)
    prior = MixtureSameFamily(
        Categorical(torch.tensor([0.25, 0.75])), Normal(torch.zeros(2), torch.tensor([1.0, 0.1]))
    )
    expected = 0
    for q in posteriors(model):
        weights = q.sample((20_000,))
        expected += (q.log_prob(weights) - prior.log_prob(weights)).mean(0).sum().item()
    estimate = torch.stack([kl_divergence(model) for _ in range(1000)]).mean().item()
    assert estimate == pytest.approx(expected, abs=0.5)


@pytest.mark.parametrize(
    ("prior", "distribution"),
    [
        (LaplacePrior(0.3), torch.distributions.Laplace(0.0, 0.3)),
        (torch.distributions.StudentT(3.0),) * 2,
        (Normal(0.5, 2.0),) * 2,
    ],
)
def test_other_priors_match_a_sampled_kl(prior, distribution):
    model = network(prior, init_sigma=0.2)
    draws = [(q, q.sample((20_000,))) for q in posteriors(model)]
    expected = sum((q.log_prob(w) - distribution.log_prob(w)).mean(0).sum() for q, w in draws)
    estimate = torch.stack([kl_divergence(model) for _ in range(100)]).mean()
    assert estimate.item() == pytest.approx(expected.item(), abs=0.3)


def test_a_pretrained_prior_stays_where_the_weights_were():
    plain = nn.Linear(200, 100)
    model = bayesianize(plain, prior=PretrainedPrior(0.05), init_sigma=0.05)
    assert kl_divergence(model).item() == pytest.approx(0, abs=0.05)
    with torch.no_grad():
        model.bias_mu += 0.05
    fresh = BayesLinear(200, 100, prior=PretrainedPrior(0.05))
    fresh.load_state_dict(model.state_dict())
    assert kl_divergence(fresh).item() == pytest.approx(100 / 2, abs=0.05)


def test_mixture_is_finite_far_into_the_tails():
    weights = torch.tensor([0.0, 50.0, -1e4], requires_grad=True)
    log_prob = ScaleMixturePrior(0.5, 1.0, math.exp(-8))._total_log_prob(weights)
    log_prob.backward()
    assert log_prob.isfinite().all()
    assert weights.grad.tolist() == pytest.approx([0, -50, 1e4])


@pytest.mark.parametrize(("batch", "scheme"), [(40, "uniform"), (10, "uniform"), (20, "geometric")])
def test_a_linear_model_reaches_the_conjugate_posterior(batch, scheme):
    x = torch.randn(40, 1)
    y = 1.5 * x + torch.randn(40, 1)
    precision = 1 / 0.3**2 + x.square().sum().item()
    model = BayesLinear(1, 1, bias=False, prior=GaussianPrior(0.3), init_sigma=0.3)
    optimiser = torch.optim.Adam(model.parameters(), 0.05)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, 500)
    batches = 40 // batch
    for step in range(500):
        index = step % batches
        xs, ys = x.split(batch)[index], y.split(batch)[index]
        weight = minibatch_kl_weight(index, batches, scheme)
        loss = elbo_loss(
            model, xs, ys, GaussianLikelihood(), dataset_size=40, kl_weight=weight, draws=2
        ).total
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
    assert model.weight_mu.item() == pytest.approx((x * y).sum().item() / precision, abs=0.04)
    assert softplus(model.weight_rho).item() == pytest.approx(precision**-0.5, rel=0.15)


def test_minibatch_weights():
    weights = [minibatch_kl_weight(i, 3, "geometric") for i in range(3)]
    assert weights == pytest.approx([12 / 7, 6 / 7, 3 / 7])
    assert minibatch_kl_weight(2, 4) == 1
    assert sum(minibatch_kl_weight(i, 5000, "geometric") for i in range(5000)) == pytest.approx(
        5000
    )


@pytest.mark.parametrize("prior", PRIORS)
def test_gradients_are_right_for_a_layer_used_twice(prior):
    generator = torch.Generator()
    layer = BayesLinear(2, 2, prior=prior, init_sigma=0.3, generator=generator).double()
    x = torch.randn(3, 2).double()

    def loss(*parameters):
        generator.manual_seed(1)
        return layer(layer(x)).square().sum() + kl_divergence(layer)

    assert torch.autograd.gradcheck(loss, tuple(layer.parameters()))


def test_the_three_modes():
    model, x = network(init_sigma=0.3).eval(), torch.randn(4, 3)
    assert not torch.equal(model(x), model(x))
    with fixed_sample(model):
        held = model(x)
        with posterior_mean(model):
            mean = model(x)
        assert torch.equal(model(x), held)
    hidden = (x @ model[0].weight_mu.T + model[0].bias_mu).relu()
    assert torch.allclose(mean, hidden @ model[2].weight_mu.T + model[2].bias_mu, atol=1e-6)
    assert not torch.allclose(held, mean)
    with pytest.raises(KeyError), posterior_mean(model):
        raise KeyError
    assert not torch.equal(model(x), model(x))


def test_a_generator_repeats_and_leaves_the_global_state_alone():
    x, before = torch.ones(1, 3), torch.get_rng_state()
    first, second = (network(generator=torch.Generator().manual_seed(3))(x) for _ in range(2))
    assert torch.equal(first, second)
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize("prior", PRIORS)
def test_state_can_be_copied_loaded_and_moved_at_any_time(prior):
    model, fresh, x = network(prior), network(prior), torch.randn(4, 3)
    (model(x).sum() + kl_divergence(model)).backward()
    fresh.load_state_dict(copy.deepcopy(model).state_dict())
    with posterior_mean(model), posterior_mean(fresh):
        assert torch.equal(model(x), fresh(x))
    with fixed_sample(model):
        assert torch.allclose(model(x).double(), model.double()(x.double()), atol=1e-6)
    assert model.to("meta")(x.double().to("meta")).shape == (4, 2)


def test_bayesianize_copies_keeps_the_mean_and_names_what_it_leaves():
    shared = nn.Linear(4, 4)
    plain = nn.Sequential(nn.Linear(3, 4, bias=False), nn.LayerNorm(4), shared, nn.Tanh(), shared)
    with pytest.warns(UserWarning, match=r"1 \(LayerNorm\)"):
        converted = bayesianize(plain)
    x = torch.randn(5, 3)
    with posterior_mean(converted):
        assert torch.allclose(converted(x), plain(x))
    assert isinstance(converted[2], BayesLinear) and converted[2] is converted[4]
    assert type(plain[0]) is nn.Linear and converted[1] is not plain[1]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: GaussianPrior(0), "sigma"),
        (lambda: GaussianPrior(math.nan), "sigma"),
        (lambda: ScaleMixturePrior(1.5, 1, 0.1), "pi"),
        (lambda: ScaleMixturePrior(0.5, 1, -1), "sigma2"),
        (lambda: BayesLinear(2, 2, init_sigma=0), "init_sigma"),
        (lambda: kl_divergence(nn.Linear(2, 2)), "no Bayesian layer"),
        (lambda: minibatch_kl_weight(3, 3), "index"),
        (lambda: LaplacePrior(-1), "scale"),
        (lambda: network(torch.distributions.Uniform(-1, 1)), "every real number"),
        (lambda: network(Normal(torch.zeros(3), 1)), "single weight"),
        (lambda: network(estimator="lokal"), "estimator"),
        (lambda: bayesianize(nn.Sequential(nn.Linear(2, 2)), "1"), "unknown layer"),
        (lambda: bayesianize(nn.Sequential(nn.ReLU()), nn.ReLU), "can be made Bayesian"),
    ],
)
def test_bad_arguments_are_named(build, message):
    with pytest.raises(ValueError, match=message):
        build()
