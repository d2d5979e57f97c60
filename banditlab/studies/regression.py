"""Bayes by Backprop on a curve: its band widens away from the data (section 5.2)."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from matplotlib.axes import Axes
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn

from banditlab.display.figures import finish_panel
from banditlab.nn import GaussianLikelihood, GaussianPrior, bayesianize, elbo_loss, predict
from banditlab.options import with_defaults
from banditlab.studies.lab import Lab, StudySettings, Trial
from banditlab.studies.training import Trainer

BAYESIAN, ORDINARY = "Bayes by Backprop", "ordinary network"
_DATA_END = 0.5
_GRID = np.linspace(-0.4, 1.2, 321)
_INSIDE = (_GRID >= 0) & (_GRID <= _DATA_END)
_AWAY = (_GRID <= -_DATA_END / 2) | (_GRID >= 1.5 * _DATA_END)
_LEVELS = (0.05, 0.25, 0.5, 0.75, 0.95)


@with_defaults(seeds=3)
class Settings(StudySettings):
    points: PositiveInt = 1000
    """Training points, uniform from 0 to 0.5."""
    noise: PositiveFloat = 0.02
    """The deviation of ε. The paper does not say whether its 0.02 is the variance."""
    hidden: PositiveInt = 50
    """Units in each of two hidden layers."""
    prior_sigma: PositiveFloat = 1.0
    """The Gaussian prior's deviation, for standardised data."""
    updates: PositiveInt = 3000
    """Updates, each on all the points."""
    learning_rate: PositiveFloat = 0.01
    """Adam's step size."""


PRESETS: dict[str, dict[str, Any]] = {
    "quick": {"updates": 100, "points": 100, "hidden": 16, "seeds": 1},
    "paper": {"updates": 50_000, "hidden": 100, "learning_rate": 3e-3},  # it states no sizes
}


def run(settings: Settings, lab: Lab) -> dict[str, pd.DataFrame]:
    results = lab.run(
        {
            (method, seed): Trial(partial(train, settings, method), settings.updates, seed)
            for method in (BAYESIAN, ORDINARY)
            for seed in settings.all_seeds
        }
    )
    with lab.panels("regression", 2) as panels:
        for method, ax in zip((BAYESIAN, ORDINARY), panels, strict=True):
            _draw(results[method, settings.first_seed], method, ax)
        panels[1].set_ylim(panels[0].get_ylim())
    rows = [{"method": m, "seed": seed} | found["scores"] for (m, seed), found in results.items()]
    return {"summary": pd.DataFrame(rows)}


def sample_curve(points: int, noise: float, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    x, epsilon = rng.uniform(0, _DATA_END, points), rng.normal(0, noise, points)
    angle = 2 * np.pi * (x + epsilon)
    return x, x + 0.3 * np.sin(angle) + 0.3 * np.sin(2 * angle) + epsilon


def train(settings: Settings, method: str, trainer: Trainer) -> dict[str, Any]:
    data = np.random.default_rng([trainer.seed, 0, 1])
    (x, y), (test_x, test_y) = (
        sample_curve(n, settings.noise, data) for n in (settings.points, 2000)
    )

    def standardised(values: np.ndarray, like: np.ndarray) -> Tensor:
        scaled = (values - like.mean()) / (like.std() or 1)
        return torch.tensor(scaled[:, None], dtype=torch.float32, device=settings.device)

    width, inputs, targets = settings.hidden, standardised(x, x), standardised(y, y)
    network: nn.Module = nn.Sequential(
        nn.Linear(1, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 1)
    )
    if method == BAYESIAN:
        network = bayesianize(network, prior=GaussianPrior(settings.prior_sigma), estimator="local")
    likelihood = GaussianLikelihood(0.1, learn=True)
    both = nn.ModuleList([network, likelihood]).to(settings.device)

    def loss_at(update: int, rng: np.random.Generator) -> Tensor:
        if method == ORDINARY:
            return likelihood(network(inputs), targets) / len(x)
        # With the whole KL from the start, the noise explains everything and no unit is used.
        weight = min(1, (update / (0.6 * trainer.updates)) ** 2)
        return elbo_loss(
            network, inputs, targets, likelihood, dataset_size=len(x), kl_weight=weight
        ).total

    adam = torch.optim.Adam(both.parameters(), settings.learning_rate, fused=True)
    trainer.fit(both, [adam], loss_at)

    @torch.no_grad()
    def quantiles(at: np.ndarray) -> np.ndarray:
        if method == BAYESIAN:
            found = predict(network, standardised(at, x), likelihood, draws=200).quantile(_LEVELS)
        else:
            spread = likelihood.sigma * torch.special.ndtri(torch.tensor(_LEVELS).to(inputs))
            found = network(standardised(at, x)) + spread[:, None, None]
        return found[..., 0].cpu().numpy() * y.std() + y.mean()

    band, (low, _, median, _, high) = quantiles(_GRID), quantiles(test_x)
    inside, away = ((band[-1] - band[0])[region].mean() for region in (_INSIDE, _AWAY))
    scores = {
        "rmse": np.sqrt(np.mean((median - test_y) ** 2)),
        "coverage of the 90% band": np.mean((low <= test_y) & (test_y <= high)),
        "width inside": inside,
        "width away": away,
        "ratio": away / inside,
    }
    return {"scores": scores, "band": band, "x": x, "y": y}


def _draw(result: dict[str, Any], title: str, ax: Axes) -> None:
    band = result["band"]
    legend = {
        "90% band": ax.fill_between(_GRID, band[0], band[4], alpha=0.15, color="C0", linewidth=0),
        "50% band": ax.fill_between(_GRID, band[1], band[3], alpha=0.3, color="C0", linewidth=0),
        "median": ax.plot(_GRID, band[2], color="C3")[0],
        "data": ax.scatter(result["x"], result["y"], s=4, color="black"),
    }
    finish_panel(ax, legend, x="x", y="y", title=title)
