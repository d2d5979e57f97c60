"""Each published agent against something from outside: a closed form, a peer, or torch."""

import numpy as np
import pytest
import torch
from gymnasium import spaces
from scipy import stats
from sklearn.linear_model import Ridge
from torch import nn

import banditlab
from banditlab import nn as bnn
from banditlab.agents.models.likelihoods import Likelihood
from banditlab.agents.models.networks.modules import default_module
from banditlab.agents.models.networks.network import Batch, Objective
from banditlab.agents.published.showdown import ShowdownOptions

RNG = np.random.default_rng(0)
X, ARMS = RNG.normal(size=(60, 3)).astype(np.float32), np.arange(60) % 2
Y = (X[range(60), ARMS] + RNG.normal(size=60)).astype(float)


def make(name, features=3, seed=0, **options):
    given = spaces.Box(-99, 99, (features,)), spaces.Discrete(2)
    return banditlab.make_agent(name, *given, seed=seed, **options)


def taught(name, rewards=Y, **options):
    agent = make(name, **options)
    for round_ in zip(X, ARMS, rewards, strict=False):
        agent.update(*round_)
    return agent


def ridge(x, ridge=1.0, rounds=60):
    """Arms × rows: the mean, and xᵀ A⁻¹ x."""
    fits = [(x[arm:rounds:2], Y[arm:rounds:2]) for arm in (0, 1)]
    means = [Ridge(ridge, fit_intercept=False).fit(*fit).predict(x) for fit in fits]
    inverses = [np.linalg.inv(own.T @ own + ridge * np.eye(x.shape[1])) for own, _ in fits]
    return np.array(means), np.array([np.vecdot(x @ inverse, x) for inverse in inverses])


def test_lin_ucb_plays_the_highest_bound():
    agent, (mean, variance) = taught("lin-ucb-paper", alpha=9), ridge(X)
    np.testing.assert_allclose(agent.predict(X), [mean.T, np.sqrt(variance.T)], atol=1e-5)
    best = (mean + 9 * np.sqrt(variance)).argmax(axis=0)
    assert list(map(agent.act, X)) == best.tolist() != mean.argmax(axis=0).tolist()


def test_lin_ts_plays_an_arm_as_often_as_its_draw_wins():
    agent, (mean, variance) = taught("lin-ts-paper", v=4), ridge(X)
    chances = stats.norm.cdf((mean[1] - mean[0]) / (4 * np.sqrt(variance.sum(axis=0))))
    assert agent.decide(X, floor=0).probabilities[:, 1] == pytest.approx(chances, abs=0.005)
    assert np.mean([agent.act(X[0]) for _ in range(1500)]) == pytest.approx(chances[0], abs=0.04)


def test_square_cb_weighs_by_inverse_gaps():
    agent, (mean, _) = taught("square-cb", gamma_scale=2), ridge(np.c_[X, np.ones(60)])
    worse = agent.decide(X, floor=0).probabilities[range(60), mean.argmin(axis=0)]
    assert worse == pytest.approx(1 / (2 + 2 * 60**0.5 * np.ptp(mean, axis=0)), rel=1e-4)


def test_beta_ts_wins_as_the_beta_integral_says():
    agent = taught("beta-ts", [1, 0, 1, 1, 0, 0])  # Beta(3, 2) against Beta(2, 3)
    assert np.mean([agent.act(X[0]) for _ in range(2000)]) == pytest.approx(17 / 70, abs=0.03)
    np.testing.assert_allclose(agent.predict(X[:1]), [[[0.6, 0.4]], [[0.2, 0.2]]])
    assert taught("beta-ts", [3] * 60, reward_range=[-1, 4]).predict(X)[0] == pytest.approx(
        3, abs=0.8
    )


