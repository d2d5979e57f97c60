"""Whether a request repeats one that another version of banditlab recorded.

Defaults and the digests of built-in code change between versions, so only what the user chose is
compared.
"""

import inspect
from collections.abc import Iterator
from typing import Any

from banditlab.harness.specs.experiment import Experiment, Schedule
from banditlab.harness.specs.record import Record
from banditlab.harness.specs.targets import env_creator, find_env
from banditlab.plugins.imports import find_agent
from banditlab.plugins.spec import Spec, parse_spec

Comparison = tuple[str, Any, Any]
"""A name, its value in the old record, and its value in the new."""

_CHOSEN = ("target", "data", "drift", "max_episode_steps", "wrappers")


def request_difference(old: Record, new: Record, experiment: Experiment) -> str | None:
    """Name the first thing that `experiment`, whose record is `new`, asks differently."""
    for name, there, here in _comparisons(old, new, experiment):
        if there != here:
            return f"{name}: {there} there, {here} here"
    return None


def as_recorded(old: Record, new: Record) -> Record:
    """`old`, cut down to the runs that `new` asks for."""
    record = old | {"requests": new["requests"]}
    for kind in ("agents", "envs"):
        known = {entry["label"]: entry for entry in old[kind]}
        record[kind] = [known[entry["label"]] for entry in new[kind]]
    return record


def _comparisons(old: Record, new: Record, experiment: Experiment) -> Iterator[Comparison]:
    for name in (*Schedule._fields, "log_floor"):
        yield name, old[name], new[name]
    for kind, specs in (("agents", experiment.agents), ("envs", experiment.envs)):
        known = {entry["label"]: entry for entry in old[kind]}
        for spec, entry in zip(specs, new[kind], strict=True):
            if spec.label not in known:
                continue
            found = find_agent(spec) if kind == "agents" else env_creator(find_env(spec))
            for name, there, here in _entry_comparisons(known[spec.label], entry, spec, found):
                yield f"{spec.label!r} {name}", there, here


def _entry_comparisons(old: Record, new: Record, spec: Spec, found: Any) -> Iterator[Comparison]:
    for name in _CHOSEN:
        yield name, old.get(name), new.get(name)
    for name in _options_to_compare(old, new, spec):
        yield f"option {name}", old["options"].get(name), new["options"].get(name)
    is_instance = not inspect.isclass(found)
    # An instance's settings are recorded only in its digest, unless it has data to go by.
    if not _is_built_in(found) or (is_instance and not new.get("data")):
        yield "source", old["source"], new["source"]
    elif new["target"] is None:
        yield "class", _class_name(old), _class_name(new)


def _options_to_compare(old: Record, new: Record, spec: Spec) -> list[str]:
    if old["spec"] is None:  # it held Python objects, so any recorded option may have been typed
        typed_then = [name for name in old["options"] if name in new["options"]]
    elif old["spec"] == new["spec"]:
        return []
    else:
        typed_then = list(parse_spec(old["spec"]).options)
    return [*spec.options, *typed_then]


def _is_built_in(found: Any) -> bool:
    """A wrapped instance is not, since the wrapper may change anything."""
    return str(getattr(found, "__module__", "")).startswith("banditlab.")


def _class_name(entry: Record) -> str:
    return str(entry["source"]).partition(":")[0]
