"""Whether a classifier is right as often as it says that it is."""

import torch
from torch import Tensor

from banditlab.options import whole_number


def calibration_error(probabilities: Tensor, targets: Tensor, bins: int = 15) -> float:
    """The expected calibration error (Guo, Pleiss, Sun and Weinberger 2017, arXiv:1706.04599).

    Examples are binned by the probability of their likeliest class. It is the gap between a bin's
    mean probability and its accuracy, averaged over the examples.

    Args:
        probabilities: With the classes last, as `predict(...).mean` is; or with the targets' shape,
            for the chance that each is 1.
        targets: Each example's class.
    """
    probabilities, bins = probabilities.detach().cpu().double(), whole_number("bins", bins, least=1)
    if probabilities.numel() == targets.numel():
        probabilities = torch.stack([1 - probabilities, probabilities], -1).reshape(
            *targets.shape, 2
        )
    if probabilities.shape[:-1] != targets.shape or not targets.numel():
        raise ValueError(
            f"targets have shape {tuple(targets.shape)}, and probabilities "
            f"{tuple(probabilities.shape)}; they need the same examples, and the classes last"
        )
    if not ((probabilities >= 0).all() and ((probabilities.sum(-1) - 1).abs() < 0.02).all()):
        raise ValueError("each example's probabilities must sum to 1; pass no logits")
    confidence, chosen = probabilities.flatten(0, -2).max(dim=1)
    gaps = confidence - (chosen == targets.cpu().flatten()).double()
    places = ((confidence * bins).ceil().long() - 1).clamp(0, bins - 1)
    return float(torch.bincount(places, gaps).abs().sum() / len(gaps))
