"""The compiled update against torch autograd, on the same noise."""

import numpy as np
import pytest
import torch
from scipy import stats

from banditlab.agents.bbb import PaperOptions
from banditlab.agents.kernels.vector_math import exp, fill_normal, log, softplus_and_slope
from banditlab.agents.models.likelihoods import Bernoulli, Likelihood
from banditlab.agents.models.networks.config import DropoutConfig, NetworkConfig, TorchConfig
from banditlab.agents.models.networks.modules import default_module, new_generator
from banditlab.agents.models.networks.network import Batch, Objective
from banditlab.agents.models.networks.posteriors import Curvature, Point
from banditlab.nn import fixed_sample
from banditlab.nn.bayes.module import bayes_layers

SHAPES = [[119, 100, 100, 1], [9, 33, 7], [1, 2], [5, 4, 3, 6, 2]]
RATES = {"learning_rate": 7e-3, "rho_learning_rate": 0.015, "anchor": 0.3}


def both_engines(sizes, posterior):
    shared = {"hidden": sizes[1:-1], "posterior": posterior}
    configs = NetworkConfig(**shared), TorchConfig(**shared, device="cpu", module=None)
    return [config.build(sizes[0], sizes[-1], np.random.default_rng(0)) for config in configs]


def flat(module, suffix="", of=lambda parameter: parameter):
    """Torch parameters, or something of theirs, in the fused layout."""
    tensors = [of(p) for name, p in module.named_parameters() if name.endswith(suffix)]
    return np.concatenate([tensor.detach().numpy().T.ravel() for tensor in tensors])


def gradient(parameter):
    return parameter.grad


def random_batch(sizes, rng, rows=64):
    inputs = rng.normal(size=(rows, sizes[0])) * (rng.random((rows, sizes[0])) < 0.7)
    shares = (rng.uniform(0.5, 1.5, rows) / rows).astype(np.float32)
    outputs = rng.integers(sizes[-1], size=rows)
    return Batch(inputs.astype(np.float32), outputs, rng.normal(size=rows), shares, np.arange(rows))


def noise_that_torch_will_draw(module, seed):
    with fixed_sample(module, new_generator(np.random.default_rng(seed))):
        held = [noise for layer in bayes_layers(module) for noise in layer.mode.noises.values()]
    return np.concatenate([noise.numpy().T.ravel() for noise in held])


def assert_close(ours, theirs):
    np.testing.assert_allclose(ours, theirs, rtol=2e-3, atol=2e-5 * np.abs(theirs).max())


@pytest.mark.parametrize("sizes", SHAPES)
@pytest.mark.parametrize("prior", ["anchored", "gaussian", "mixture"])
def test_bayesian_gradients_and_adam_steps_agree(sizes, prior):
    rng = np.random.default_rng(0)
    options = PaperOptions(
        **RATES, prior=prior, prior_sigma1=0.5, prior_sigma2=0.02, prior_pi=0.25, half_life=3
    )
    fused, reference = both_engines(sizes, options.posterior)
    weights = fused.weights
    start = weights.mu.copy(), weights.rho.copy()
    for step in range(6):
        # So few rounds that the KL's gradient is as large as the likelihood's.
        batch, objective = (
            random_batch(sizes, rng),
            Objective(Likelihood(), 0.5 / (step + 1), 200 + step),
        )
        noise = weights.noise[: len(weights.mu)]
        noise[:] = noise_that_torch_will_draw(reference.module, step)
        weights.drawn[:] = weights.mu + weights.sigma * noise
        errors = fused.fill_gradient(weights.drawn, batch, objective.likelihood)
        weights.step(fused.gradient, objective)
        assert_close(abs(errors), reference.train(batch, objective, np.random.default_rng(step)))
        assert_close(fused.gradient, flat(reference.module, "_mu", gradient))
        assert_close(noise, flat(reference.module, "_rho", gradient))
    for ours, before, suffix in zip((weights.mu, weights.rho), start, ("_mu", "_rho"), strict=True):
        moved = flat(reference.module, suffix) - before
        np.testing.assert_allclose(ours - before, moved, atol=0.01 * np.abs(moved).max())


@pytest.mark.parametrize("sizes", SHAPES)
@pytest.mark.parametrize("anchor", [0.0, 2.0])
def test_plain_gradients_and_adam_steps_agree(sizes, anchor):
    rng, options = np.random.default_rng(0), Point(5e-4, anchor, half_life=3)
    fused, reference = both_engines(sizes, options)
    for _ in range(6):
        batch, objective = random_batch(sizes, rng), Objective(Likelihood(), 0.0, 20)
        errors = fused.train(batch, objective, rng)
        assert_close(abs(errors), reference.train(batch, objective, rng))
        assert_close(fused.gradient, flat(reference.module, of=gradient))
    np.testing.assert_allclose(
        fused.weights.mu, flat(reference.module), atol=0.05 * options.learning_rate
    )
    assert_close(fused.mean(batch.inputs), reference.mean(batch.inputs))


