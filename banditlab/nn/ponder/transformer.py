"""A shared-weight Transformer block as a step module."""

import torch
from torch import Tensor, nn


class TransformerStep(nn.Module):
    """One pre-norm encoder block, applied again at each step.

    The inputs are embedded tokens, batch × tokens × `width`, with any positions added; or the
    pair `(tokens, padding)`, where `padding` is true for the tokens to ignore. The prediction and
    the halting logit are read from the first token, so a whole sequence halts together.
    """

    def __init__(
        self,
        width: int,
        heads: int,
        out_features: int,
        *,
        feedforward: int | None = None,
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        if min(width, heads, out_features) < 1 or width % heads:
            raise ValueError(
                "sizes must be positive, and width a multiple of heads, "
                f"not {width, heads, out_features}"
            )
        self.block = nn.TransformerEncoderLayer(
            width, heads, feedforward or 2 * width, dropout, batch_first=True, norm_first=True
        )
        # Keys start equal to queries, so that like tokens attend to each other from the outset.
        with torch.no_grad():
            queries, keys, _ = self.block.self_attn.in_proj_weight.chunk(3)
            keys.copy_(queries)
        self.norm = nn.LayerNorm(width)
        self.head = nn.Linear(width, out_features + 1)  # the last is the halting logit

    def forward(
        self, inputs: Tensor | tuple[Tensor, Tensor], state: Tensor | None
    ) -> tuple[Tensor, Tensor, Tensor]:
        tokens, padding = (inputs, None) if isinstance(inputs, Tensor) else inputs
        if tokens.ndim != 3:
            raise ValueError(f"tokens must be batch × tokens × width, not {tuple(tokens.shape)}")
        if state is None and padding is not None and padding[:, 0].any():
            raise ValueError("the answer is read from the first token, so it cannot be padding")
        state = self.block(tokens if state is None else state, src_key_padding_mask=padding)
        outputs = self.head(self.norm(state[:, 0]))
        return outputs[:, :-1], state, outputs[:, -1]
