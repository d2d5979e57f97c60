"""What holds for every Bayesian layer."""

import copy

import pytest
import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence

from banditlab import nn as bnn

AFFINE = [
    ("Linear", (4, 3), {}, (2, 5, 4)),
    ("Conv1d", (4, 2, 3), {"groups": 2, "padding": 1, "padding_mode": "circular"}, (2, 4, 5)),
    ("Conv2d", (2, 3, (3, 2)), {"stride": (1, 2), "bias": False}, (2, 2, 4, 5)),
    ("Conv3d", (1, 2, (1, 2, 3)), {"padding": "valid"}, (2, 1, 2, 3, 4)),
    ("ConvTranspose1d", (2, 3, 3, 2), {"output_padding": 1}, (2, 2, 3)),
    ("ConvTranspose2d", (2, 4, (2, 3)), {"groups": 2, "dilation": 2}, (2, 2, 2, 2)),
    ("ConvTranspose3d", (2, 1, 2), {}, (2, 2, 1, 2, 2)),
]
OTHERS = [
    ("Embedding", (6, 3), {"padding_idx": 0}, None),
    ("LSTM", (3, 4, 2), {"bidirectional": True, "batch_first": True}, (2, 5, 3)),
    ("GRU", (3, 4), {"bias": False}, (5, 2, 3)),
    ("RNN", (3, 4), {"nonlinearity": "relu"}, (5, 2, 3)),
    ("RNNCell", (3, 4), {}, (2, 3)),
    ("GRUCell", (3, 4), {"bias": False}, (2, 3)),
    ("LSTMCell", (3, 4), {}, (2, 3)),
]


def each(cases):
    return pytest.mark.parametrize("case", cases, ids=[case[0] for case in cases])


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def build(case, **settings):
    name, arguments, options, shape = case
    layer = getattr(bnn, f"Bayes{name}")(*arguments, **options, dtype=torch.float64, **settings)
    return layer, torch.randn(shape).double() if shape else torch.tensor([[0, 5], [2, 2]])


def first(output):
    return output[0] if isinstance(output, tuple) else output


@each(AFFINE + OTHERS)
def test_the_mean_is_the_torch_twin(case):
    name, arguments, options, _ = case
    layer, x = build(case)
    twin = getattr(nn, name)(*arguments, **options).double()
    converted = bnn.bayesianize(twin)
    layer.load_state_dict(converted.state_dict())
    assert type(converted) is type(layer) and type(bnn.to_plain(layer)) is type(twin)
    with bnn.posterior_mean(layer):
        torch.testing.assert_close(layer(x), twin(x))
    torch.testing.assert_close(bnn.to_plain(layer)(x), twin(x))
    assert not torch.allclose(first(layer(x)), first(twin(x)))


@each(AFFINE + OTHERS)
def test_it_trains_copies_and_moves_after_a_forward(case):
    layer, x = build(case, prior=bnn.ScaleMixturePrior())
    state = [layer(x)] if "Cell" in case[0] else []
    first(layer(x, *state)).square().sum().backward()
    assert all(p.grad.abs().sum() > 0 and p.grad.dtype == torch.float64 for p in layer.parameters())
    moved = copy.deepcopy(layer).to("meta")
    assert first(moved(x.to("meta"))).shape == first(layer(x)).shape
    assert case[0] == "Embedding" or bnn.kl_divergence(moved).is_meta


@each(AFFINE)
def test_the_estimators_agree_in_mean_and_variance(case):
    layer, x = build(case, init_sigma=0.3)
    plain, squared = bnn.to_plain(layer), bnn.to_plain(layer)
    for parameter in squared.parameters():
        nn.init.constant_(parameter, 0.3**2)
    mean, variance = plain(x), squared(x * x)
    for estimator in ("weight", "local", "flipout"):
        model = bnn.bayesianize(plain, init_sigma=0.3, estimator=estimator)
        with torch.no_grad():
            scores = (torch.stack([model(x) for _ in range(600)]) - mean) / variance.sqrt()
            twice = model(x[[0, 0]])
        assert scores.mean(0).abs().max() < 0.18 and (scores.std(0) - 1).abs().max() < 0.14
        assert torch.allclose(twice[0], twice[1]) or estimator != "weight"


