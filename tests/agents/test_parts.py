import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces
from scipy.special import expit

from banditlab import make_agent
from banditlab.agents.features.scaler import ScalerConfig
from banditlab.agents.features.wide import Block, WideConfig
from banditlab.agents.kernels import compiling, logistic, mlp
from banditlab.agents.memory import Memory
from banditlab.agents.models.gate import Gate
from banditlab.agents.models.layer import LayerConfig
from banditlab.agents.models.likelihoods import Bernoulli, Likelihood
from banditlab.agents.models.networks.layers import Layers
from banditlab.agents.models.regression import Regression
from banditlab.agents.models.training import draw_minibatch, set_leaves
from banditlab.agents.policies.choices import best_arms
from banditlab.agents.rewards import RewardSummary
from banditlab.agents.view import censored_moments


def history_of(contexts, arms, rewards, weights=1.0):
    memory = Memory(contexts.shape[1], max(arms) + 1, len(arms))
    memory.add(len(arms), contexts, arms, rewards, weights)
    return memory.history()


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
    online = Regression.prior(1, variances)
    for at in np.array_split(np.arange(rows), rows // 100 + 3):
        online, _ = online.updated(
            features[at], np.zeros(len(at), int), rewards[at], precisions[at]
        )
    solved = Regression.solved(features, precisions, precisions * rewards, variances, intercept=0)
    design, at = (np.column_stack([x, np.ones(len(x))]) for x in (features, probes))
    covariance = np.linalg.inv(design.T * precisions @ design + np.diag(1 / variances))
    expected = at @ covariance @ design.T @ (precisions * rewards), (at @ covariance * at).sum(1)
    for model in (online, solved):
        np.testing.assert_allclose(model.moments(probes)[..., 0], expected, rtol=1e-2, atol=1e-3)


@pytest.mark.parametrize("density", [0.1, 1])
def test_rows_absorbed_together_give_the_closed_form(rng, density):
    arms = rng.permutation([0] * 40 + [1] * 9 + [2] * 3)
    inputs = (rng.normal(size=(52, 99)) * (rng.random((52, 99)) < density)).astype(np.float32)
    precisions, targets = rng.uniform(0.1, 3, 52), rng.normal(size=52)
    regression = Regression.prior(3, np.ones(100))
    for half in np.split(np.arange(52), 2):
        regression, _ = regression.updated(
            inputs[half], arms[half], targets[half], precisions[half]
        )
    design = np.column_stack([inputs, np.ones(52)])
    for arm, (mean, variance) in enumerate(regression.moments(inputs).transpose(2, 0, 1)):
        weighted = design.T * precisions * (arms == arm)
        covariance = np.linalg.inv(weighted @ design + np.eye(100))
        assert mean == pytest.approx(design @ covariance @ weighted @ targets)
        assert variance == pytest.approx(np.vecdot(design @ covariance, design))


def test_sampling_the_rows_that_narrow_the_covariance_keeps_it_close(rng):
    inputs, arms = rng.normal(size=(4000, 10)).astype(np.float32), np.zeros(4000, int)
    rows = inputs, arms, inputs[:, 0] + rng.normal(size=4000), np.ones(4000)
    exact, sampled = (
        Regression.prior(1, np.ones(11)).updated(*rows, None, least)[0].moments(inputs)
        for least in (0.0, 0.05)
    )
    assert 0 < abs(np.log(sampled[1].mean() / exact[1].mean())) < 0.15
    assert np.abs(sampled[0] - exact[0]).mean() < np.sqrt(exact[1]).mean() / 2


def test_prioritised_minibatches_favour_errors_and_stay_unbiased(rng):
    memory, tree = Memory(1, arms=1, capacity=100), np.zeros(256)
    for index in range(130):
        memory.add(1, 0.0, 0, index, 1.0)
    history = memory.history()
    assert history.rewards.tolist() == list(range(30, 130))
    set_leaves(tree, history.slots, np.where(history.rewards == 120, 100.0, 1.0))
    batches = [draw_minibatch(tree, history.slots, 0.5, rng.random(64)) for _ in range(2000)]
    assert np.mean([history.at(slots).rewards == 120 for slots, _ in batches]) > 0.2
    estimates = [history.at(slots).rewards @ weights for slots, weights in batches]
    assert np.mean(estimates) == pytest.approx(79.5, rel=0.01)


def test_the_reward_scale_does_not_shrink_when_an_arm_is_abandoned():
    found = RewardSummary.empty(2).added(
        np.array([1, 1, 0]), np.array([5.0, -35, 0]), np.array([1.0, 1, 1000])
    )
    assert (found.mean, found.scale) == pytest.approx((-7.5, np.std([5, -35, 0, 0])))


def test_scaling_ignores_units_and_tames_outliers(rng):
    flags, sparse = rng.random(500) < 0.3, (rng.random(500) < 0.05) * rng.random(500)
    rows = np.column_stack([flags, rng.normal(size=500), sparse]).astype(np.float32)
    rows[0, 1:] = 1e20

    def scaled(rows):
        return ScalerConfig().build(3).fitted(rows)(rows)

    np.testing.assert_allclose(scaled(rows), scaled(rows * 1000 + 77), atol=1e-4)
    assert (scaled(rows)[:, 0] == flags).all()
    assert scaled(rows)[1:, 1].std() == pytest.approx(1, abs=0.1)
    assert scaled(rows).max() < 12


def test_ties_break_at_random_and_nan_never_wins(rng):
    allowed, points = np.ones((40, 3), bool), rng.random(40)
    assert set(best_arms(np.tile([1.0, 0, 1], (40, 1)), allowed, points)) == {0, 2}
    with pytest.raises(FloatingPointError):
        best_arms(np.tile([1, np.nan, 0], (40, 1)), allowed, points)


@pytest.mark.parametrize("likelihood", [Likelihood(2, 3), Bernoulli(2, 3, offset=-0.8)])
@pytest.mark.parametrize("target", [0.0, 1.0])
def test_a_likelihoods_slope_and_moments_follow_from_its_loss_and_link(likelihood, target, rng):
    outputs, step = np.linspace(-1, 2, 7), 0.01
    losses = [likelihood.loss(outputs + shift, target) for shift in (-step, step)]
    assert likelihood.slope(outputs, target) == pytest.approx(
        np.diff(losses, axis=0)[0] / (2 * step), abs=1e-4
    )
    draws = outputs + 0.8 * rng.normal(size=(100_000, 1))
    linked, found = likelihood.rewards(draws), likelihood.moments(outputs, np.full(7, 0.64))
    np.testing.assert_allclose(found, [linked.mean(axis=0), linked.std(axis=0)], atol=0.03)


@pytest.mark.parametrize(("target", "weight"), [(0.0, 1), (1.0, 1), (0.3, 1000)])
def test_a_logistic_site_gives_the_exact_posteriors_moments(target, weight):
    logits = np.linspace(-8, 8, 20_001)
    log_density = weight * (target * logits - np.logaddexp(0, logits)) - (logits - 0.5) ** 2 / 1.28
    density = np.exp(log_density - log_density.max())
    mean = np.average(logits, weights=density)
    precision, slope = logistic.filtered(0.5, 0.64, target, weight)
    variance = 1 / (1 / 0.64 + precision)
    assert 0.5 + variance * slope == pytest.approx(mean, abs=0.02)
    assert variance == pytest.approx(np.average((logits - mean) ** 2, weights=density), rel=0.05)


@pytest.mark.parametrize("start", [-12.0, 0.0, 12.0])
def test_a_refit_finds_the_rates_from_any_start(start):
    """One undamped step from a logit of ±12 would go to about ∓10,000."""
    contexts, targets = np.eye(2)[np.arange(2000) % 2], np.arange(2000) % 200 < [198, 2] * 1000
    history, likelihood = history_of(contexts, np.zeros(2000, int), targets), Bernoulli()
    layer = LayerConfig([Block(2, 30)], 0.3).build(1).refit(np.asarray, history, likelihood, True)
    layer.sites[:] = 0.1, 0.1 * start
    layer = layer.refit(np.asarray, history, likelihood, False)
    assert expit(layer.regression.means(np.eye(2))[:, 0]) == pytest.approx([0.99, 0.01], abs=0.004)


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
    layer, history = (
        LayerConfig([Block(20, 1)] * 2, 0.3).build(6),
        history_of(inputs, arms, targets),
    )
    for sweep in range(8):
        layer = layer.refit(np.asarray, history, Likelihood(), restarts=not sweep)
    useful, useless, _ = layer.prior_variances.mean(axis=0)
    assert useful == pytest.approx(4, rel=0.3) and useless < 0.02
    assert layer.noise == pytest.approx(0.25, rel=0.15)


@pytest.mark.parametrize(
    ("wide_error", "deep_error", "share"), [(1, 0.1, 1), (0.1, 1, 0), (1, 1, 0.5)]
)
def test_the_gate_weighs_each_path_by_its_errors(wide_error, deep_error, share, rng):
    gate, likelihood = Gate.shut(2), Likelihood()
    for targets, wide, deep in rng.normal(size=(50, 3, 40)):
        new = history_of(np.zeros((40, 1)), np.zeros(40, int), targets)
        gate = gate.added(
            targets + np.array([wide_error * wide, deep_error * deep]), new, likelihood
        )
    assert gate.shares(True, [False, False])[1] == pytest.approx(share, abs=0.07)


def test_radial_units_are_local_and_a_rare_kind_of_context_gets_its_own(rng):
    common, rare = rng.normal(size=(2000, 10)), 3 + rng.normal(0, 0.3, (4, 10))
    inputs = WideConfig(10, linear_share=0, radial=True, sized_for=2).build()
    inputs = inputs.fitted(np.vstack([common, rare]).astype(np.float32), rng)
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


def test_a_changed_kernel_is_compiled_afresh_and_a_bad_cache_is_no_error(tmp_path):
    def result(shared):
        (tmp_path / "shared.py").write_text(
            f"import compiling\nf = compiling.kernel(lambda: {shared})"
        )
        script = "import caller; print(caller.g())"
        env = os.environ | {"PYTHONDONTWRITEBYTECODE": "1", "NUMBA_CACHE_DIR": str(tmp_path / "c")}
        return int(subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=env))

    shutil.copy(Path(compiling.__file__), tmp_path)
    caller = "import compiling, shared\ng = compiling.kernel(lambda: shared.f())"
    (tmp_path / "caller.py").write_text(caller)
    assert (result(1), result(2)) == (1, 2)
    first, second = sorted(tmp_path.rglob("*.nbi"))
    first.write_bytes(b"")
    second.unlink(), second.mkdir()
    assert result(2) == 2


def test_the_moments_that_draws_use_are_those_that_decisions_use(rng):
    agent = make_agent("auto", spaces.Box(-9, 9, (4,)), spaces.Discrete(3), seed=0)
    contexts, arms = rng.normal(size=(300, 4)), rng.integers(3, size=300)
    agent.update_batch(contexts, arms, np.abs(contexts[range(300), arms]))
    posterior, x = agent._view.posterior, agent._view._x(np.float32(contexts[:20]))
    drawn, mixed, _ = posterior._departures(x, 1, rng)
    moments = posterior._moments(x)
    np.testing.assert_allclose(mixed, posterior._mixed(moments), rtol=1e-3, atol=1e-6)
    np.testing.assert_allclose(drawn, moments, rtol=1e-3, atol=1e-6)  # as `_mixed` leaves them
