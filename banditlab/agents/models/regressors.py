"""A scikit-learn regressor for each arm, with uncertainty from the bootstrap."""

import copy
import inspect
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from banditlab.agents.memory import History
from banditlab.agents.models.model import Model, Posterior, require_finite
from banditlab.errors import UsageError

_FEWEST_ROWS = 10  # until an arm has so many, its value is its average reward
_GROWTH = 1.2  # an arm is fitted again when its rows have grown by this factor


@dataclass(frozen=True)
class RegressorConfig:
    prototype: Any
    members: int

    def build(self, features: int, arms: int, rng: np.random.Generator) -> "Regressors":
        x = rng.normal(size=(200, features))
        x = 1 + np.abs(x).round() if reads_raw_values(self.prototype) else x  # they may be codes
        try:  # so that a wrong setting shows now, and not as a warning in the middle of a run
            self.fitted(x, 1 + rng.random(200), np.ones(200), rng)
        except (ValueError, TypeError) as error:
            raise UsageError(f"model cannot be fitted to a reward: {error}") from None
        return Regressors(self, [_Arm()] * arms)

    def size(self, features: int, arms: int) -> int:
        return 0

    def fitted(
        self, x: np.ndarray, y: np.ndarray, weights: np.ndarray, rng: np.random.Generator
    ) -> Any:
        """One member. Rows are resampled, since not every regressor takes weights."""
        regressor, extra = copy.deepcopy(self.prototype), {}
        settings = _settings(regressor)
        for part in settings.values():  # an arm has seen only some of the categories
            if type(part).__name__ == "OneHotEncoder" and part.handle_unknown == "error":
                part.handle_unknown = "ignore"
        if seeds := [name for name in settings if name.split("__")[-1] == "random_state"]:
            regressor.set_params(**dict.fromkeys(seeds, int(rng.integers(2**31))))
        if self.members == 1 and "sample_weight" in inspect.signature(regressor.fit).parameters:
            extra = {"sample_weight": weights} if (weights != 1).any() else {}
        elif self.members > 1 or np.ptp(weights):
            rows = rng.choice(len(y), len(y), p=weights / weights.sum())
            x, y = x[rows], y[rows]
        with warnings.catch_warnings(action="ignore"):  # early fits have too few rows to converge
            regressor.fit(x, y, **extra)
        require_finite(np.sum(regressor.predict(x[:1])))
        return regressor


def reads_raw_values(model: Any) -> bool:
    """Whether it prepares its features itself. Scaling would then spoil its codes and bins."""
    return any(
        name.split("__")[-1] in ("steps", "categorical_features")
        and isinstance(value, list | tuple | np.ndarray)
        for name, value in _settings(model).items()
    )


def _settings(model: Any) -> dict[str, Any]:
    return model.get_params() if hasattr(model, "get_params") else {}


@dataclass(frozen=True)
class _Arm:
    members: tuple[Any, ...] = ()
    location: float = 0.0
    scale: float = 1.0
    deviation: float = 1.0
    """What the members cannot show: even rewards that are all alike leave some doubt."""
    rows_for_refit: float = 0.0

    def predict(self, x: np.ndarray, member: int) -> np.ndarray:
        outputs = np.ravel(self.members[member].predict(x)) if self.members else np.zeros(len(x))
        return self.location + self.scale * outputs.astype(float)


class Regressors(Model, Posterior):
    state = None
    """A file holds no code, so none of this is saved."""

    def __init__(self, config: RegressorConfig, arms: list[_Arm]) -> None:
        self.config, self.arms = config, arms

    def update(
        self, history: History, count: int, rng: np.random.Generator
    ) -> tuple["Regressors", np.ndarray]:
        new, arms, expected = history[-count:], self.arms.copy(), np.empty(count)
        for index in set(new.arms.tolist()):
            own = new.arms == index
            expected[own] = arms[index].predict(new[own].contexts, 0)
            if history.summary.plays[index] >= arms[index].rows_for_refit:
                arms[index] = self._fitted(index, history[history.arms == index], rng)
        return Regressors(self.config, arms), expected

    def refit(self, history: History, rng: np.random.Generator) -> "Regressors":
        arms = [self._fitted(index, own, rng) for index, own in enumerate(history.by_arm())]
        return Regressors(self.config, arms)

    def posterior(self) -> Posterior:
        return self

    def mean(self, x: np.ndarray) -> np.ndarray:
        return self._members(x).mean(axis=0)

    def std(self, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return np.hypot(self._members(x).std(axis=0), [arm.deviation for arm in self.arms])

    def sample(self, x: np.ndarray, draws: int, rng: np.random.Generator) -> np.ndarray:
        values = np.empty((draws, len(x), len(self.arms)))
        for index, arm in enumerate(self.arms):
            members, picks = np.unique(rng.integers(self.config.members, size=draws), False, True)
            by_members = np.array([arm.predict(x, member) for member in members])[picks]
            values[..., index] = by_members + rng.normal(0, arm.deviation, (draws, 1))
        return values

    def _members(self, x: np.ndarray) -> np.ndarray:
        found = [[arm.predict(x, m) for arm in self.arms] for m in range(self.config.members)]
        return np.array(found).transpose(0, 2, 1)

    def _fitted(self, index: int, rounds: History, rng: np.random.Generator) -> _Arm:
        summary, scale = rounds.summary, rounds.summary.scale or 1.0
        plays, mean, _ = summary.moments[:, index].tolist()
        has_members = len(rounds) >= _FEWEST_ROWS and summary.scale
        is_bootstrapped = has_members and self.config.members > 1
        deviation = scale / (plays + 1) ** (1 if is_bootstrapped else 0.5)
        average = _Arm((), mean if plays else summary.mean, scale, deviation, _GROWTH * plays)
        if not has_members:
            return average
        # Targets are never negative, as some losses require.
        location = 0.0 if 0 <= summary.low <= 10 * scale else summary.low
        rows = rounds.contexts, (rounds.rewards - location) / scale, rounds.weights
        try:
            members = tuple(self.config.fitted(*rows, rng) for _ in range(self.config.members))
        except ValueError as error:
            message = f"an arm keeps its average reward, since its regressor failed: {error}"
            warnings.warn(message, RuntimeWarning, stacklevel=2)
            return average
        return _Arm(members, location, scale, deviation, _GROWTH * plays)
