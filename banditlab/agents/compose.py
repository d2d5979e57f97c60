"""An agent around a user's own model."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import fields, replace
from functools import cache
from pathlib import Path
from typing import Any

from gymnasium import Space
from pydantic import Field, create_model, field_validator

from banditlab.agents import parts
from banditlab.agents.composed import ComposedAgent
from banditlab.agents.inputs import Inputs
from banditlab.agents.models.custom import CustomConfig, RewardModel
from banditlab.agents.models.regressors import RegressorConfig, reads_raw_values
from banditlab.agents.parts import Parts
from banditlab.agents.policies.registry import POLICIES
from banditlab.agents.settings import LearnerOptions
from banditlab.errors import UsageError, unknown
from banditlab.options import Options


def compose(
    observation_space: Space,
    action_space: Space,
    *,
    model: Any,
    policy: str | Callable[..., Any] = "thompson",
    seed: int | None = None,
    **options: Any,
) -> ComposedAgent:
    """An agent with your own model, and the scaling, guards and methods of a built-in one.

    Args:
        model: A scikit-learn regressor, which is fitted for each arm, or a `RewardModel`. It is
            copied, and the one that you pass is never changed.
        policy: `"thompson"`, `"ucb"`, `"eps-greedy"`, `"square-cb"`, or a function as the option
            `exploration` takes.
        options: The policy's, such as `epsilon`; those that all agents share, such as `memory` and
            `guards`; `members`, the size of a regressor's bootstrap ensemble; and `scale`.
    """
    if callable(policy):
        policy, options = "thompson", options | {"exploration": policy}
    if policy not in list(POLICIES):
        raise UsageError(unknown("policy", policy, POLICIES))
    known = _options_of(POLICIES[policy])
    given = {name: options.pop(name) for name in known.model_fields if name in options}
    own = dict(known.parse(given))
    options |= {"model": model, "policy": policy, "policy_options": own}
    return Composed(observation_space, action_space, seed=seed, **options)


@cache
def _options_of(kind: Any) -> type[Options]:
    known: Any = {field.name: (field.type, field.default) for field in fields(kind)}
    return create_model("Policy", __base__=Options, **known)


class ComposedOptions(LearnerOptions):
    model: Any
    policy: str
    policy_options: dict[str, Any]
    members: int | None = Field(None, ge=1, le=100)
    """Regressors for each arm. By default 5 if the policy needs uncertainty, and otherwise 1."""
    scale: bool | None = None
    """Whether the features are scaled. By default they are, unless the model is or holds a
    Pipeline, or has categorical_features."""

    @field_validator("model")
    @classmethod
    def _is_a_model(cls, model: Any) -> Any:
        if isinstance(model, type):
            raise ValueError(f"pass an instance, as in {model.__name__}()")
        if hasattr(model, "predict_proba"):
            raise ValueError("that is a classifier; pass a regressor, which predicts the reward")
        if not isinstance(model, RewardModel) and not {"fit", "predict"} <= set(dir(model)):
            raise ValueError("it must have fit and predict, or be a banditlab.RewardModel")
        return model


class Composed(ComposedAgent):
    options_type = ComposedOptions

    @staticmethod
    def _parts(options: Any, inputs: Inputs) -> Parts:
        policy = POLICIES[options.policy](**options.policy_options)
        members = options.members or (5 if policy.needs_uncertainty else 1)
        is_own = isinstance(options.model, RewardModel)
        model = CustomConfig(options.model) if is_own else RegressorConfig(options.model, members)
        scales = not reads_raw_values(options.model) if options.scale is None else options.scale
        return Parts(replace(parts.scaler(inputs), is_off=not scales), model, policy)

    def diagnostics(self) -> Mapping[str, float]:
        """Those of your `RewardModel`, if it has that method."""
        return getattr(self._knowledge.acting.model.posterior(), "diagnostics", dict)()

    def save(self, path: str | Path) -> None:
        """Write the options and the rounds in memory, but not the model, which is code."""
        super().save(path)
        warnings.warn(
            "the file has this agent's rounds and options, but not its model. "
            "load_agent(path, model=...) fits the model to them again; pickle keeps the fitted one",
            stacklevel=2,
        )

    def add_arm(self, name: str | None = None) -> int:
        with self._lock:
            action = super().add_arm(name)
            self._refit()
            return action

    def _restore(self, plain: dict[str, Any]) -> None:
        super()._restore(plain)
        self._refit()

    def _refit(self) -> None:
        """The model is new, so it learns the rounds in memory."""
        models: list[Any] = self._models
        for model in models:
            model.refit(self._learning)
        self._publish()