@pytest.mark.parametrize("likelihood", [Likelihood(), Bernoulli(offset=-1.0)])
def test_both_engines_set_sigma_from_the_curvature_that_autograd_gives(likelihood):
    rng, sizes = np.random.default_rng(0), [5, 8, 6, 2]
    fused, reference = both_engines(sizes, Curvature(0.0, 0.3, "all", first_noise=1e-12))
    batch, objective = random_batch(sizes, rng, 16), Objective(likelihood, 1e-12, 500)
    module = default_module(fused.weights.layers.matrices(fused.weights.mu))
    curvature = 0
    for x, arm, share in zip(batch.inputs, batch.outputs, batch.weights, strict=True):
        module.zero_grad()
        (value := module(torch.tensor(x))[arm]).backward()
        curvature += share * likelihood.curvature(value.item()) * flat(module, of=gradient) ** 2
    expected = 1e-12 / (0.3 * fused.weights.fan_in + 500 * curvature)
    fused.train(batch, objective, rng)
    np.testing.assert_allclose(fused.weights.variance, expected, rtol=2e-3)
    for _ in range(400):  # torch's estimate is a random one
        reference.train(batch, objective, rng)
    ratios = fused.weights.layers.moments_in(reference.tensors)[1] / expected
    assert np.abs(np.log(ratios)).mean() < 0.1


@pytest.mark.parametrize("engine", [0, 1])
def test_step_sizes_halve_ten_times_and_carry_on_from_a_saved_state(engine):
    """Under a steady gradient, each of Adam's steps is as long as its step size."""
    batch = Batch(np.zeros((1, 1), "f"), np.zeros(1, int), np.full(1, 1e6), np.ones(1, "f"), None)
    rng, state, outputs = np.random.default_rng(0), None, []
    for _ in range(25):
        network = both_engines([1, 1], Point(1.0, 0.0, half_life=2))[engine]
        network.state = state or network.state
        outputs.append(network.mean(batch.inputs).item())
        network.train(batch, Objective(Likelihood(), 0.0, 20), rng)
        state = network.state
    expected = 0.5 ** np.minimum(np.arange(1, 25) / 2, 10)
    np.testing.assert_allclose(np.diff(outputs), expected, rtol=2e-3)


def test_the_shortcut_for_one_row_is_distributed_like_a_draw_of_the_weights():
    rng, options = np.random.default_rng(0), PaperOptions(init_sigma=1.0)
    fused, reference = both_engines([6, 9, 9, 3], options.posterior)
    row = np.array([[1, 0, -2, 0.5, 0, 1]], np.float32)
    theirs = reference.sample(row, 3000, rng)[:, 0]
    for ours in (fused.draw(row, 1, 3000, rng)[0, :, 0], fused.sample(row, 3000, rng)[:, 0]):
        for statistic in (lambda v: v[:, 0], lambda v: v[:, 1] - v[:, 2]):
            assert stats.ks_2samp(statistic(ours), statistic(theirs)).pvalue > 0.001


def test_propagated_moments_are_those_of_the_draws():
    rng = np.random.default_rng(0)
    fused, _ = both_engines([6, 30, 30, 3], PaperOptions(init_sigma=0.05).posterior)
    rows = rng.normal(size=(5, 6)).astype(np.float32)
    draws, (mean, std) = fused.sample(rows, 4000, rng), fused.moments(rows)
    np.testing.assert_allclose(mean, draws.mean(axis=0), atol=0.003)
    np.testing.assert_allclose(std, draws.std(axis=0), rtol=0.06)


def test_the_dropout_gradient_is_that_of_the_thinned_network():
    rng, sizes = np.random.default_rng(0), [5, 8, 8, 2]
    fused = DropoutConfig(hidden=(8, 8), posterior=Point(1e-3, 0), chance=0.4).build(5, 2, rng)
    module = default_module(fused.weights.layers.matrices(fused.weights.mu))
    batch = random_batch(sizes, rng)
    fused.train(batch, Objective(Likelihood(), 0.0, 20), np.random.default_rng(1))
    same_masks, units = np.random.default_rng(1), module[0](torch.tensor(batch.inputs))
    for layer in module[2::2]:
        units = layer(units.relu() * torch.tensor(fused._kept(8, same_masks)))
    errors = units[range(64), batch.outputs] - torch.tensor(batch.targets)
    (torch.tensor(batch.weights) @ errors.float().square() / 2).backward()
    assert_close(fused.gradient, flat(module, of=gradient))


def test_noise_is_standard_normal_and_independent():
    first, second = np.empty((2, 400_000), np.float32)
    fill_normal(first, 0x1234_5678_9ABC)
    fill_normal(second, 0x7654_3210_FEDC)
    assert stats.kstest(first, "norm").pvalue > 0.001
    assert stats.kurtosis(first) == pytest.approx(0, abs=0.03)
    for a, b in [(first, second), (first[1:], first[:-1]), np.split(first, 2)]:
        assert abs(np.corrcoef(a, b)[0, 1]) < 0.008
        assert abs(np.corrcoef(a**2, b**2)[0, 1]) < 0.008


def test_elementary_functions():
    for x in np.linspace(-40, 40, 401, dtype=np.float32):
        assert exp(x) == pytest.approx(np.exp(float(x)), rel=5e-6)
        assert log(np.exp(x)) == pytest.approx(x, rel=1e-6, abs=1e-6)
        expected = np.logaddexp(0, float(x)), torch.tensor(float(x)).double().sigmoid().item()
        assert softplus_and_slope(x) == pytest.approx(expected, rel=5e-6)
