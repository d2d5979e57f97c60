"""A SPEC: what to build, its options, and the label under which it is reported."""

import inspect
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from banditlab.errors import UsageError


@dataclass(frozen=True)
class Spec:
    target: Any
    """A name, or a Python class, factory or instance."""
    label: str
    options: dict[str, Any] = field(default_factory=dict)
    drift: dict[str, Any] = field(default_factory=dict)
    """The options `drift_at` and `drift_over`, which go to a wrapper round any environment."""


def parse_specs(given: Any) -> list[Spec]:
    """Read one SPEC, a list of them, or a mapping from labels to them."""
    if isinstance(given, Mapping) and "target" not in given:
        return [parse_spec(entry, str(label)) for label, entry in given.items()]
    return [parse_spec(entry) for entry in (given if isinstance(given, list | tuple) else [given])]


def parse_spec(given: Any, label: str | None = None) -> Spec:
    """Read `"target,option=value"`, `{"target": ..., "option": value}` or a Python object."""
    if isinstance(given, str):
        target, *pairs = (part.strip() for part in _split(given))
        options, typed = _parse_pairs(pairs, given), given
    elif isinstance(given, Mapping):
        options = dict(given)
        if "target" not in options:
            raise UsageError(f"{given!r} needs a 'target' that says what to build")
        target = options.pop("target")
        shown = (f"{name}={_name(value)}" for name, value in options.items())
        typed = ",".join([_name(target), *shown])
    else:
        target, options, typed = given, {}, _name(given)
    # A table has a `label` of its own, its column of classes; `as` names anything.
    is_table = _name(target) in ("table", "banditlab/Table-v0", "TableEnv")
    own_label = str(options.pop("as", typed if is_table else options.pop("label", typed)))
    drift = {
        key: options.pop(f"drift_{key}") for key in ("at", "over") if f"drift_{key}" in options
    }
    return Spec(target, label or own_label, options, drift)


def _name(thing: Any) -> str:
    if isinstance(thing, str | int | float | list | tuple | dict | None):
        return str(thing)
    return thing.__name__ if inspect.isroutine(thing) or inspect.isclass(thing) else _kind(thing)


def _kind(instance: Any) -> str:
    return type(getattr(instance, "unwrapped", instance)).__name__


def _parse_pairs(pairs: list[str], text: str) -> dict[str, Any]:
    options: dict[str, Any] = {}
    for pair in pairs:
        name, equals, value = (part.strip() for part in pair.partition("="))
        if not (name and equals):
            raise UsageError(
                f"expected option=value, not {pair!r}, in {text!r}; quote a value that has a comma"
            )
        if name in options:
            raise UsageError(f"the option {name} is given twice in {text!r}")
        options[name] = _parse_value(value)
    return options


def _parse_value(text: str) -> Any:
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text
    return value if isinstance(value, str | int | float | list | dict) else text  # not a date


def _split(text: str) -> Iterator[str]:
    """Split at the commas that lie outside quotes and brackets."""
    start, depth, quote, previous = 0, 0, "", ""
    for position, character in enumerate(text):
        if quote:
            escaped = quote == '"' and previous == "\\"
            quote = "" if character == quote and not escaped else quote
        elif character in "\"'" and previous in "=[{,":  # elsewhere it is an apostrophe
            quote = character
        elif character in "[]{}":
            depth += 1 if character in "[{" else -1
        elif character == "," and depth == 0:
            yield text[start:position]
            start = position + 1
        if not character.isspace():
            previous = "" if previous == character == "\\" else character
    if quote or depth:
        raise UsageError(f"unbalanced {'quote' if quote else 'bracket'} in {text!r}")
    yield text[start:]
