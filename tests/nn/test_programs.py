"""The layers among threads, low precision, tracing and other modules."""

import copy
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy

from banditlab import nn as bnn


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def in_threads(work, times=40):
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            return list(pool.map(lambda _: work(), range(times)))
    finally:
        sys.setswitchinterval(before)


def test_predicting_from_threads_leaves_the_model_as_it_was():
    model, x = nn.Sequential(bnn.BayesLinear(3, 4), nn.Dropout(), nn.Linear(4, 1)), torch.ones(2, 3)

    def draws():
        return bnn.predict(model, x, draws=5, generator=torch.Generator().manual_seed(1)).draws

    alone = draws()
    assert all(torch.equal(found, alone) for found in in_threads(draws))
    assert all(module.training for module in model.modules())
    assert not torch.equal(model[0](x), model[0](x))


def test_modes_that_end_out_of_order_leave_none_behind():
    layer, x = bnn.BayesLinear(3, 4), torch.ones(2, 3)
    first, second = bnn.fixed_sample(layer), bnn.posterior_mean(layer)
    first.__enter__(), second.__enter__()
    first.__exit__(None, None, None), second.__exit__(None, None, None)
    assert not torch.equal(layer(x), layer(x))


def test_an_lstm_can_be_copied_after_passes_from_threads():
    layer, x = bnn.BayesLSTM(3, 4), torch.ones(5, 2, 3)
    in_threads(lambda: layer(x), times=200)
    assert copy.deepcopy(layer)(x)[0].shape == (5, 2, 4)
    assert all(weight.is_meta for weight in layer.twin.parameters())


@pytest.mark.parametrize(("size", "sigma"), [(300, 0.01), (1, 1e-4)])
def test_local_noise_is_right_under_half_precision(size, sigma):
    layer = bnn.BayesLinear(4, 1, bias=False, init_sigma=sigma, estimator="local")
    nn.init.zeros_(layer.weight_mu)
    with torch.autocast("cpu", torch.float16):
        outputs = layer(torch.full((4000, 4), float(size)))
    assert outputs.dtype == torch.float16
    assert outputs.float().std().item() == pytest.approx(2 * size * sigma, rel=0.05)


def test_predictions_in_bfloat16_are_near_float32s():
    model, x = bnn.BayesLinear(8, 3, init_sigma=0.03), torch.randn(20, 8)
    predict = partial(bnn.predict, likelihood=bnn.CategoricalLikelihood(), draws=200)
    exact = predict(model, x)
    with torch.autocast("cpu", torch.bfloat16):
        cast = predict(model, x)
    for found in (cast, predict(model.bfloat16(), x.bfloat16())):
        torch.testing.assert_close(found.epistemic, exact.epistemic, rtol=0.5, atol=0)
        torch.testing.assert_close(found.quantile(0.9), exact.quantile(0.9), rtol=0, atol=0.02)


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore:.*jit.trace")
@pytest.mark.parametrize(
    ("build", "x"),
    [(bnn.BayesEmbedding, torch.tensor([0, 2])), (bnn.BayesLSTM, torch.ones(5, 2, 3))],
)
def test_it_can_be_traced(build, x):
    layer = build(3, 4)
    drawing = torch.jit.trace(layer, x, check_trace=False)
    assert not torch.equal(drawing(x)[0], drawing(x)[0])
    with bnn.posterior_mean(layer):
        torch.testing.assert_close(torch.jit.trace(layer, x)(x * 0), layer(x * 0))


@pytest.mark.parametrize("build", [bnn.BayesLinear, bnn.BayesGRU, partial(bnn.BayesConv1d, 2)])
def test_reset_parameters_starts_afresh(build):
    generator = torch.Generator().manual_seed(0)
    layer = build(3, 4, init_sigma=0.2, generator=generator)
    new = copy.deepcopy(layer.state_dict())
    bnn.prune(layer, 0.5)
    for parameter in layer.parameters():
        nn.init.ones_(parameter)
    generator.manual_seed(0)
    layer.reset_parameters()
    torch.testing.assert_close(layer.state_dict(), new)


def test_the_elbo_of_a_bayesian_pondernet_is_its_loss_and_its_kl():
    model = bnn.bayesianize(bnn.PonderNet(bnn.RNNStep(3, 4, 2), max_steps=3))
    x, y = torch.randn(6, 3), torch.tensor([0, 1] * 3)
    with bnn.fixed_sample(model):
        loss = bnn.elbo_loss(model, x, y, bnn.CategoricalLikelihood(), dataset_size=60)
        own = model.loss(x, partial(cross_entropy, target=y, reduction="none")).total
    torch.testing.assert_close(loss.total, own + bnn.kl_divergence(model) / 60)
