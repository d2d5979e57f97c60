"""From a SPEC to an environment."""

from dataclasses import replace
from typing import Any

import gymnasium
from gymnasium.envs.registration import load_env_creator

from banditlab.envs import ENVIRONMENTS
from banditlab.envs.drift import Drift
from banditlab.errors import UsageError, unknown
from banditlab.options import whole_number
from banditlab.plugins.calls import blaming, check_call, copy_instance
from banditlab.plugins.imports import import_source, load_target, refuse_bare_file
from banditlab.plugins.spec import Spec


def find_env(spec: Spec) -> Any:
    """The Gymnasium registration, class, factory or instance that `spec` names."""
    if not isinstance(spec.target, str):
        return spec.target
    source, _, name = ENVIRONMENTS.get(spec.target, spec.target).rpartition(":")
    if source:
        import_source(source)
    if name in gymnasium.registry:
        return gymnasium.registry[name]
    if source:
        return load_target(spec.target)
    refuse_bare_file(name)
    looks_like_an_id = name[:1].isupper() or "/" in name
    others = list(gymnasium.registry) if looks_like_an_id else []
    raise UsageError(unknown("environment", name, [*ENVIRONMENTS, *others]))


def named_module(spec: Spec) -> Any:
    """The module or file before the colon of a target, if it has one."""
    source = spec.target.rpartition(":")[0] if isinstance(spec.target, str) else ""
    return import_source(source) if source else None


def portable(spec: Spec) -> Spec:
    """`spec` for a worker, which knows nothing of a `gymnasium.register` made in this process."""
    if isinstance(spec.target, str) and spec.target in gymnasium.registry:
        return replace(spec, target=gymnasium.registry[spec.target])
    return spec


def env_creator(found: Any) -> Any:
    """The class or factory behind a Gymnasium registration; anything else as it is."""
    creator = getattr(found, "entry_point", found)
    return load_env_creator(creator) if isinstance(creator, str) else creator


def build_env(spec: Spec) -> gymnasium.Env:
    found = find_env(spec)
    with blaming("environment", spec):
        if isinstance(found, gymnasium.Env):
            env = copy_instance(found, spec)
        elif isinstance(found, gymnasium.envs.registration.EnvSpec):
            check_call(env_creator(found), (), found.kwargs | spec.options, ["max_episode_steps"])
            options = dict(spec.options)
            limit = options.pop("max_episode_steps", None)
            if limit is not None:
                whole_number("max_episode_steps", limit, least=1)
            found = replace(found, kwargs=found.kwargs | options)
            env = gymnasium.make(found, limit, disable_env_checker=True)
        else:
            check_call(found, (), spec.options)
            env = found(**spec.options)
        if not isinstance(env, gymnasium.Env):
            raise UsageError(f"expected a gymnasium.Env, but got a {type(env).__name__}")
        for space in ("observation_space", "action_space"):
            if not isinstance(getattr(env, space, None), gymnasium.Space):
                raise UsageError(f"it must set self.{space} to a Gymnasium space")
        if not isinstance(env.action_space, gymnasium.spaces.Discrete):
            raise UsageError(
                f"its action space is {env.action_space}, but a bandit's must be Discrete; "
                "wrap it in a gymnasium.ActionWrapper that offers a fixed list of actions"
            )
        if spec.drift:
            if "at" not in spec.drift:
                raise UsageError("drift_over needs drift_at, the round after which it starts")
            env = Drift(env, **spec.drift)
    return env
