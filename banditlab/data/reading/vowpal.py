"""Vowpal Wabbit's logs, in its text and dsjson forms. Both hold costs, which are minus rewards."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, NamedTuple

from banditlab.data.reading.records import fields, parse_json, require_depth
from banditlab.errors import UsageError
from banditlab.limits import LARGEST, MOST_ARMS

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_ACTION = re.compile(r"\d{1,9}", re.ASCII)
_MOST_NAMED = 200  # features that get a column of their own; the rest are items of a list
_MOST_BROKEN = 0.01  # of the lines; with more, it is not just cut short
_UNNAMED = "features"

Record = dict[str, Any]


@dataclass
class Decision:
    context: Record
    action: int
    """Counted from 0."""
    reward: float
    propensity: float
    candidates: list[Record] = field(default_factory=list)
    tags: list[str] = field(default_factory=list)
    available: list[int] | None = None
    weight: float = 1.0
    labels: Record = field(default_factory=dict)
    """What else the line tells of it, which is no feature."""


class Decisions(NamedTuple):
    made: list[Decision]
    skipped: int


@contextmanager
def _on_line(number: int) -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        raise UsageError(f"line {number}: {error}") from None


def _number(value: Any, what: str) -> float:
    if isinstance(value, str) and _NUMBER.fullmatch(value):
        value = float(value)
    if isinstance(value, bool) or not (isinstance(value, int | float) and abs(value) <= LARGEST):
        raise UsageError(f"{what} should be a number within ±{LARGEST:g}, not {str(value)[:40]!r}")
    return float(value)


def _outcome(cost: Any, probability: Any) -> tuple[float, float]:
    if not 0 < (chance := _number(probability, "the probability")) <= 1:
        raise UsageError(f"the probability is {chance:g}, and must be above 0 and at most 1")
    return 0.0 - _number(cost, "the cost"), chance


def _require_few(count: int, what: str) -> None:
    if count > MOST_ARMS:
        raise UsageError(f"{what} is {count:,}, and the limit is {MOST_ARMS:,}")


class _Line(NamedTuple):
    number: int
    is_shared: bool
    actions: list[int]
    """As they are written, with the labelled one first."""
    outcome: tuple[float, float] | None
    tag: str
    features: list[tuple[str, str, Any]]
    """The namespace, the name, and a number, a category, or None for a bare name."""


def read_text(lines: list[str]) -> Decisions:
    runs = groupby(enumerate(lines, 1), key=lambda pair: bool(pair[1].strip()))
    numbered = [list(run) for is_filled, run in runs if is_filled]
    # With no line end, a log that is still being written may stop in the middle of a line.
    if is_cut := len(lines) > 1 and bool(lines[-1].strip()) and not _is_whole(lines[-1]):
        del numbered[-1][-1 if len(numbered) == 1 else 0 :]
    blocks = [[_parse_line(*pair) for pair in run] for run in numbered if run]
    parsed = [line for block in blocks for line in block]
    counts = Counter((x, name) for line in parsed for x, name, v in line.features if v is not None)
    named = {key for key, _ in counts.most_common(_MOST_NAMED)}
    like_examples = sum(len(x) > 1 >= sum(bool(line.outcome) for line in x) for x in blocks)
    if 2 * like_examples > len(blocks) or any(x.is_shared or 0 in x.actions for x in parsed):
        found = [_example(block, named) for block in blocks]
    else:
        found = [_single(line, named) for line in parsed]
    return Decisions([x for x in found if x], found.count(None) + is_cut)


def _is_whole(line: str) -> bool:
    with suppress(UsageError):
        return bool(_parse_line(0, line))
    return False


def _parse_line(number: int, line: str) -> _Line:
    with _on_line(number):
        head, *sections = line.split("|")
        if not sections:
            raise UsageError(f"it has no | before its features: {line.strip()[:60]!r}")
        words, tag = head.split(), ""
        touches_bar = bool(words) and not head[-1].isspace() and ":" not in words[-1]
        if words and (words[-1][0] == "'" or (touches_bar and words != ["shared"])):
            tag = words.pop().lstrip("'")
        features = [feature for section in sections for feature in _parse_namespace(section)]
        if words[:1] == ["shared"] and len(words) == 1:
            return _Line(number, True, [], None, tag, features)
        labels = sorted((word.split(":") for word in words), key=len, reverse=True)
        shape = [len(label) for label in labels]
        if (
            not all(_ACTION.fullmatch(x[0]) for x in labels)
            or set(shape[:1]) - {1, 2, 3}
            or set(shape[1:]) - {1, 2}  # a cost with no probability is of an action not taken
        ):
            raise UsageError(f"its label should be action:cost:probability, not {head[:60]!r}")
        outcome = _outcome(*labels[0][1:]) if 3 in shape else None
        return _Line(number, False, [int(x[0]) for x in labels], outcome, tag, features)


def _parse_namespace(section: str) -> Iterator[tuple[str, str, Any]]:
    words, space, scale = section.split(), _UNNAMED, 1.0
    if words and not section[0].isspace():
        space, has_scale, given = words.pop(0).partition(":")
        scale = _number(given, f"the scale of {space!r}") if has_scale else 1.0
    for position, word in enumerate(words):
        name, has_value, given = word.partition(":")
        if has_value and name and given[:1].isalpha() and given.lower() not in ("nan", "inf"):
            yield space, name, given
        elif has_value:
            value = _number(given, f"the value of {name!r}")
            yield space, name or str(position), _number(scale * value, f"the value of {name!r}")
        else:
            key, _, category = name.partition("=")
            yield (space, key, category) if key and category else (space, name, None)


def _record(line: _Line, named: set[tuple[str, str]]) -> Record:
    """A common `name:value` or `name=value` is a field. The rest are listed by namespace."""
    record: Record = {}
    for space, name, value in line.features:
        key, listed = f"{space}.{name}", record.setdefault(f"|{space}", [])
        if (space, name) in named and key not in record:
            record[key] = value
        else:
            listed.append(name if value is None else (name, value))
    return {key: value for key, value in record.items() if value != []}


def _single(line: _Line, named: set[tuple[str, str]]) -> Decision | None:
    if not line.outcome:
        return None
    with _on_line(line.number):
        _require_few(max(line.actions), "its action")
    available = [action - 1 for action in line.actions] if len(line.actions) > 1 else None
    return Decision(_record(line, named), line.actions[0] - 1, *line.outcome, available=available)


def _example(block: list[_Line], named: set[tuple[str, str]]) -> Decision | None:
    context, lines = (_record(block[0], named), block[1:]) if block[0].is_shared else ({}, block)
    chosen = [index for index, line in enumerate(lines) if line.outcome]
    if strays := [x for x in lines if x.is_shared] or [lines[index] for index in chosen[1:]]:
        raise UsageError(
            f"line {strays[0].number}: its example has a second label or shared line. Put a blank "
            "line between examples; or, with one line for each decision, count actions from 1"
        )
    if not chosen:
        return None
    with _on_line(block[0].number):
        _require_few(len(lines), "its number of candidates")
    candidates, outcome = [_record(line, named) for line in lines], lines[chosen[0]].outcome
    assert outcome
    return Decision(context, chosen[0], *outcome, candidates, [line.tag for line in lines])


def read_dsjson(lines: list[str]) -> Decisions:
    """As in Vowpal Wabbit, a line that is no decision with a cost is passed over."""
    found, broken = list[Decision | None](), list[UsageError]()
    for number, line in enumerate(lines, 1):
        if line.strip():
            try:
                with _on_line(number):
                    event = parse_json(line) if line.lstrip().startswith("{") else {}
            except UsageError as error:
                event = {}
                broken.append(error)
            with _on_line(number):
                found.append(_event(event))
    if len(broken) > max(1, _MOST_BROKEN * len(found)) or (broken and not any(found)):
        raise broken[0]
    return Decisions([x for x in found if x], found.count(None))


def _event(event: dict) -> Decision | None:
    if "_outcomes" in event or "_label_ca" in event:
        raise UsageError("it is a decision for several slots or a continuous action, not one arm")
    if event.get("_skipLearn") or event.get("a") == [] or "_label_cost" not in event:
        return None
    context, listed, chances = event.get("c"), event.get("a"), event.get("p")
    multi = context.get("_multi") if isinstance(context, dict) else None
    if not (isinstance(multi, list) and multi and all(isinstance(x, dict) for x in multi)):
        raise UsageError("it has no list of candidates in c._multi")
    _require_few(len(multi), "its number of candidates")
    if listed is not None and not isinstance(listed, list):
        raise UsageError("a should be a list of actions")
    available = listed and [_position(action, 1, len(multi), "an action in a") for action in listed]
    named = [
        _position(event[key], first, len(multi), key)
        for key, first in (("_labelIndex", 0), ("_label_Action", 1))
        if key in event
    ] or (available or [])[:1]
    if len(set(named)) != 1 or (available and named[0] not in available):
        raise UsageError("_labelIndex, _label_Action and a do not agree on one chosen action")
    chance = event.get("_label_probability")
    if chance is None and available and isinstance(chances, list):
        chance = dict(zip(available, chances, strict=False)).get(named[0])
    if not 0 <= (dropped := _number(event.get("pdrop", 0), "pdrop")) < 1:
        raise UsageError(f"pdrop is {dropped:g}, and must be at least 0 and below 1")
    return Decision(
        _features(context),
        named[0],
        *_outcome(event["_label_cost"], chance),
        candidates=list(map(_features, multi)),
        tags=[str(candidate.get("_tag", "")) for candidate in multi],
        available=available,
        weight=1 / (1 - dropped),
        labels={key: str(event[key]) for key in ("EventId", "Timestamp") if key in event},
    )


def _position(value: Any, first: int, count: int, what: str) -> int:
    if type(value) is not int:
        raise UsageError(f"{what} is {repr(value)[:40]}, and must be a whole number")
    if not 0 <= value - first < count:
        raise UsageError(f"{what} is {str(value)[:40]}, and there are {count} candidates")
    return value - first


def _features(value: Any) -> Record:
    record = dict(fields(_namespaces(value, 1)))
    for name, cell in record.items():
        if isinstance(cell, float) and not math.isnan(cell):
            _number(cell, repr(name))
    return record


def _namespaces(value: Any, depth: int) -> Any:
    """A list of objects is one namespace. A key that starts with _ is no feature, but for _text."""
    require_depth(depth)
    if isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
        pairs = [pair for item in value for pair in item.items()]
        if len(dict(pairs)) == len(pairs):
            value = dict(pairs)
    if not isinstance(value, Mapping):
        return value
    kept = {key: _namespaces(x, depth + 1) for key, x in value.items() if not key.startswith("_")}
    return kept | ({"_text": str(value["_text"]).split()} if "_text" in value else {})
