import numpy as np
import pytest

from banditlab.agents.exploration.choices import best_arm
from banditlab.agents.kernels import mlp
from banditlab.agents.kernels.linear import deviations
from banditlab.agents.learning.replay import Replay
from banditlab.agents.learning.rewards import RewardMoments
from banditlab.agents.learning.scaler import FeatureScaler, ScalerConfig
from banditlab.agents.models.evidence import Block, EvidenceLayer, Fitting
from banditlab.agents.models.gate import Gate
from banditlab.agents.models.likelihoods.gaussian import censored_moments
from banditlab.agents.models.likelihoods.likelihood import RewardSummary
from banditlab.agents.models.likelihoods.registry import LIKELIHOODS
from banditlab.agents.models.linear import Regression
from banditlab.agents.models.networks.layers import Layers
from banditlab.agents.models.wide import WideConfig, WideInputs


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize(("rows", "columns"), [(30_000, 2), (7, 40), (0, 3)])
def test_online_updates_and_both_solvers_agree_with_the_closed_form(rng, rows, columns):
    """The features are collinear, unscaled and partly zero."""
    base = rng.normal(size=(rows + 50, columns)) * (rng.random((rows + 50, columns)) < 0.6)
    base[:, 1] *= 1000
    features = np.column_stack([base, base.sum(axis=1), base[:, 0]]).astype(np.float32)
    probes, features = features[:50], features[50:]
    rewards = base[50:, :2] @ [2, 0.01] + 5 + rng.normal(size=rows)
    precisions, variances = rng.uniform(0.5, 2, rows), rng.uniform(0.5, 2, columns + 3)
    online, solved = Regression.prior(1, variances), Regression.prior(1, variances * 9)
    online.absorb(features, np.zeros(rows, int), precisions, precisions * rewards)
    solved.solve(0, rows, [(features, precisions, precisions * rewards)], variances, intercept=0)
    design, at = (np.column_stack([x, np.ones(len(x))]) for x in (features, probes))
    covariance = np.linalg.inv(design.T * precisions @ design + np.diag(1 / variances))
    expected = at @ covariance @ design.T @ (precisions * rewards), (at @ covariance * at).sum(1)
    for model in (online, solved):
        np.testing.assert_allclose(model.moments(probes)[..., 0], expected, rtol=1e-2, atol=1e-3)
        np.testing.assert_allclose(model.arm_moments(0, probes), expected, rtol=1e-2, atol=1e-3)


@pytest.mark.parametrize("density", [0.1, 1])
def test_rows_absorbed_together_give_the_closed_form(rng, density):
    arms = rng.permutation([0] * 40 + [1] * 9 + [2] * 3)
    inputs = (rng.normal(size=(52, 99)) * (rng.random((52, 99)) < density)).astype(np.float32)
    precisions, targets = rng.uniform(0.1, 3, 52), rng.normal(size=52)
    regression = Regression.prior(3, np.ones(100))
    for half in np.split(np.arange(52), 2):
        pulls = precisions[half] * targets[half]
        regression.absorb_many(inputs[half], arms[half], precisions[half], pulls)
    design = np.column_stack([inputs, np.ones(52)])
    for arm, (mean, variance) in enumerate(regression.moments(inputs).transpose(2, 0, 1)):
        weighted = design.T * precisions * (arms == arm)
        covariance = np.linalg.inv(weighted @ design + np.eye(100))
        assert mean == pytest.approx(design @ covariance @ weighted @ targets)
        assert variance == pytest.approx(np.vecdot(design @ covariance, design))


def test_prioritised_minibatches_favour_errors_and_stay_unbiased(rng):
    replay = Replay(1, arms=1, capacity=100, notes=1)
    for index in range(130):
        replay.add(np.zeros(1), 0, index)
        replay.annotate(replay.latest(1), [[1e4 if index == 120 else 1.0]])
    assert sorted(replay.rounds.rewards) == list(range(30, 130))
    batches = [replay.sample(64, 0.5, rng) for _ in range(2000)]
    assert np.mean([replay.rounds.rewards[slots] == 120 for slots, _ in batches]) > 0.2
    estimates = [replay.rounds.rewards[slots] @ weights for slots, weights in batches]
    assert np.mean(estimates) == pytest.approx(79.5, rel=0.01)


def test_the_reward_scale_does_not_shrink_when_an_arm_is_abandoned():
    moments = RewardMoments.empty(2)
    for arm, reward in [(1, 5), (1, -35), *[(0, 0)] * 1000]:
        moments.add(arm, reward)
    assert moments.under_uniform_play() == pytest.approx((-7.5, np.std([5, -35, 0, 0])))


def test_scaling_ignores_units_and_tames_outliers(rng):
    flags, sparse = rng.random(500) < 0.3, (rng.random(500) < 0.05) * rng.random(500)
    rows = np.column_stack([flags, rng.normal(size=500), sparse]).astype(np.float32)
    rows[0, 1:] = 1e20

    def scaled(rows):
        scaler = FeatureScaler.identity(3)
        scaler.fit(rows, False, ScalerConfig())
        return scaler(rows)

    np.testing.assert_allclose(scaled(rows), scaled(rows * 1000 + 77), atol=1e-4)
    assert (scaled(rows)[:, 0] == flags).all()
    assert scaled(rows)[1:, 1].std() == pytest.approx(1, abs=0.1)
    assert scaled(rows).max() < 12


def test_ties_break_at_random_and_nan_never_wins(rng):
    assert {best_arm(np.array([1.0, 0.0, 1.0]), None, rng) for _ in range(40)} == {0, 2}
    with pytest.raises(FloatingPointError):
        best_arm(np.array([1.0, np.nan]), None, rng)


