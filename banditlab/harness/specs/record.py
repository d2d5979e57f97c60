"""The resolved record of an experiment: everything on which its results depend."""

import inspect
import json
import platform
from dataclasses import replace
from importlib.metadata import version
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec

from banditlab.errors import UsageError
from banditlab.harness.specs.experiment import Experiment
from banditlab.harness.specs.identity import data_fingerprint, digest, identify, source_fingerprint
from banditlab.harness.specs.keys import planned_runs
from banditlab.harness.specs.targets import env_creator, find_env, named_module
from banditlab.options import Options
from banditlab.plugins.imports import find_agent
from banditlab.plugins.spec import Spec
from banditlab.version import __version__

FORMAT_VERSION = 3
_LIBRARIES = ("gymnasium", "numba", "numpy", "pandas", "scipy", "torch")

_SHARED = ("banditlab", "steps", "delay", "batch", "top", "log_floor")

Record = dict[str, Any]


def make_record(experiment: Experiment, envs: list[gymnasium.Env]) -> Record:
    """Describe `experiment`, given one instance of each of its environments."""
    record: Record = {
        "format_version": FORMAT_VERSION,
        "banditlab": __version__,
        **experiment.schedule._asdict(),
        "log_floor": experiment.log_floor,
        "requests": [
            {
                "envs": [spec.label for spec in experiment.envs],
                "agents": [spec.label for spec in experiment.agents],
                "seeds": experiment.seeds,
            }
        ],
        "agents": [_describe(spec, find_agent(spec)) for spec in experiment.agents],
        "envs": list(map(_describe_env, experiment.envs, envs)),
    }
    record["fingerprint"] = digest(json.dumps(record, sort_keys=True).encode())
    record["libraries"] = {name: version(name) for name in _LIBRARIES}
    record["libraries"]["python"] = platform.python_version()
    return record


def first_difference(old: Record, new: Record) -> str | None:
    """Name the first conflict: another schedule or version, or a label with another meaning."""
    pairs = [("", {key: old[key] for key in _SHARED}, {key: new[key] for key in _SHARED})]
    for kind in ("agents", "envs"):
        known = {entry["label"]: entry for entry in old[kind]}
        pairs += [
            (f"{entry['label']!r} ", _facts(known[entry["label"]]), _facts(entry))
            for entry in new[kind]
            if entry["label"] in known
        ]
    for subject, there, here in pairs:
        for name in there | here:
            if there.get(name) != here.get(name):
                return f"{subject}{name}: {there.get(name)} there, {here.get(name)} here"
    return None


def extended(old: Record, new: Record) -> Record:
    """`old`, with the runs that `new` adds to it."""
    if set(planned_runs(new)) <= set(planned_runs(old)):
        return old
    merged = old | {"requests": old["requests"] + new["requests"]}
    for kind in ("agents", "envs"):
        known = {entry["label"] for entry in old[kind]}
        merged[kind] = old[kind] + [entry for entry in new[kind] if entry["label"] not in known]
    return merged


def without(record: Record, kind: str, label: str) -> Record:
    """`record` with no trace of one of its agents or environments."""
    requests = [
        request | {kind: [other for other in request[kind] if other != label]}
        for request in record["requests"]
    ]
    entries = [entry for entry in record[kind] if entry["label"] != label]
    return record | {kind: entries, "requests": [request for request in requests if request[kind]]}


def require_unchanged(spec: Spec, entry: Record, env: gymnasium.Env | None = None) -> None:
    """Each run reads its files again, and they may have been edited since `entry` was made."""
    if not isinstance(spec.target, str):
        return
    found = find_agent(spec) if env is None else env_creator(find_env(spec))
    is_plugin = ":" in spec.target and isinstance(entry["source"], list)
    code_changed = is_plugin and _files(spec, found) != entry["source"]
    data_changed = env is not None and data_fingerprint(env) != entry["data"]
    if code_changed or data_changed:
        raise UsageError(f"the code or data of {spec.label!r} changed during the experiment")


def _facts(entry: Record) -> dict[str, Any]:
    facts = {f"option {key}": value for key, value in entry["options"].items()}
    return facts | {key: value for key, value in entry.items() if key not in ("options", "spec")}


def _describe_env(spec: Spec, env: gymnasium.Env) -> Record:
    found = find_env(spec)
    extras: Record = {"data": data_fingerprint(env), "drift": spec.drift}
    names = getattr(env.unwrapped, "arm_names", None)
    if isinstance(names, list | tuple) and env.action_space == gymnasium.spaces.Discrete(
        len(names)
    ):
        extras["arm_names"] = list(map(str, names))
    if isinstance(found, EnvSpec):
        options = found.kwargs | spec.options
        limit = options.pop("max_episode_steps", found.max_episode_steps)
        wrappers = [[wrapper.entry_point, wrapper.kwargs] for wrapper in found.additional_wrappers]
        extras |= {"max_episode_steps": limit, "wrappers": _as_json(wrappers)}
        extras["spec"] = spec.as_text()
        spec = replace(spec, options=options)
    return _describe(spec, env_creator(found)) | extras


def _describe(spec: Spec, found: Any) -> Record:
    options = spec.options
    options_type: Any = getattr(found, "options_type", None)
    if inspect.isclass(found) and Options in getattr(options_type, "__mro__", ()):
        options = dict(options_type.parse(options))
    named, files = isinstance(spec.target, str), _files(spec, found)
    return {
        "label": spec.label,
        "target": spec.target if named else None,
        "spec": spec.as_text(),
        "options": _as_json(options),
        "source": files if named and any(files) else identify(found),
    }


def _files(spec: Spec, found: Any) -> list[str | None]:
    """What a name refers to may be defined elsewhere, or be an instance with no file of its own."""
    return [source_fingerprint(found), source_fingerprint(named_module(spec))]


def _as_json(value: Any) -> Any:
    return json.loads(json.dumps(value, default=identify), parse_constant=str)