@pytest.mark.parametrize("estimator", ["local", "flipout"])
def test_examples_get_their_own_noise_in_the_elbo_but_not_in_a_fixed_sample(estimator):
    layer, x, seen = bnn.BayesLinear(8, 1, False, estimator=estimator), torch.ones(50, 8), []
    x[0] = 0
    layer.register_forward_hook(lambda *call: seen.append(call[-1][1:]))
    bnn.elbo_loss(layer, x, x[:, 0], bnn.GaussianLikelihood(), dataset_size=50).total.backward()
    with bnn.fixed_sample(layer):
        layer(x)
    assert seen[0].std() > 1e-3 > seen[1].std() and layer.weight_rho.grad.isfinite().all()


def test_a_sequence_has_one_draw_and_the_twins_call_arguments_work():
    lstm, x = bnn.BayesLSTM(3, 4, init_sigma=0.5), torch.randn(6, 2, 3)
    with bnn.fixed_sample(lstm):
        whole, (start, state) = lstm(x)[0], lstm(x[:2])
        torch.testing.assert_close(torch.cat([start, lstm(x[2:], state)[0]]), whole)
    assert len(lstm(pack_padded_sequence(x, [6, 3]))[0].data) == 9 and lstm.hidden_size == 4
    transposed = bnn.BayesConvTranspose1d(1, 1, 3, stride=2, estimator="local")
    assert transposed(torch.ones(1, 1, 3), output_size=[8]).shape == (1, 1, 8)


def test_padding_stays_fixed_and_sparse_is_refused():
    padded = bnn.BayesEmbedding(3, 2, padding_idx=0)
    assert not padded(torch.tensor([0])).any() and bnn.kl_divergence(padded).isfinite()
    with pytest.raises(ValueError, match="sparse"):
        bnn.BayesEmbedding(3, 2, sparse=True)
    with pytest.raises(ValueError, match="estimator"):
        bnn.BayesGRU(3, 2, estimator="local")


def test_chosen_layers_convert_and_tied_weights_count_once():
    model = nn.Sequential(nn.Embedding(5, 3), nn.Sequential(nn.Linear(3, 5, bias=False)))
    for choice in ("1", nn.Linear, [model[1][0]]):
        converted = bnn.bayesianize(model, choice)
        assert type(converted[0]) is nn.Embedding and type(converted[1][0]) is bnn.BayesLinear
    model[1][0].weight = model[0].weight
    tied = bnn.bayesianize(model)
    assert bnn.kl_divergence(tied) == bnn.kl_divergence(tied[0])
    with bnn.fixed_sample(tied):
        assert torch.equal(tied[0].weight, tied[1][0].weight)
    plain = bnn.to_plain(tied)
    assert plain[0].weight is plain[1][0].weight


@torch.no_grad()
def test_a_transformer_that_reads_its_layers_weights_still_runs():
    block, x = nn.TransformerEncoderLayer(4, 2, 8, batch_first=True).eval(), torch.randn(2, 3, 4)
    converted = bnn.bayesianize(block, ["linear1", "linear2"])
    with bnn.posterior_mean(converted):
        torch.testing.assert_close(converted(x), block(x))
    assert not torch.allclose(converted(x), block(x))


def test_a_mode_binds_the_elbo_and_is_not_copied():
    layer, x, noise = (
        bnn.BayesLinear(2, 2, init_sigma=1),
        torch.ones(3, 2),
        bnn.GaussianLikelihood(),
    )
    for mode in (bnn.fixed_sample, bnn.posterior_mean):
        with mode(layer):
            twin, loss = copy.deepcopy(layer), bnn.elbo_loss(layer, x, x, noise, dataset_size=3)
            torch.testing.assert_close(loss.nll, noise(layer(x), x) / 3)
        assert not torch.equal(twin(x), twin(x))


def test_settings_can_be_set_and_what_would_be_lost_is_refused():
    conv, tied = bnn.BayesConv1d(1, 1, 1), nn.Sequential(nn.Embedding(2, 2), nn.Linear(2, 2))
    conv.stride, tied[1].weight = (2,), tied[0].weight
    assert conv(torch.ones(1, 4)).shape == (1, 2)
    with pytest.raises(AttributeError, match="weight_mu"):
        conv.weight = conv.weight_mu
    with pytest.raises(ValueError, match="shares a weight"):
        bnn.bayesianize(tied, nn.Linear)
    with pytest.raises(TypeError, match="one tensor"):
        bnn.predict(bnn.BayesGRU(1, 1), torch.ones(1, 1))
    assert bnn.kl_divergence(bnn.BayesLinear(400, 400).half()).isfinite()
