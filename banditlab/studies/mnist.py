"""Bayes by Backprop on MNIST, beside SGD and dropout, and pruned (section 5.1)."""

import copy
import math
from functools import lru_cache, partial
from typing import Any, Literal, Self, get_args

import numpy as np
import pandas as pd
import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from banditlab import nn as bnn
from banditlab.data.datasets.mnist import load_mnist
from banditlab.display.drawing import draw_lines, palette
from banditlab.display.figures import finish_panel
from banditlab.harness.specs.identity import digest
from banditlab.nn.bayes.module import bayes_layers
from banditlab.studies.lab import Lab, StudySettings, Trial, gather
from banditlab.studies.training import Optimisers, Trainer

Method = Literal["sgd", "dropout", "gaussian", "mixture", "gaussian-geometric", "mixture-geometric"]
_PRUNED = (0.0, 0.5, 0.75, 0.95, 0.98)
_WEIGHT_BINS, _DECIBEL_BINS = np.linspace(-0.3, 0.3, 121), np.linspace(-40, 20, 121)
_sgd = partial(torch.optim.SGD, momentum=0.9, fused=True)
_adam = partial(torch.optim.Adam, fused=True)
_KEY = ["method", "units", "seed"]


class Settings(StudySettings):
    methods: tuple[Method, ...] = Field(get_args(Method)[:4], min_length=1)
    """The Bayesian ones are named for their prior; geometric is the 2^(M−i) KL weighting."""
    units: tuple[PositiveInt, ...] = Field((400,), min_length=1)
    """The widths to try, of two hidden layers."""
    epochs: PositiveInt = 32
    """Passes over the training images. The best on validation is kept."""
    images: int = Field(50_000, ge=1, le=50_000)
    """Training images. The last 10,000 of the file are for validation."""
    test_images: int = Field(10_000, ge=1, le=10_000)
    """Images used for validation, and for the test."""
    batch_size: PositiveInt = 256
    """Images in an update."""
    mu_learning_rate: PositiveFloat = 0.3
    """The step size of the means, which use SGD with momentum 0.9."""
    learning_rate: PositiveFloat | None = None
    """If given, the means use Adam instead, with this step size."""
    rho_learning_rate: PositiveFloat = 5e-3
    """Adam's step size for the deviations."""
    sgd_learning_rate: PositiveFloat = 0.2
    """The step size of the baselines, which use SGD with momentum 0.9."""
    weight_decay: NonNegativeFloat = 1e-4
    """The baselines' weight decay."""
    dropout: float = Field(0.3, gt=0, lt=1)
    """The share of hidden units that dropout leaves out."""
    kl_weight: NonNegativeFloat = 0.04
    """Multiplies the KL. 1 is the paper's ELBO, which needs its hundreds of epochs."""
    sigma1: PositiveFloat = math.exp(-3)
    """Deviation of the Gaussian prior, and of the mixture's wide part."""
    sigma2: PositiveFloat = math.exp(-6)
    """Deviation of the mixture's narrow part."""
    pi: float = Field(0.5, gt=0, lt=1)
    """Share of the mixture's wide part."""
    init_sigma: PositiveFloat = 0.01
    """Every weight's starting deviation."""
    draws: PositiveInt = 30
    """Weight draws that a test prediction averages. Validation uses 3."""

    @model_validator(mode="after")
    def _one_optimiser_for_the_means(self) -> Self:
        if self.learning_rate and "mu_learning_rate" in self.model_fields_set:
            raise ValueError(
                "mu_learning_rate is for SGD, but learning_rate, which both presets set, means Adam"
            )
        return self


PRESETS: dict[str, dict[str, Any]] = {
    "quick": {"units": [16], "epochs": 2, "images": 1280, "test_images": 300, "draws": 2}
    | {"learning_rate": 0.01, "sgd_learning_rate": 0.05, "batch_size": 32},
    "paper": {"units": [400, 800, 1200], "epochs": 600, "kl_weight": 1, "dropout": 0.5}
    | {"learning_rate": 1e-4, "rho_learning_rate": 1e-4, "sgd_learning_rate": 0.01}
    | {"batch_size": 128, "sigma1": math.exp(-2), "weight_decay": 0, "methods": get_args(Method)},
}


def data_fingerprint(settings: Settings) -> str:
    return digest(b"".join(load_mnist(part)[1].tobytes() for part in ("train", "t10k")))


def run(settings: Settings, lab: Lab) -> dict[str, pd.DataFrame]:
    updates = settings.epochs * math.ceil(settings.images / settings.batch_size)
    results = lab.run(
        {
            (method, units, seed): Trial(partial(train, settings, method, units), updates, seed)
            for units in settings.units
            for method in settings.methods
            for seed in settings.all_seeds
        }
    )
    for units in settings.units:
        _draw(lab, {key: found for key, found in results.items() if key[1] == units}, units)
    errors = gather(results, "errors", _KEY).groupby(_KEY[:2], sort=False)
    summary = errors[["validation error %", "test error %"]].mean()
    summary["worst seed"] = errors["test error %"].max()
    tables = {"errors": summary.reset_index()}
    if len(pruning := gather(results, "pruning", _KEY)):
        by_share = pruning.pivot_table("test error %", _KEY[:2], "removed", sort=False)
        tables["pruning"] = by_share.rename(columns="{:.0%} removed".format).reset_index()
    return tables


