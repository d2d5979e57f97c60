import copy
import warnings
from contextlib import nullcontext

import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from banditlab import nn as bnn

pytestmark = pytest.mark.filterwarnings("ignore:.*nested.tensor")
PADDING = torch.arange(5) >= torch.tensor([[5], [3]])
CAUSAL = torch.ones(5, 5, dtype=torch.bool).triu(1)
MASKS = {
    "none": {},
    "padding": {"src_key_padding_mask": PADDING, "memory_key_padding_mask": PADDING},
    "causal": {"src_mask": CAUSAL, "tgt_mask": CAUSAL, "tgt_is_causal": True},
    "both": {"src_mask": CAUSAL, "src_key_padding_mask": PADDING, "tgt_key_padding_mask": PADDING},
}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("masks", MASKS)
@pytest.mark.parametrize("mode", ["training", "evaluation", "no_grad"])
@pytest.mark.parametrize(
    "options", [{}, {"norm_first": True, "bias": False}], ids=["usual", "other"]
)
def test_a_converted_transformer_is_the_original_at_its_mean(masks, mode, options):
    original = nn.Transformer(8, 2, 2, 1, 16, 0.0, batch_first=True, **options).train(
        mode == "training"
    )
    converted, x = bnn.bayesianize(original), torch.randn(2, 2, 5, 8)
    with torch.no_grad() if mode == "no_grad" else nullcontext():
        expected = original(*x, **MASKS[masks])
        with bnn.posterior_mean(converted):
            torch.testing.assert_close(converted(*x, **MASKS[masks]), expected)
        torch.testing.assert_close(bnn.to_plain(converted)(*x, **MASKS[masks]), expected)
        attention_alone = bnn.bayesianize(original, "encoder.layers.0.self_attn", init_sigma=0.1)
        assert not torch.allclose(*(attention_alone(*x, **MASKS[masks]) for _ in range(2)))
        with bnn.fixed_sample(converted):
            assert torch.equal(*(converted(*x, **MASKS[masks]) for _ in range(2)))


def test_its_kl_counts_every_weight():
    original = nn.Transformer(8, 2, 1, 1, 16, batch_first=True)
    with warnings.catch_warnings(action="error"):
        converted = bnn.bayesianize(original, init_sigma=0.5)
    weights = nn.utils.parameters_to_vector(original.parameters())
    expected = (torch.tensor(2.0).log() + (0.25 + weights**2 - 1) / 2).sum()
    torch.testing.assert_close(bnn.kl_divergence(converted), expected)
    assert "encoder.layers.0.self_attn.in_proj_weight" in bnn.signal_to_noise(converted)


def test_attention_with_every_option_is_its_twin():
    options = {"add_bias_kv": True, "add_zero_attn": True, "kdim": 3, "vdim": 5}
    layer, twin = (
        bnn.BayesMultiheadAttention(4, 2, **options),
        nn.MultiheadAttention(4, 2, **options),
    )
    layer.reset_parameters()
    layer.load_state_dict(twin.state_dict())  # as an earlier release saved it, with point weights
    inputs = torch.randn(2, 1, 4), torch.randn(6, 1, 3), torch.randn(6, 1, 5)
    with bnn.posterior_mean(layer := copy.deepcopy(layer)):
        torch.testing.assert_close(layer(*inputs), twin(*inputs))
    layer(*inputs)[0].square().sum().backward()
    assert all(x.grad.abs().sum() > 0 for x in layer.parameters())


def test_other_normalisation_is_converted_only_when_it_is_chosen():
    model = nn.Sequential(nn.Linear(2, 2), nn.LayerNorm(2))
    with pytest.warns(UserWarning, match="LayerNorm"):
        assert type(bnn.bayesianize(model)[1]) is nn.LayerNorm
    assert bnn.bayesianize(model, nn.LayerNorm)[1].weight_mu.tolist() == [1, 1]


def tagger():
    block = nn.TransformerEncoderLayer(16, 2, 32, 0.0, batch_first=True)
    return bnn.bayesianize(nn.Sequential(nn.Embedding(4, 16), block, nn.Linear(16, 4)))


def test_it_learns_a_task_that_needs_attention():
    tokens = torch.randint(4, (600, 3))
    largest, model = tokens.amax(dim=1, keepdim=True).expand(-1, 3), tagger()
    likelihood, adam = bnn.CategoricalLikelihood(), torch.optim.Adam(model.parameters(), 0.01)
    for rows in torch.randint(500, (80, 64)):
        adam.zero_grad()
        bnn.elbo_loss(
            model, tokens[rows], largest[rows], likelihood, dataset_size=50_000
        ).total.backward()
        adam.step()
    found = bnn.predict(model, tokens[500:], likelihood, draws=5)
    torch.testing.assert_close(found.mean.sum(dim=-1), torch.ones(100, 3))
    assert (found.mean.argmax(dim=-1) == largest[500:]).float().mean() > 0.95
    assert (
        found.epistemic.shape == (100, 3) and bnn.calibration_error(found.mean, largest[500:]) < 0.1
    )


def test_as_many_tokens_as_classes_is_refused_unless_the_dimension_is_given():
    model, tokens = tagger(), torch.randint(4, (2, 4))
    with pytest.raises(ValueError, match="dim=-1"):
        bnn.predict(model, tokens, bnn.CategoricalLikelihood(), draws=1)
    (other := tagger())[2].unused = nn.Linear(1, 5)  # defined last, and as wide as the sequence
    with pytest.raises(ValueError, match="dim=-1"):
        bnn.predict(other, torch.randint(4, (2, 5)), bnn.CategoricalLikelihood(), draws=1)
    found = bnn.predict(model, tokens, bnn.CategoricalLikelihood(dim=-1), draws=1)
    torch.testing.assert_close(found.mean.sum(dim=-1), torch.ones(2, 4))
    found = bnn.predict(bnn.BayesConv1d(4, 4, 1), found.mean, bnn.CategoricalLikelihood(), draws=1)
    torch.testing.assert_close(found.mean.sum(dim=1), torch.ones(2, 4))


def test_a_data_loader_gives_what_the_whole_tensor_does():
    model, x = bnn.BayesLinear(3, 2, init_sigma=0.3), torch.randn(10, 3)
    whole, by_batch = (
        bnn.predict(model, inputs, draws=4, generator=torch.Generator().manual_seed(1))
        for inputs in (x, DataLoader(TensorDataset(x, x[:, 0]), batch_size=4))
    )
    torch.testing.assert_close(by_batch.draws, whole.draws)
    same = bnn.predict(model, DataLoader(x[[0, 0]], shuffle=True), draws=4).draws
    assert torch.equal(same[:, 0], same[:, 1]) and not torch.equal(same[0], same[1])


def test_calibration_error_by_hand():
    chances, targets = torch.tensor([0.9, 0.1, 0.62, 0.62]), torch.tensor([1, 1, 1, 1])
    assert bnn.calibration_error(chances, targets) == pytest.approx((0.4 + 0.38) / 2)
    both = torch.stack([1 - chances, chances], dim=1)
    assert bnn.calibration_error(both, targets, bins=1) == pytest.approx(0.01, abs=1e-6)
    with pytest.raises(ValueError, match="no logits"):
        bnn.calibration_error(3 * both, targets)
