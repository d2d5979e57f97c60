"""Records for some of an experiment's runs, for new labels, and for two experiments together."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from banditlab.errors import UsageError, unknown
from banditlab.harness.specs.record import Record, extended, first_difference

_KINDS = {"agents": "agent", "envs": "environment", "seeds": "seed"}


def selected(record: Record, wanted: dict[str, Any]) -> Record:
    """`wanted` has one value, several or None for each of agents, envs and seeds."""
    requests = record["requests"]
    for kind, given in wanted.items():
        if given is not None:
            is_one = isinstance(given, str) or not isinstance(given, Iterable)
            _require_known(record, kind, kept := [given] if is_one else list(given))
            requests = [x | {kind: [y for y in x[kind] if y in kept]} for x in requests]
            if kind != "seeds":
                entries = {entry["label"]: entry for entry in record[kind]}
                record = record | {kind: [entries[label] for label in dict.fromkeys(kept)]}
            record = record | {"requests": requests}
    return record | {"requests": [x for x in requests if all(map(x.get, _KINDS))]}


def relabelled(record: Record, kind: str, names: Mapping[str, str]) -> Record:
    _require_known(record, kind, names)
    entries = [x | {"label": str(names.get(x["label"], x["label"]))} for x in record[kind]]
    if len({entry["label"] for entry in entries}) < len(entries):
        raise UsageError(f"two {_KINDS[kind]}s would have the same label")
    requests = [x | {kind: [str(names.get(y, y)) for y in x[kind]]} for x in record["requests"]]
    return record | {kind: entries, "requests": requests}


def joined(first: Record, second: Record) -> Record:
    if difference := first_difference(first, second):
        raise UsageError(
            f"these results cannot be joined ({difference}). If one label has two meanings, "
            "relabel one of them first"
        )
    return extended(first, second)


def settings(record: Record, kind: str) -> pd.DataFrame:
    """By label: the options that differ among the entries with one target, as in a grid."""
    entries, found = record[kind], dict[str, dict[str, Any]]()
    for entry in (x for x in entries if x["target"]):
        alike = [x["options"] for x in entries if x["target"] == entry["target"]]
        for name, value in entry["options"].items():
            if name != "budget" and any(other.get(name) != value for other in alike):
                is_plain = not isinstance(value, list | dict)
                found.setdefault(name, {})[entry["label"]] = (
                    value if is_plain else json.dumps(value)
                )
    return pd.DataFrame(found)


def _require_known(record: Record, kind: str, given: Iterable[Any]) -> None:
    known = dict.fromkeys(x for request in record["requests"] for x in request[kind])
    for value in given:
        if value not in known:
            raise UsageError(unknown(_KINDS[kind], value, known))
