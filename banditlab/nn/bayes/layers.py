"""The Bayesian twins of torch's layers."""

from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import conv1d, conv2d, conv3d, linear

from banditlab.nn.bayes.module import BayesModule


class _Affine(BayesModule):
    """A layer whose output is linear in its weights, so that each example can have its own noise.

    Local reparameterisation: Kingma, Salimans and Welling 2015, arXiv:1506.02557.
    Flipout: Wen, Vicol, Ba, Tran and Grosse 2018, arXiv:1803.04386.
    """

    estimators = ("weight", "local", "flipout")

    def forward(self, input: Tensor, *rest: Any, **options: Any) -> Tensor:
        def through(values: Tensor, part: Any) -> Tensor:
            weights = {name: part(name) for name in self.gaussian_names}
            return self.run_twin(weights, values, *rest, **options)

        if self.estimator == "weight" or self.mode.use_mean or self.mode.noises or self.mode.draws:
            return through(input, self.draw)
        mean = through(input, self.mu)
        if self.estimator == "local":
            # Squares of inputs overflow half precision, and squares of σ vanish in it.
            is_half = mean.element_size() < 4
            wide = torch.float32 if is_half else mean.dtype
            with torch.autocast(mean.device.type, enabled=False) if is_half else nullcontext():
                squares = input.to(wide).square()
                variance = through(squares, lambda name: self.sigma(name).to(wide).square())
            # The floor keeps the root's gradient finite where an input is all zeros.
            deviation = variance.clamp(min=torch.finfo(variance.dtype).tiny).sqrt().to(mean)
            return torch.addcmul(mean, deviation, self.random(torch.randn, mean))
        flipped = input * self._signs(input)
        change = through(flipped, lambda name: self.sigma(name) * self.noise(name))
        return torch.addcmul(mean, change, self._signs(change))

    def _signs(self, values: Tensor) -> Tensor:
        """One for each example and channel, the same at every position."""
        corner = values
        for position in range(2 - self.weight_mu.ndim, 0):
            corner = corner.narrow(position, 0, 1)
        return (self.random(torch.rand, corner) < 0.5).to(values) * 2 - 1


class BayesLinear(_Affine):
    """The twin of `torch.nn.Linear`, with `weight_mu`, `weight_rho`, `bias_mu` and `bias_rho`."""

    twin_type = nn.Linear

    def __init__(
        self, in_features: int, out_features: int, bias: bool = True, **options: Any
    ) -> None:
        if min(in_features, out_features) < 1:
            raise ValueError(f"a layer needs positive sizes, not {in_features} and {out_features}")
        super().__init__(in_features, out_features, bias, **options)

    def run_twin(self, weights: dict[str, Any], *inputs: Any, **options: Any) -> Tensor:
        quick: Any = linear  # swapping the twin's weights would cost more than a small layer does
        return quick(*inputs, **weights, **options)


class _Convolution(_Affine):
    def run_twin(self, weights: dict[str, Any], *inputs: Any, **options: Any) -> Tensor:
        twin = self.twin
        if twin.padding_mode != "zeros":
            return super().run_twin(weights, *inputs, **options)
        convolve: Any = (conv1d, conv2d, conv3d)[len(twin.kernel_size) - 1]
        shape = {name: getattr(twin, name) for name in ("stride", "padding", "dilation", "groups")}
        return convolve(*inputs, **weights, **shape, **options)


class BayesConv1d(_Convolution):
    """The twin of `torch.nn.Conv1d`."""

    twin_type = nn.Conv1d


class BayesConv2d(_Convolution):
    """The twin of `torch.nn.Conv2d`."""

    twin_type = nn.Conv2d


class BayesConv3d(_Convolution):
    """The twin of `torch.nn.Conv3d`."""

    twin_type = nn.Conv3d


class BayesConvTranspose1d(_Affine):
    """The twin of `torch.nn.ConvTranspose1d`."""

    twin_type = nn.ConvTranspose1d


class BayesConvTranspose2d(_Affine):
    """The twin of `torch.nn.ConvTranspose2d`."""

    twin_type = nn.ConvTranspose2d


class BayesConvTranspose3d(_Affine):
    """The twin of `torch.nn.ConvTranspose3d`."""

    twin_type = nn.ConvTranspose3d


class BayesEmbedding(BayesModule):
    """The twin of `torch.nn.Embedding`. The row at `padding_idx` has no noise and no KL."""

    twin_type = nn.Embedding

    def _adopt(self, twin: nn.Module, *settings: Any) -> None:
        if twin.sparse:
            raise ValueError(
                "sparse=True cannot be used, since the KL has a gradient for every row"
            )
        super()._adopt(twin, *settings)

    def is_random(self, name: str) -> Tensor | None:
        kept = super().is_random(name)
        if self.padding_idx is None:
            return kept
        kept = torch.ones_like(self.weight_mu, dtype=torch.bool) if kept is None else kept.clone()
        kept[self.padding_idx] = False
        return kept


class _Recurrent(BayesModule):
    def flatten_parameters(self) -> None:
        """Does nothing, since each draw is new memory. Code written for the twin calls it."""


class BayesLSTM(_Recurrent):
    """The twin of `torch.nn.LSTM`. One draw serves every step of a call's sequences."""

    twin_type = nn.LSTM


class BayesGRU(_Recurrent):
    """The twin of `torch.nn.GRU`. One draw serves every step of a call's sequences."""

    twin_type = nn.GRU


class BayesRNN(_Recurrent):
    """The twin of `torch.nn.RNN`. One draw serves every step of a call's sequences."""

    twin_type = nn.RNN


class BayesRNNCell(BayesModule):
    """The twin of `torch.nn.RNNCell`. Inside `fixed_sample`, one draw serves every step."""

    twin_type = nn.RNNCell


class BayesGRUCell(BayesModule):
    """The twin of `torch.nn.GRUCell`. Inside `fixed_sample`, one draw serves every step."""

    twin_type = nn.GRUCell


class BayesLSTMCell(BayesModule):
    """The twin of `torch.nn.LSTMCell`. Inside `fixed_sample`, one draw serves every step."""

    twin_type = nn.LSTMCell


class BayesLayerNorm(BayesModule):
    """The twin of `torch.nn.LayerNorm`, so that a Transformer has no point weights left."""

    twin_type = nn.LayerNorm


class BayesMultiheadAttention(BayesModule):
    """The twin of `torch.nn.MultiheadAttention`. Its `out_proj` is a `BayesLinear`."""

    twin_type = nn.MultiheadAttention

    def _adopt(self, twin: Any, *settings: Any) -> None:
        out_proj = BayesLinear.from_twin(twin.out_proj, *settings)
        super()._adopt(twin, *settings)
        self.out_proj = out_proj

    def reset_parameters(self) -> None:
        super().reset_parameters()
        self.out_proj.reset_parameters()

    _qkv_same_embed_dim = False  # keeps torch's Transformer layer off its fast path


BAYESIAN_TWINS: dict[type[nn.Module], type[BayesModule]] = {
    layer.twin_type: layer
    for layer in (
        *(BayesLinear, BayesEmbedding, BayesMultiheadAttention, BayesLayerNorm),
        *(BayesRNN, BayesLSTM, BayesGRU, BayesRNNCell, BayesLSTMCell, BayesGRUCell),
        *(BayesConv1d, BayesConv2d, BayesConv3d),
        *(BayesConvTranspose1d, BayesConvTranspose2d, BayesConvTranspose3d),
    )
}
