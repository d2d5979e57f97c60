"""How a model's outputs explain its targets."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, softplus
from torch.special import entr

from banditlab.nn.bayes.priors import require_positive


class Likelihood(nn.Module):
    """Subclass it with `forward(outputs, targets)`: the negative log likelihood, summed.

    For `predict`, also give `expected` and `noise`, unless the outputs are means with no noise.
    """

    def _by_example(self, outputs: Tensor, targets: Tensor) -> Tensor:
        pairs = zip(outputs.split(1), targets.split(1), strict=True)
        return torch.stack([self(*pair) for pair in pairs])

    def _suited(self, model: nn.Module, outputs: Tensor) -> "Likelihood":
        """With whatever was left open settled for these outputs."""
        return self

    def _score(self, outputs: Tensor, noise: Tensor) -> Tensor:
        """Give independent noise of variance 1 the covariance of the Hessian in the outputs."""
        raise TypeError(f"the curvature of a {type(self).__name__} is not known")

    def expected(self, outputs: Tensor) -> Tensor:
        """The mean of the target: a value, or probabilities."""
        return outputs

    def noise(self, outputs: Tensor) -> Tensor | float:
        """The deviation of the target about `expected`."""
        return 0.0

    def uncertainties(self, draws: Tensor, noise: Tensor | float) -> tuple[Tensor, Tensor]:
        """The epistemic and aleatoric parts, given those two for each draw of the weights."""
        variances = torch.as_tensor(noise).to(draws).square().expand_as(draws)
        return draws.var(dim=0, correction=0), variances.mean(dim=0)


class _Elementwise(Likelihood, ABC):
    @abstractmethod
    def _terms(self, outputs: Tensor, targets: Tensor) -> Tensor: ...

    def forward(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return self._terms(outputs, targets).sum()

    def _by_example(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return self._terms(outputs, targets).reshape(len(outputs), -1).sum(dim=1)


class GaussianLikelihood(_Elementwise):
    """Each output is a target's mean, with noise `sigma`.

    With `learn`, pass this module's parameters to the optimiser too.
    """

    log_sigma: Tensor

    def __init__(self, sigma: float = 1.0, *, learn: bool = False) -> None:
        super().__init__()
        require_positive("sigma", sigma)
        self.log_sigma = nn.Parameter(torch.tensor(math.log(sigma)), requires_grad=learn)

    @property
    def sigma(self) -> Tensor:
        return self.log_sigma.exp()

    def _terms(self, outputs: Tensor, targets: Tensor) -> Tensor:
        errors = (outputs - _shaped_like(outputs, targets)) / self.sigma
        return errors.square() / 2 + self.log_sigma + math.log(2 * math.pi) / 2

    def _score(self, outputs: Tensor, noise: Tensor) -> Tensor:
        return noise / self.sigma

    def noise(self, outputs: Tensor) -> float:
        return self.sigma.item()


class HeteroscedasticLikelihood(_Elementwise):
    """Gaussian, with noise that depends on the input.

    The outputs' last dimension holds the targets' means, and then as many numbers whose softplus
    is their deviation. So for one target the model has two outputs.
    """

    def _terms(self, outputs: Tensor, targets: Tensor) -> Tensor:
        means, sigma = self.expected(outputs), self.noise(outputs)
        errors = (means - _shaped_like(means, targets)) / sigma
        return errors.square() / 2 + sigma.log() + math.log(2 * math.pi) / 2

    def _score(self, outputs: Tensor, noise: Tensor) -> Tensor:
        sigma, slope = self.noise(outputs), outputs.chunk(2, dim=-1)[1].sigmoid()
        return noise * torch.cat([1 / sigma, math.sqrt(2) * slope / sigma], dim=-1)

    def expected(self, outputs: Tensor) -> Tensor:
        if outputs.ndim < 2 or outputs.shape[-1] % 2:
            raise ValueError(
                "the model must give a mean and a deviation for each target, so its last "
                f"dimension must be even; the outputs have shape {tuple(outputs.shape)}"
            )
        return outputs.chunk(2, dim=-1)[0]

    def noise(self, outputs: Tensor) -> Tensor:
        return softplus(outputs.chunk(2, dim=-1)[1]) + 1e-6


class _Function(_Elementwise):
    def __init__(self, function: Callable[[Tensor, Tensor], Tensor]) -> None:
        super().__init__()
        self.function = function

    def _terms(self, outputs: Tensor, targets: Tensor) -> Tensor:
        terms = self.function(outputs, targets)
        if terms.shape[:1] != outputs.shape[:1] or terms.numel() > max(
            outputs.numel(), targets.numel()
        ):
            raise ValueError(
                "a likelihood function must give each example's negative log likelihood, with "
                f"reduction='none'. For outputs {tuple(outputs.shape)} and targets "
                f"{tuple(targets.shape)} it gave {tuple(terms.shape)}"
            )
        return terms


class _Classification(_Elementwise):
    @abstractmethod
    def entropy(self, probabilities: Tensor) -> Tensor: ...

    def uncertainties(self, draws: Tensor, noise: Tensor | float) -> tuple[Tensor, Tensor]:
        within = torch.stack([self.entropy(draw) for draw in draws]).mean(dim=0)
        return (self.entropy(draws.mean(dim=0)) - within).clamp(min=0), within


class BernoulliLikelihood(_Classification):
    """Each output is the logit of a target that is 0 or 1."""

    def _terms(self, outputs: Tensor, targets: Tensor) -> Tensor:
        targets = _shaped_like(outputs, targets)
        if not targets.is_meta and ((targets < 0) | (targets > 1)).any():
            raise ValueError("Bernoulli targets must lie from 0 to 1")
        return binary_cross_entropy_with_logits(outputs, targets, reduction="none")

    def _score(self, outputs: Tensor, noise: Tensor) -> Tensor:
        return noise * (outputs.sigmoid() * (-outputs).sigmoid()).sqrt()

    def expected(self, outputs: Tensor) -> Tensor:
        return outputs.sigmoid()

    def entropy(self, probabilities: Tensor) -> Tensor:
        return entr(probabilities) + entr(1 - probabilities)


class CategoricalLikelihood(_Classification):
    """The outputs are the classes' logits.

    Args:
        dim: The dimension of the classes: 1 as for torch's `cross_entropy`, or -1 as for a
            Transformer. By default the targets' shape tells, or else the model's last layer.
    """

    def __init__(self, dim: int | None = None) -> None:
        super().__init__()
        if dim == 0:
            raise ValueError("dimension 0 holds the examples; the classes' is usually 1 or -1")
        self.dim = dim

    def _suited(self, model: nn.Module, outputs: Tensor) -> "Likelihood":
        if self.dim or outputs.ndim < 3:
            return self
        layers = [
            x for x in model.modules() if hasattr(x, "out_features") or hasattr(x, "out_channels")
        ]
        classes = getattr(layers[-1], "out_features", None) if layers else 0
        dims = [dim for dim in (1, -1) if outputs.shape[dim] == classes]
        # The layer that was defined last need not be the one that runs last.
        if dims == [1] and outputs.shape[-1] in (getattr(x, "out_features", 0) for x in layers):
            dims.append(-1)
        if len(dims) == 1 or classes is None:  # None for a convolution
            return CategoricalLikelihood(dims[0] if dims else 1)
        if not dims and outputs.ndim > 3:
            return self
        raise ValueError(
            f"the outputs have shape {tuple(outputs.shape)}; say which dimension holds the "
            "classes, as in CategoricalLikelihood(dim=-1)"
        )

    def _terms(self, outputs: Tensor, targets: Tensor) -> Tensor:
        are_last = targets.shape == outputs.shape[:-1] != outputs.movedim(1, -1).shape[:-1]
        if (dim := self.dim or (-1 if are_last else 1)) != 1:
            targets = targets.movedim(dim, 1) if targets.ndim == outputs.ndim else targets
            outputs = outputs.movedim(dim, 1)
        return cross_entropy(outputs, targets, reduction="none")

    def _score(self, outputs: Tensor, noise: Tensor) -> Tensor:
        chances = self.expected(outputs)
        scaled = noise * chances.sqrt()
        return scaled - chances * scaled.sum(dim=self.dim or 1, keepdim=True)

    def expected(self, outputs: Tensor) -> Tensor:
        return outputs.softmax(dim=self.dim or 1)

    def entropy(self, probabilities: Tensor) -> Tensor:
        return entr(probabilities).sum(dim=self.dim or 1)


def as_likelihood(given: Any) -> Likelihood:
    if callable(given) and not isinstance(given, Likelihood | type):
        return _Function(given)
    require_likelihood(given)
    return given


def require_likelihood(given: object) -> None:
    if not isinstance(given, Likelihood):
        raise TypeError(
            "likelihood must be a Likelihood, such as GaussianLikelihood(sigma), "
            f"BernoulliLikelihood() or CategoricalLikelihood(), not {given!r}"
        )


def require_tensor(outputs: object) -> Tensor:
    if not isinstance(outputs, Tensor):
        raise TypeError(
            f"the model must return one tensor, not a {type(outputs).__name__}; wrap it in one "
            "that does, or write the loop with fixed_sample and kl_divergence"
        )
    return outputs


def _shaped_like(outputs: Tensor, targets: Tensor) -> Tensor:
    """Broadcasting rows × 1 against rows would silently compare every pair."""
    if outputs.squeeze().shape != targets.squeeze().shape:
        raise ValueError(
            f"targets have shape {tuple(targets.shape)}, but outputs {tuple(outputs.shape)}"
        )
    return targets.reshape(outputs.shape).to(torch.promote_types(outputs.dtype, targets.dtype))