def test_ucb1_follows_its_index_and_keeps_its_regret_bound():
    agent, totals, plays = make("ucb1"), np.zeros(2), np.zeros(2)
    for n, luck in enumerate(np.random.default_rng(0).random(1500)):
        index = totals / plays + np.sqrt(2 * np.log(n) / plays) if n > 1 else -plays
        arm = agent.act(X[0])
        assert index[arm] == pytest.approx(index.max())
        agent.update(X[0], arm, reward := float(luck < [0.2, 0.7][arm]))
        totals[arm], plays[arm] = totals[arm] + reward, plays[arm] + 1
    assert plays[0] < 8 * np.log(1500) / 0.5**2 + 1 + np.pi**2 / 3


@pytest.mark.parametrize("name", ["beta-ts", "ucb1"])
def test_one_that_needs_bounded_rewards_says_so(name):
    agent = make(name)
    for call in (
        lambda: agent.update(X[0], 0, 5),
        lambda: agent.update_batch(X[:2], [0, 0], [1, 5]),
    ):
        with pytest.raises(ValueError, match=r"rewards in \[0, 1\], not 5.*reward_range"):
            call()
    np.testing.assert_array_equal(agent.predict(X), make(name).predict(X))


@pytest.mark.parametrize("name", ["neural-ucb", "neural-ts"])
def test_z_and_sigma_follow_torchs_gradients(name):
    def value_and_squares(learner, context, arm):
        theta = [torch.tensor(part, requires_grad=True) for part in learner.theta]
        x, shared = torch.tensor(learner.scaler(context[None])[0]), theta[0]
        value = (x @ theta[1 + arm] + shared[0]).relu() @ shared[1] + shared[2, 0]
        gradients = torch.autograd.grad(value, theta, materialize_grads=True)
        return value.item(), np.concatenate([g.square() for g in gradients], axis=None)

    agent, z = make(name, regularisation=0.5, hidden=[7]), 0.5
    for round_ in zip(X, ARMS, 1.0 * (Y > 0), strict=True):
        z = z + value_and_squares(agent._knowledge, *round_[:2])[1]
        agent.update(*round_)
    value, squares = value_and_squares(agent._knowledge, X[0], 1)
    expected = [value, np.sqrt(0.5 * (squares / z).sum())]
    assert np.array(agent.predict(X[:1]))[:, 0, 1] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("rounds", [50, 60], ids=["just trained", "ten rounds on"])
def test_neural_linear_has_the_normal_inverse_gamma_posterior(rounds):
    agent = taught("neural-linear-paper", Y[:rounds], hidden=[5], a0=2, b0=3, steps=5)
    learner = agent._knowledge
    z = np.c_[learner.network.last_hidden_layer(learner.scaler(X)), np.ones(60)]
    (mean, _), (variance, _), y = *ridge(z, 0.25, rounds), Y[:rounds:2]
    a, b = 2 + len(y) / 2, 3 + y @ (y - mean[:rounds:2]) / 2
    student = stats.t(2 * a, mean[0], np.sqrt(variance[0] * b / a))
    assert np.array(agent.predict(X[:1]))[:, 0, 0] == pytest.approx(
        [student.mean(), student.std()], rel=1e-3
    )
    assert stats.kstest(agent.sample(X[:1], 5000)[:, 0, 0], student.cdf).pvalue > 0.01


def test_the_showdowns_training_is_torchs_rmsprop():
    learner = taught("bootstrap-paper", Y[:1], hidden=[5])._knowledge
    history, network = learner.memory.history(), learner.networks[0]
    module = default_module(network.layers)
    optimiser = torch.optim.RMSprop(module.parameters(), alpha=0.9)
    for parameter, squares in zip(
        module.parameters(), default_module(network.mean_squares).parameters(), strict=True
    ):
        optimiser.state[parameter] = {"step": torch.tensor(0.0), "square_avg": squares.detach()}
    for step in range(3):
        optimiser.param_groups[0]["lr"] = 0.1 / (1 + 0.5 * step)
        optimiser.zero_grad()
        (module(torch.tensor(X[0]))[0] - Y[0]).square().backward()
        nn.utils.clip_grad_norm_(module.parameters(), 5)
        optimiser.step()
    ours = network.trained(history, ShowdownOptions(steps=3), RNG)
    np.testing.assert_allclose(ours(X), module(torch.tensor(X)).detach(), atol=1e-4)