REWARDS = RewardSummary(mean=0.3, deviation=0.5, low=0, high=1, is_two_valued=True)


@pytest.mark.parametrize("name", LIKELIHOODS)
@pytest.mark.parametrize("target", [0.0, 1.0])
def test_a_likelihoods_derivatives_are_those_of_its_loss(name, target, rng):
    likelihood, outputs, step = LIKELIHOODS[name].framing(REWARDS), np.linspace(-1, 2, 7), 0.01
    losses = [likelihood.loss(outputs + shift, target) for shift in (-step, step)]
    assert likelihood.slope(outputs, target) == pytest.approx(
        np.diff(losses, axis=0)[0] / (2 * step), abs=1e-4
    )
    draws = outputs + 0.8 * rng.normal(size=(100_000, 1))
    below, at, above = (
        np.log(np.exp(-likelihood.loss(draws + shift, target)).mean(axis=0))
        for shift in (-step, 0, step)
    )
    slope, curvature = likelihood.evidence(outputs, 0.64, target, noise=1.0)
    assert slope == pytest.approx((above - below) / (2 * step), abs=0.03)
    assert curvature == pytest.approx((2 * at - above - below) / step**2, abs=0.04)
    linked = likelihood.link(draws)
    found = likelihood.moments(outputs, np.full(7, 0.64))
    np.testing.assert_allclose(found, [linked.mean(axis=0), linked.std(axis=0)], atol=0.01)


def test_curiosity_widens_only_the_draws_with_high_leverage():
    found = deviations(np.array([[9.0, 0.01]]), 0.5, np.array([3.0, 3.0]), 16 / 3)
    assert found[0] == pytest.approx([0.5 * 3 * 2, 0.5 * 0.1], rel=1e-3)


def test_censored_moments_are_those_of_clipped_draws(rng):
    mean, std = np.array([-3, 0.1, 1.5, 1.9, 40, 1]), np.array([1, 1, 0.01, 5, 1, 0])
    draws = (mean + std * rng.normal(size=(200_000, 1))).clip(0, 2)
    found = censored_moments(mean, std, 0, 2)
    np.testing.assert_allclose(found, [draws.mean(axis=0), draws.std(axis=0)], atol=0.006)


def test_the_evidence_finds_each_blocks_variance_and_the_noise(rng):
    """The first block's sum has variance 4, and the second explains nothing."""
    inputs, arms = rng.normal(size=(6000, 40)).astype(np.float32), np.arange(6000) % 6
    weights = rng.normal(0, (4 / 20) ** 0.5, (6, 20))
    targets = np.vecdot(inputs[:, :20], weights[arms]) + rng.normal(0, 0.5, 6000)
    by_arm = [[np.flatnonzero(arms == arm)] for arm in range(6)]
    rounds = Fitting(inputs.__getitem__, targets, np.zeros((6000, 2)), by_arm)
    layer, likelihood = EvidenceLayer([Block(20, 1)] * 2, 6, 0.3), LIKELIHOODS["gaussian"]()
    layer.restart(rounds, likelihood)
    layer.refit(rounds, likelihood, inputs, sweeps=10)
    useful, useless, _ = layer.state.amplitudes.mean(axis=0)
    assert useful == pytest.approx(4, rel=0.3) and useless < 0.02
    assert layer.state.noise == pytest.approx(0.25, rel=0.15)


@pytest.mark.parametrize(
    ("wide_error", "deep_error", "share"), [(1, 0.1, 1), (0.1, 1, 0), (1, 1, 0.5)]
)
def test_the_gate_weighs_each_path_by_its_errors(wide_error, deep_error, share, rng):
    gate, likelihood = Gate.shut(), LIKELIHOODS["gaussian"]()
    for targets, wide, deep in rng.normal(size=(50, 3, 40)):
        gate.add(targets + wide_error * wide, targets + deep_error * deep, targets, likelihood)
    assert gate.share(likelihood) == pytest.approx(share, abs=0.07)


def test_radial_units_are_local_and_a_rare_kind_of_context_gets_its_own(rng):
    common, rare = rng.normal(size=(2000, 10)), 3 + rng.normal(0, 0.3, (4, 10))
    inputs = WideInputs(WideConfig(linear_share=0, radial=True, sized_for=2), features=10)
    inputs.fit(np.vstack([common, rare]).astype(np.float32), rng)
    common, rare = (inputs(rows.astype(np.float32)) for rows in (common, rare))
    assert ((common > 0).sum(axis=1) == 16).all()
    assert np.linalg.norm(common, axis=1) == pytest.approx(1, abs=1e-5)
    assert (rare @ rare.T).min() > 0.95 and (common @ rare.T).mean() < 0.05


def test_the_last_hidden_layers_moments_are_those_of_drawn_weights(rng):
    layers, row = Layers([5, 30, 8]), rng.normal(size=(1, 5)).astype(np.float32)
    mu, sigma = rng.normal(0, 0.4, layers.length), rng.uniform(0, 0.004, layers.length)
    drawn = (mu + sigma * rng.normal(size=(3000, layers.length))).astype(np.float32)
    units = np.maximum([mlp.forward(weights, layers.sizes, row) for weights in drawn], 0)
    mean, variance = mlp.last_hidden_layer(np.float32(mu), np.float32(sigma**2), layers.sizes, row)
    np.testing.assert_allclose(mean, units.mean(axis=0), atol=1e-3)
    np.testing.assert_allclose(variance, units.var(axis=0), rtol=0.1, atol=1e-7)
