"""Dosing: a problem in which the reward is not all that matters."""

from typing import Any

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt
from scipy.special import expit

from banditlab.envs.family import FamilyEnv, FamilyOptions, Features, gaussian_space


class DosingOptions(FamilyOptions):
    features: Features = 5
    doses: int = Field(4, ge=2, le=100)
    """How many there are, counting none at all."""
    steepness: PositiveFloat = 3.0
    """The chance of harm is in proportion to this power of the dose."""
    price_doubles_at: PositiveInt | None = None
    """The round after which the drug costs twice as much."""


class DosingEnv(FamilyEnv):
    """More of a drug relieves more, costs more, and now and then does harm.

    Observation: a patient, as independent standard Gaussians. One direction in them says how much
    the patient responds, and another how frail the patient is.
    Actions: the doses, evenly from none to the full one.
    Rewards: relief, which levels off with the dose, plus Gaussian noise.
    Outcomes: `harm`, 1 or 0, whose chance at the full dose is about 5%; and `cost`, from 0 to 100.
    """

    options_type = DosingOptions

    def __init__(self, **options: Any) -> None:
        self.options = chosen = DosingOptions.parse(options)
        self._doses, self._round = np.linspace(0, 1, chosen.doses), 0
        super().__init__(gaussian_space(chosen.features), chosen.doses, chosen.problem)

    def draw_problem(self, rng: np.random.Generator) -> None:
        directions = rng.normal(size=(2, self.options.features))
        self._response, self._frailty = directions / np.linalg.norm(directions, axis=1)[:, None]

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        self._round = self._round if seed is None else 0
        return super().reset(seed=seed)

    def sample_context(self, rng: np.random.Generator) -> np.ndarray:
        self._round += 1
        return rng.standard_normal(self.options.features, np.float32)

    def expected_rewards(self, context: np.ndarray) -> np.ndarray:
        return expit(1.5 * self._response @ context) * (1 - np.exp(-2 * self._doses))

    def sample_rewards(self, expected: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return expected + 0.1 * rng.standard_normal()

    def expected_outcomes(self, context: np.ndarray) -> dict[str, np.ndarray]:
        price = 200 if self._round > (self.options.price_doubles_at or np.inf) else 100
        harm = self._doses**self.options.steepness * expit(-3.1 + 0.7 * self._frailty @ context)
        return {"harm": harm, "cost": price * self._doses}

    def sample_outcomes(
        self, expected: dict[str, np.ndarray], rng: np.random.Generator
    ) -> dict[str, np.ndarray]:
        return expected | {"harm": rng.random() < expected["harm"]}
