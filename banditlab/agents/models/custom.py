"""A user's own model of the rewards, and the adapter that makes a `Model` of it."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from banditlab.agents.memory import History, Observations
from banditlab.agents.models.averages import Averages
from banditlab.agents.models.likelihoods import Likelihood, likelihood_for
from banditlab.agents.models.model import Model, Posterior, require_finite
from banditlab.agents.rewards import RewardSummary
from banditlab.errors import UsageError


class RewardModel(ABC):
    """Your own model of the rewards, for `banditlab.compose`.

    It gets contexts that are scaled, and rewards that are standardised, or 0 and 1 while they have
    two values. It never has to forget: now and then the agent takes a fresh copy of the object that
    you passed, calls `reset`, and shows it all the rounds that are still worth keeping. A model
    that should go on from what it has, as a network should, defines `refit(observations)` to get
    those rounds instead. One with a method `diagnostics()` has its numbers stored with each round.
    """

    def reset(self, features: int, arms: int, rng: np.random.Generator) -> None:  # noqa: B027
        """Get ready for the first `update`. Draw from `rng`, so that a seed repeats a run."""

    @abstractmethod
    def update(self, observations: Observations) -> None:
        """Learn more rounds.

        Args:
            observations: It has `contexts` (rounds × features), and for each round its `arms`
                (counted from 0), `rewards` and `weights`.
        """

    @abstractmethod
    def posterior(self) -> Any:
        """What it believes now. The agent copies this, so it may be the model itself.

        For contexts `x`, its `mean(x)` gives rows × arms. It also needs `sample(x, draws, rng)`,
        which gives draws × rows × arms, or `std(x)`. Given one, the agent works out the other.
        """


@dataclass(frozen=True)
class CustomConfig:
    prototype: RewardModel

    def build(self, features: int, arms: int, rng: np.random.Generator) -> "Custom":
        return Custom(self, Averages(RewardSummary.empty(arms)))

    def size(self, features: int, arms: int) -> int:
        return 0


class Custom(Model):
    state = None
    """A file holds no code, so none of this is saved."""

    def __init__(self, config: CustomConfig, posterior: Posterior, *learning: Any) -> None:
        self.config, self._posterior, self._learning = config, posterior, learning

    def update(
        self, history: History, count: int, rng: np.random.Generator
    ) -> tuple["Custom", np.ndarray]:
        new = history[-count:]
        expected = self._posterior.mean(new.contexts)[np.arange(count), new.arms]
        if not self._learning:
            return self, expected
        return self._taught(new, *self._learning), expected

    def refit(self, history: History, rng: np.random.Generator) -> "Custom":
        likelihood = likelihood_for("auto", history.summary)
        units = Likelihood(likelihood.location, likelihood.scale)
        if self._learning and hasattr(model := self._learning[0], "refit"):
            return self._taught(history, model, units, "refit")
        model, own_rng = (
            copy.deepcopy(self.config.prototype),
            np.random.default_rng(rng.integers(2**63)),
        )
        model.reset(history[:1].contexts.shape[1], history.memory.arm_count, own_rng)
        return self._taught(history, model, units)

    def posterior(self) -> Posterior:
        return self._posterior

    def _taught(
        self, rounds: History, model: RewardModel, units: Likelihood, method: str = "update"
    ) -> "Custom":
        given = rounds.observations()
        getattr(model, method)(given._replace(rewards=units.targets(given.rewards)))
        own = copy.deepcopy(model.posterior())
        posterior = _Checked(own, units, rounds.memory.arm_count, model)
        require_finite(posterior.mean(rounds[-1:].contexts).sum())
        return Custom(self.config, posterior, model, units)


@dataclass(frozen=True)
class _Checked(Posterior):
    own: Any
    units: Likelihood
    arms: int
    model: RewardModel

    def diagnostics(self) -> Mapping[str, float]:
        """The copy of the posterior is what decided, so it is asked first."""
        return getattr(self.own, "diagnostics", getattr(self.model, "diagnostics", dict))()

    def __post_init__(self) -> None:
        if not hasattr(self.own, "mean") or not any(
            hasattr(self.own, x) for x in ("std", "sample")
        ):
            raise UsageError(
                "a model's posterior needs mean(x), and std(x) or sample(x, draws, rng)"
            )

    def mean(self, x: np.ndarray) -> np.ndarray:
        return self.units.rewards(self._shaped("mean", self.own.mean(x), len(x)))

    def std(self, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        if not hasattr(self.own, "std"):
            return self.sample(x, 64, rng).std(axis=0)
        return self.units.scale * self._shaped("std", self.own.std(x), len(x))

    def sample(self, x: np.ndarray, draws: int, rng: np.random.Generator) -> np.ndarray:
        if not hasattr(self.own, "sample"):
            return self.mean(x) + self.std(x, rng) * rng.standard_normal((draws, 1, self.arms))
        values = self.own.sample(x, draws, rng)
        return self.units.rewards(self._shaped("sample", values, draws, len(x)))

    def _shaped(self, method: str, values: Any, *sizes: int) -> np.ndarray:
        if np.shape(values) != (shape := (*sizes, self.arms)):
            raise UsageError(
                f"the posterior's {method} must give shape {shape} here, not {np.shape(values)}"
            )
        return np.asarray(values, float)