def test_bootstrapped_networks_vary_as_means_of_random_subsets_do():
    agent = make("bootstrap-paper", 1, hidden=[], q=40, p=0.3, period=60, steps=150, decay=0.3)
    agent.update_batch(np.zeros((60, 1)), [0] * 60, Y)
    mean, std = np.array(agent.predict([[0]]))[:, 0, 0]
    assert mean == pytest.approx(Y.mean(), abs=0.15)
    assert std == pytest.approx(Y.std() * np.sqrt(0.7 / 0.3 / 60), rel=0.3)


def test_bbb_plains_step_is_the_elbos_gradient_and_fit_sigmas_deviation(monkeypatch):
    monkeypatch.setattr("banditlab.nn.bayes.curvature._CAPS", [np.inf])  # the bare formula
    network = make(
        "bbb-plain", hidden=[8, 8], noise_pseudocount=0
    )._knowledge.acting.model.trainer.network
    weights, layers = network.weights, network.weights.layers
    model = bnn.bayesianize(
        default_module(layers.matrices(weights.mu)), prior=bnn.PretrainedPrior()
    )
    weights.mu += 0.1
    for layer in model[::2]:
        layer.prior = bnn.PretrainedPrior((0.5 / layer.in_features) ** 0.5)
        layer.reset_sigma(1e-9)  # so that both take the same draw
        layer.weight_mu.data += 0.1
        layer.bias_mu.data += 0.1
    weights.sigma[:] = 0
    model.register_forward_hook(lambda *call: call[2][:, 1])
    batch = Batch(X, np.ones(60, int), Y, np.full(60, 1 / 60, np.float32), ARMS)
    network.train(batch, Objective(Likelihood(), 0.25, 100), RNG)

    x, likelihood = torch.tensor(X), bnn.GaussianLikelihood(0.5)
    bnn.elbo_loss(model, x, torch.tensor(Y), likelihood, dataset_size=100).total.backward()
    bnn.fit_sigma(model, x, likelihood, dataset_size=100)
    for name, gradient in layers.tensors(network.gradient, "_mu").items():
        np.testing.assert_allclose(gradient, 0.25 * model.get_parameter(name).grad, atol=1e-3)
    for name, sigma in layers.tensors(weights.sigma, "_rho").items():
        np.testing.assert_allclose(
            sigma, nn.functional.softplus(model.get_parameter(name)).detach(), rtol=1e-3
        )


@pytest.mark.parametrize("seed", [100, 101])
def test_bbb_plains_band_narrows_where_an_arm_is_played_and_holds_the_mean(seed):
    agent, rng, grid = (
        make("bbb-plain", 1, seed),
        np.random.default_rng(seed),
        np.linspace(-1, 1, 50),
    )
    for round_, x in enumerate(rng.uniform(-1, 1, 1000), 1):
        agent.update([x], 0, np.sin(2 * x) + 0.3 * rng.normal())
        if round_ == 10:
            before = agent.predict(grid[:, None])[1]
    mean, std = agent.predict(grid[:, None])
    assert std[:, 0].mean() < before[:, 0].mean() / 4 and std[:, 1].mean() > 4 * std[:, 0].mean()
    assert (np.abs(mean[:, 0] - np.sin(2 * grid)) < 1.645 * std[:, 0]).mean() >= 0.8


def test_bbb_plain_finds_prizes_by_its_posterior():
    agents = ["bbb-plain", "bbb-plain,drawn=none"]
    results = banditlab.run(agents, "wheel", steps=2000, seeds=1, first_seed=100, jobs=1)
    drawn, at_the_means = results.summary()["regret_scaled"]
    assert 2 * drawn < at_the_means
