"""The Bayesian twin of `torch.nn.Linear`."""

import torch
from torch import Tensor
from torch.nn.functional import linear

from banditlab.nn.bayes.module import DEFAULT_INIT_SIGMA, DEFAULT_PRIOR, BayesModule
from banditlab.nn.bayes.priors import Prior


class BayesLinear(BayesModule):
    """A linear layer that draws its weights afresh on each forward pass, whatever `eval()` says.

    The means start as `torch.nn.Linear`'s weights do, and every standard deviation at
    `init_sigma`. `generator`, if given, supplies both the starting means and the draws.
    """

    weight_mu: Tensor
    weight_rho: Tensor
    bias_mu: Tensor | None
    bias_rho: Tensor | None

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        *,
        prior: Prior = DEFAULT_PRIOR,
        init_sigma: float = DEFAULT_INIT_SIGMA,
        generator: torch.Generator | None = None,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(prior, init_sigma, generator)
        if min(in_features, out_features) < 1:
            raise ValueError(f"a layer needs positive sizes, not {in_features} and {out_features}")
        self.in_features, self.out_features = in_features, out_features
        bound = in_features**-0.5

        def uniform(*shape: int) -> Tensor:
            empty = torch.empty(
                shape, dtype=dtype, device=generator.device if generator else device
            )
            return empty.uniform_(-bound, bound, generator=generator).to(device)

        self.add_gaussian("weight", uniform(out_features, in_features))
        if bias:
            self.add_gaussian("bias", uniform(out_features))
        else:
            self.register_parameter("bias_mu", None)
            self.register_parameter("bias_rho", None)

    def forward(self, input: Tensor) -> Tensor:
        weight = self.draw("weight")
        return linear(input, weight, None if self.bias_mu is None else self.draw("bias"))

    def extra_repr(self) -> str:
        return (
            f"in_features={self.in_features}, out_features={self.out_features}, "
            f"bias={self.bias_mu is not None}, prior={self.prior}"
        )