def train(settings: Settings, method: str, units: int, trainer: Trainer) -> dict[str, Any]:
    (images, digits), test = (_tensors(part, settings.device) for part in ("train", "t10k"))
    validation = images[-settings.test_images :], digits[-settings.test_images :]
    test = test[0][: settings.test_images], test[1][: settings.test_images]
    model, optimisers = _build(settings, method, units)
    is_bayesian, likelihood = bool(bayes_layers(model)), bnn.CategoricalLikelihood()
    batches = trainer.updates // settings.epochs

    @lru_cache(maxsize=1)
    def shuffled(epoch: int) -> tuple[Tensor, ...]:
        order = np.random.default_rng([trainer.seed, epoch, 1]).permutation(settings.images)
        return torch.from_numpy(order).split(settings.batch_size)

    def loss_at(update: int, rng: np.random.Generator) -> Tensor:
        epoch, index = divmod(update, batches)
        rows = shuffled(epoch)[index]
        batch = images[rows] / 126, digits[rows]
        if not is_bayesian:
            return cross_entropy(model(batch[0]), batch[1])
        scheme: Any = "geometric" if method.endswith("geometric") else "uniform"
        weight = settings.kl_weight * bnn.minibatch_kl_weight(index, batches, scheme)
        return bnn.elbo_loss(
            model, *batch, likelihood, dataset_size=settings.images, kl_weight=weight
        ).total

    @torch.no_grad()
    def error(of: nn.Module, data: tuple[Tensor, Tensor], draws: int = settings.draws) -> float:
        inputs = data[0] / 126
        scores = (
            bnn.predict(of, inputs, likelihood, draws=draws).mean if is_bayesian else of(inputs)
        )
        return 100 * (scores.argmax(1) != data[1]).double().mean().item()

    history = trainer.fit(
        model,
        optimisers,
        loss_at,
        lambda: {"error": error(model, validation, 3)},
        validations=settings.epochs,
        least_warm_up=125,  # at full step size any sooner, SGD can kill a narrow network's units
    )
    best, tested = min(row["error"] for row in history), error(model, test)
    result: dict[str, Any] = {
        "history": [
            {"epoch": row["update"] // batches, "validation error %": row["error"]}
            for row in history
        ],
        "errors": [{"validation error %": best, "test error %": tested}],
        "pruning": [],
    } | _histograms(model)
    pruned = copy.deepcopy(model)
    for share in _PRUNED if is_bayesian else ():
        bnn.prune(pruned, share)
        result["pruning"].append(
            {"removed": share, "test error %": error(pruned, test) if share else tested}
        )
    return result


def _build(settings: Settings, method: str, units: int) -> tuple[nn.Module, Optimisers]:
    chance = settings.dropout if method == "dropout" else 0.0
    hidden = [(nn.Linear(inputs, units), nn.ReLU(), nn.Dropout(chance)) for inputs in (784, units)]
    model: nn.Module = nn.Sequential(*hidden[0], *hidden[1], nn.Linear(units, 10))
    model.to(settings.device)
    if method in ("sgd", "dropout"):
        rate, decay = settings.sgd_learning_rate, settings.weight_decay
        return model, [_sgd(model.parameters(), rate, weight_decay=decay)]
    prior = (
        bnn.GaussianPrior(settings.sigma1)
        if method.startswith("gaussian")
        else bnn.ScaleMixturePrior(settings.pi, settings.sigma1, settings.sigma2)
    )
    model = bnn.bayesianize(model, prior=prior, init_sigma=settings.init_sigma)
    mu, rho = (
        [p for name, p in model.named_parameters() if name.endswith(part)] for part in ("mu", "rho")
    )
    adam_rate = settings.learning_rate
    of_means = _adam(mu, adam_rate) if adam_rate else _sgd(mu, settings.mu_learning_rate)
    return model, [of_means, _adam(rho, settings.rho_learning_rate)]


@torch.no_grad()
def _histograms(model: nn.Module) -> dict[str, np.ndarray]:
    """Of the weights, one draw of them if they are random, and of their signal to noise."""
    weights = torch.cat([m.weight.flatten() for m in model.modules() if hasattr(m, "weight")])  # type: ignore[operator]
    found = {"weights": np.histogram(weights.cpu().numpy(), _WEIGHT_BINS)[0] / len(weights)}
    if bayes_layers(model):
        ratios = torch.cat([ratio.flatten() for ratio in bnn.signal_to_noise(model).values()])
        decibels = (10 * ratios.log10()).cpu().numpy()
        found["decibels"] = np.histogram(decibels, _DECIBEL_BINS)[0] / len(decibels)
    return found


def _tensors(part: str, device: str) -> tuple[Tensor, Tensor]:
    images, digits = load_mnist(part)
    return torch.tensor(images, device=device), torch.tensor(digits, device=device)


def _draw(lab: Lab, results: dict[tuple, dict[str, Any]], units: int) -> None:
    # The Bayesian methods come first, so that each has one colour in every panel.
    results = dict(sorted(results.items(), key=lambda item: not item[1]["pruning"]))
    first_seed = min(seed for *_, seed in results)
    firsts = {method: found for (method, _, seed), found in results.items() if seed == first_seed}
    with lab.panels(f"mnist-{units}", 4) as (learning, weights, ratios, pruning):
        draw_lines(
            gather(results, "history", _KEY), "epoch", "validation error %", "method", learning
        )
        if len(pruned := gather(results, "pruning", _KEY)):
            draw_lines(pruned, "removed", "test error %", "method", pruning).set_yscale("log")
        for ax, part, bins, name in (
            (weights, "weights", _WEIGHT_BINS, "Weight"),
            (ratios, "decibels", _DECIBEL_BINS, "Signal to noise, 10 log₁₀ |μ| / σ"),
        ):
            shown = {m: found[part] for m, found in firsts.items() if part in found}
            steps = {
                method: ax.stairs(shares, bins, color=colour, linewidth=1.5)
                for (method, shares), colour in zip(shown.items(), palette(len(shown)), strict=True)
            }
            finish_panel(ax, steps, x=name, y="Share of the weights")
        weights.set_yscale("log")
