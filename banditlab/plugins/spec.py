"""A SPEC: what to build, its options, and the label under which it is reported."""

import inspect
import json
import math
import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import Any, Self

from banditlab.errors import UsageError
from banditlab.limits import MOST_RUNS

_TABLES = ("table", "banditlab/Table-v0", "TableEnv")
_UCI = ("uci", "banditlab/Uci-v0")  # there it does both
_WINDOWS_PATH = re.compile(r'"(([A-Za-z]:|\.\.?|[\w-]+)\\(?!\\)[^"]*\.\w+)"')


@dataclass(frozen=True)
class Spec:
    target: Any
    """A name, or a Python class, factory or instance."""
    label: str
    options: dict[str, Any] = field(default_factory=dict)
    drift: dict[str, Any] = field(default_factory=dict)
    """The options `drift_at` and `drift_over`, which go to a wrapper round any environment."""

    def with_options(self, more: dict[str, Any]) -> Self:
        options, drift = self.options | more, dict(self.drift)
        for key in ("at", "over"):
            if f"drift_{key}" in options:
                drift[key] = options.pop(f"drift_{key}")
        return replace(self, options=options, drift=drift)

    def as_text(self) -> str | None:
        """A SPEC that builds it on the command line, unless it holds Python objects."""
        if not isinstance(self.target, str):
            return None
        options = self.options | {f"drift_{key}": value for key, value in self.drift.items()}
        try:
            pairs = [f"{name}={as_toml(value)}" for name, value in options.items()]
        except TypeError:
            return None
        text = ",".join([self.target, *pairs])
        return text if text == self.label else f"{text},as={as_toml(self.label)}"


def parse_specs(given: Any) -> list[Spec]:
    """Read one SPEC, a list of them, or a mapping from labels to them. Grids are expanded."""
    entries: Iterable[tuple[Any, str | None]]
    if isinstance(given, Mapping) and "target" not in given:
        entries = [(entry, str(label)) for label, entry in given.items()]
    else:
        listed = given if isinstance(given, list | tuple) else [given]
        entries = [(entry, None) for entry in listed]
    return [point for entry, label in entries for point in _expand(parse_spec(entry, label))]


def parse_spec(given: Any, label: str | None = None) -> Spec:
    """Read `"target,option=value"`, `{"target": ..., "option": value}` or a Python object."""
    if isinstance(given, Spec):
        return given
    if isinstance(given, str):
        target, *pairs = (part.strip() for part in _split(given))
        options, typed = parse_pairs(pairs, given), given
        if "grid" in options:
            typed = ",".join([target, *(p for p in pairs if p.partition("=")[0].strip() != "grid")])
    elif isinstance(given, Mapping):
        options = dict(given)
        if "target" not in options:
            raise UsageError(f"{given!r} needs a 'target' that says what to build")
        target = options.pop("target")
        typed = _name(target) + _shown({k: v for k, v in options.items() if k != "grid"})
    else:
        target, options, typed = given, {}, _name(given)
    # A table has a `label` of its own, its column of classes; `as` names anything.
    if (kind := _name(target).rpartition(":")[2]) in _UCI:
        typed = options.get("label", typed)
    elif kind not in _TABLES:
        typed = options.pop("label", typed)
    own_label = str(options.pop("as", typed))
    return Spec(target, label or own_label).with_options(options)


def as_toml(value: Any) -> str:
    """Raises a `TypeError` for what cannot be typed."""
    if isinstance(value, Mapping):
        pairs = (f"{_key(str(key))}={as_toml(item)}" for key, item in value.items())
        return "{" + ",".join(pairs) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join(map(as_toml, value)) + "]"
    if isinstance(value, str | Path | bool | int | float):
        return json.dumps(str(value) if isinstance(value, Path) else value, ensure_ascii=False)
    raise TypeError(f"{type(value).__name__} has no TOML form")


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else as_toml(name)


def _expand(spec: Spec) -> list[Spec]:
    """One spec for each combination of the values in its option `grid`."""
    if "grid" not in spec.options:
        return [spec]
    grid, fixed = spec.options["grid"], {k: v for k, v in spec.options.items() if k != "grid"}
    if not isinstance(grid, Mapping) or not all(
        isinstance(values, list | tuple) and values for values in grid.values()
    ):
        raise UsageError(f"grid must give each option a list, as in grid={{a=[1,2]}}, not {grid!r}")
    if both := [name for name in grid if name in fixed]:
        raise UsageError(f"{spec.label!r} has {both[0]} both as an option and in its grid")
    if (count := math.prod(map(len, grid.values()))) > MOST_RUNS:
        raise UsageError(f"that grid has {count:,} settings, and the limit is {MOST_RUNS:,} runs")
    points = [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]
    return [
        replace(spec, options=fixed, label=spec.label + _shown(point)).with_options(point)
        for point in points
    ]


def _shown(options: dict[str, Any]) -> str:
    shown = {x: as_toml(y) if x == "budget" and y else _name(y) for x, y in options.items()}
    return "".join(f",{name}={value}" for name, value in shown.items())


def _name(thing: Any) -> str:
    if isinstance(thing, str | int | float | list | tuple | dict | None):
        return str(thing)
    return thing.__name__ if inspect.isroutine(thing) or inspect.isclass(thing) else _kind(thing)


def _kind(instance: Any) -> str:
    return type(getattr(instance, "unwrapped", instance)).__name__


def parse_pairs(pairs: list[str], text: str) -> dict[str, Any]:
    options: dict[str, Any] = {}
    for pair in pairs:
        name, equals, value = (part.strip() for part in pair.partition("="))
        if not (name and equals):
            raise UsageError(
                f"expected option=value, not {pair!r}, in {text!r}; quote a value that has a "
                "comma, and give each agent or environment separately"
            )
        if name in options:
            raise UsageError(f"the option {name} is given twice in {text!r}")
        path = _WINDOWS_PATH.fullmatch(value) if name in ("path", "arm_features") else None
        parsed = path[1] if path else _parse_value(value)  # there, \t is no tab
        # A name stays as it was typed: 1.50 is not 1.5.
        options[name] = (
            value if name in ("label", "as") and isinstance(parsed, int | float) else parsed
        )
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
