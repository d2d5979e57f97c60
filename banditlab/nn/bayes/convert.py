"""From an ordinary network to a Bayesian one, and back."""

import copy
import warnings
from collections.abc import Iterable

import torch
from torch import nn
from torch.distributions import Distribution

from banditlab.errors import unknown
from banditlab.nn.bayes.layers import BAYESIAN_TWINS
from banditlab.nn.bayes.module import (
    DEFAULT_INIT_SIGMA,
    DEFAULT_PRIOR,
    BayesModule,
    Estimator,
    bayes_layers,
    gaussians,
)
from banditlab.nn.bayes.priors import Prior

Choice = str | type[nn.Module] | nn.Module
_TRANSFORMERS = (
    *(nn.TransformerEncoder, nn.TransformerEncoderLayer),
    *(nn.TransformerDecoder, nn.TransformerDecoderLayer),
)


def bayesianize(
    model: nn.Module,
    layers: Choice | Iterable[Choice] | None = None,
    *,
    prior: Prior | Distribution = DEFAULT_PRIOR,
    init_sigma: float = DEFAULT_INIT_SIGMA,
    estimator: Estimator = "weight",
    generator: torch.Generator | None = None,
) -> nn.Module:
    """A copy of `model` whose layers are Bayesian, centred on their weights. Ties are kept.

    Args:
        layers: Which to convert, by name, type or module; a container stands for all in it.
            By default all that can be, and a warning names those that cannot.
        estimator: For the layers that offer it; the others sample their weights.
    """
    if estimator not in BAYESIAN_TWINS[nn.Linear].estimators:
        raise ValueError(f"estimator must be 'weight', 'local' or 'flipout', not {estimator!r}")
    chosen = usual_layers(model) if layers is None else _chosen(model, layers)
    converted = with_twins(model, chosen, prior, init_sigma, estimator, generator)
    if layers is None:
        warn_of_point_weights(converted)
    return converted


def with_twins(
    model: nn.Module,
    layers: Iterable[nn.Module],
    prior: Prior | Distribution,
    init_sigma: float = DEFAULT_INIT_SIGMA,
    estimator: Estimator = "weight",
    generator: torch.Generator | None = None,
) -> nn.Module:
    twins: dict[int, BayesModule] = {}
    first_owners: dict[int, tuple[BayesModule, str]] = {}
    for whole in filter(_is_convertible, layers):
        kind = BAYESIAN_TWINS[type(whole)]
        offered = estimator if estimator in kind.estimators else "weight"
        made = kind.from_twin(whole, prior, init_sigma, offered, generator)
        for layer, twin in zip(whole.modules(), bayes_layers(made), strict=True):
            twins[id(layer)] = twin
            for name, parameter in layer.named_parameters(recurse=False):
                owner, own_name = first_owners.setdefault(id(parameter), (twin, name))
                for part in ("mu", "rho"):
                    setattr(twin, f"{name}_{part}", getattr(owner, f"{own_name}_{part}"))
    for name, layer in model.named_modules():
        if id(layer) not in twins and first_owners.keys() & map(id, layer.parameters(False)):
            raise ValueError(
                f"{name or 'the model'} shares a weight with a layer that is being converted; "
                "choose both or neither in layers="
            )
    # deepcopy takes what its memo holds as the copy, so a layer used twice stays shared.
    converted = copy.deepcopy(model, twins)
    for encoder in converted.modules():
        if isinstance(encoder, nn.TransformerEncoder):  # only torch's fast path takes those
            encoder.use_nested_tensor = False
    return converted


def warn_of_point_weights(model: nn.Module) -> None:
    left_alone = [
        f"{name or 'the model'} ({type(layer).__name__})"
        for name, layer in model.named_modules()
        if not isinstance(layer, BayesModule)
        and any(weight.requires_grad for weight in layer.parameters(recurse=False))
    ]
    if left_alone:
        warnings.warn(f"left with point weights: {', '.join(left_alone)}", stacklevel=3)


@torch.no_grad()
def to_plain(model: nn.Module) -> nn.Module:
    """A copy of `model` made of torch's own layers, at the posterior mean. Pruned weights are 0."""
    twins = {
        id(layer): copy.deepcopy(layer.twin).train(layer.training) for layer in bayes_layers(model)
    }
    for owners in gaussians(model).values():
        first, name = owners[0]
        weight = nn.Parameter(first.mu(name).clone(), first.parameter(name, "mu").requires_grad)
        for layer, name in owners:
            setattr(twins[id(layer)], name, weight)
    for layer in bayes_layers(model):
        for name, child in layer.named_children():
            setattr(twins[id(layer)], name, twins[id(child)])
    return copy.deepcopy(model, twins)


def _is_convertible(layer: nn.Module) -> bool:
    """A subclass or a hook, as spectral norm has, may compute something else."""
    hooked = layer._forward_hooks or layer._forward_pre_hooks
    return type(layer) in BAYESIAN_TWINS and not hooked and bool(list(layer.parameters()))


def usual_layers(model: nn.Module, part: nn.Module | None = None) -> list[nn.Module]:
    """The layers in `part`. Normalisation counts only inside one of torch's Transformer modules."""
    part = model if part is None else part
    whole = {
        x for block in model.modules() if isinstance(block, _TRANSFORMERS) for x in block.modules()
    }
    return [x for x in part.modules() if x is part or x in whole or type(x) is not nn.LayerNorm]


def _chosen(model: nn.Module, layers: Choice | Iterable[Choice]) -> list[nn.Module]:
    named, chosen = dict(model.named_modules(remove_duplicate=False)), []
    for choice in [layers] if isinstance(layers, str | type | nn.Module) else layers:
        if isinstance(choice, str) and choice not in named:
            raise ValueError(unknown("layer", choice, filter(None, named)))
        matches = [m for name, m in named.items() if choice in (name, m, type(m))]
        inside = [
            layer
            for match in matches
            for layer in usual_layers(model, match)
            if _is_convertible(layer)
        ]
        if not inside:
            raise ValueError(f"{choice!r} holds no layer of this model that can be made Bayesian")
        chosen += inside
    return list(dict.fromkeys(chosen))
