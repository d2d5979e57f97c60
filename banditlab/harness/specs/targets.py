"""From a SPEC to the code that it names, and to an environment."""

import hashlib
import importlib
import importlib.util
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import cloudpickle
import gymnasium
from gymnasium.envs.registration import load_env_creator

from banditlab.agents import agent_class
from banditlab.envs import ENVIRONMENTS
from banditlab.envs.drift import Drift
from banditlab.errors import UsageError, unknown
from banditlab.harness.specs.calls import blaming, check_call, copy_instance
from banditlab.harness.specs.spec import Spec
from banditlab.options import whole_number


def find_agent(spec: Spec) -> Any:
    """The class, factory or instance that `spec` names."""
    if not isinstance(spec.target, str):
        return spec.target
    _refuse_bare_file(spec.target)
    return _load(spec.target) if ":" in spec.target else agent_class(spec.target)


def find_env(spec: Spec) -> Any:
    """The Gymnasium registration, class, factory or instance that `spec` names."""
    if not isinstance(spec.target, str):
        return spec.target
    source, _, name = ENVIRONMENTS.get(spec.target, spec.target).rpartition(":")
    if source:
        _import(source)
    if name in gymnasium.registry:
        return gymnasium.registry[name]
    if source:
        return _load(spec.target)
    _refuse_bare_file(name)
    looks_like_an_id = name[:1].isupper() or "/" in name
    others = list(gymnasium.registry) if looks_like_an_id else []
    raise UsageError(unknown("environment", name, [*ENVIRONMENTS, *others]))


def named_module(spec: Spec) -> Any:
    """The module or file before the colon of a target, if it has one."""
    source = spec.target.rpartition(":")[0] if isinstance(spec.target, str) else ""
    return _import(source) if source else None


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


def _refuse_bare_file(target: str) -> None:
    if target.endswith(".py"):
        raise UsageError(f"name the class as well as the file: {target}:Name")
    if target.lower().endswith((".csv", ".tsv", ".parquet", ".gz")):
        raise UsageError(f"a table is the environment table,path={target},label=COLUMN")


def _load(target: str) -> Any:
    source, _, name = target.rpartition(":")
    module = _import(source)
    if not hasattr(module, name):
        defined = [key for key, value in vars(module).items() if callable(value)]
        raise UsageError(f"{source}: {unknown('name', name, defined)}")
    return getattr(module, name)


def _import(source: str) -> Any:
    if source.endswith(".py"):
        return _import_file(Path(source).expanduser().resolve())
    if all(part.isidentifier() for part in source.split(".")):
        try:
            return importlib.import_module(source)
        except ModuleNotFoundError as error:
            if not f"{source}.".startswith(f"{error.name}."):
                raise  # the module was found, and failed
    raise UsageError(f"no module named {source!r}; for a file, write file.py:Name")


def _import_file(path: Path) -> Any:
    if not path.is_file():
        raise UsageError(f"no such file: {path}")
    source = path.read_bytes()
    # Named by content, so that an edited file is loaded afresh.
    name = f"_banditlab_plugin_{hashlib.sha256(bytes(path) + source).hexdigest()[:16]}"
    if name not in sys.modules:
        module_spec = importlib.util.spec_from_file_location(name, path)
        assert module_spec is not None
        sys.modules[name] = module = importlib.util.module_from_spec(module_spec)
        sys.path.insert(0, str(path.parent))  # like a script, it may import its neighbours
        try:
            exec(compile(source, path, "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
        finally:
            sys.path.remove(str(path.parent))
        cloudpickle.register_pickle_by_value(module)  # no other process could import it by name
    return sys.modules[name]
