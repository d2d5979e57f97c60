"""What each arm pays on each row of a table."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from banditlab.data.reading.cells import category_text, level_key, match_level, readings
from banditlab.data.reading.numbers import require_usable
from banditlab.errors import UsageError, unknown
from banditlab.limits import MOST_ARMS

Payoff = float | list[float]
"""A reward, or a list of equally likely ones."""
USE_A_LOG = "For a log of single actions, use banditlab evaluate, or read_log"
PayoffTable = Mapping[str, Mapping[str, Payoff] | Sequence[Payoff]]


@dataclass(frozen=True)
class Targets:
    arm_names: list[str]
    payoffs: np.ndarray
    """Cases × arms: the mean rewards."""
    cases: np.ndarray
    """The case of each row."""
    lotteries: dict[int, list[list[float]]] = field(default_factory=dict)
    """For each case with random rewards, every arm's equally likely ones."""
    outcomes: dict[str, np.ndarray] = field(default_factory=dict)
    """Each is rows × arms."""
    allowed: np.ndarray | None = None
    """Rows × arms, unless all are."""


def from_label(name: str, text: pa.Array, table: PayoffTable | None) -> Targets:
    classes, cases = _label_classes(name, text)
    if table is None:
        return Targets(classes, np.eye(len(classes)), cases)
    by_class = {_payoff_class(key, classes): row for key, row in table.items()}
    if absent := [label for label in classes if label not in by_class]:
        raise UsageError(f"payoffs needs an entry for the class {absent[0]!r}")
    named = [
        row if isinstance(row, Mapping) else {str(arm): cell for arm, cell in enumerate(row)}
        for row in by_class.values()
    ]
    arms = list(named[0])
    if any(set(row) != set(arms) for row in named):
        raise UsageError("payoffs must give every class the same arms")
    _require_arms(len(arms), "payoffs")
    rows = [named[list(by_class).index(label)] for label in classes]
    outcomes = [[np.ravel(row[arm]).tolist() for arm in arms] for row in rows]
    if not all(all(row) for row in outcomes):
        raise UsageError("payoffs has an empty list of rewards")
    means = np.array([[np.mean(cell) for cell in row] for row in outcomes])
    lotteries = {case: row for case, row in enumerate(outcomes) if max(map(len, row)) > 1}
    return Targets(arms, means, cases, lotteries)


def from_rewards(
    columns: dict[str, np.ndarray], arms: list[str], outcomes: dict[str, list[str]], has_gaps: bool
) -> Targets:
    """`arms` and `outcomes` name some of `columns`. With `has_gaps`, an empty cell masks an arm."""
    _require_arms(len(arms), "rewards")
    for name, values in columns.items():
        require_usable(name, values)
        if np.isnan(values).any() and not has_gaps:
            raise UsageError(
                f"the {'reward' if name in arms else 'outcome'} column {name!r} has no value in "
                f"data row {np.isnan(values).argmax() + 1}. Every arm's must be known: fill it in, "
                f"remove the row, or set unavailable=true. {USE_A_LOG}"
            )
    tables = np.array([[columns[x] for x in own] for own in (arms, *outcomes.values())])
    allowed = ~np.isnan(tables).any(axis=0).T
    if not (has_arm := allowed.any(axis=1)).all():
        raise UsageError(f"data row {has_arm.argmin() + 1} has no arm with all its values")
    payoffs, *others = np.ascontiguousarray(np.nan_to_num(tables).transpose(0, 2, 1))
    if (
        len(payoffs) > 5
        and payoffs[-1].any()
        and np.allclose(payoffs[-1], payoffs[:-1].sum(0), atol=0)
    ):
        raise UsageError("the last row holds the sums of the reward columns; remove it")
    named, masks = dict(zip(outcomes, others, strict=True)), None if allowed.all() else allowed
    return Targets(arms, payoffs, np.arange(len(payoffs)), outcomes=named, allowed=masks)


def sorted_classes(text: pa.Array) -> tuple[list[str], np.ndarray]:
    """The classes in order, and the index of each row's. As numbers, 1 and 1.0 are one class."""
    text = category_text(text)
    levels = pc.unique(text)
    values = next(iter(readings(levels).values()), None)
    spellings = {re.sub(r"[.,]0+$", "", level) for level in levels.to_pylist()}
    if values is not None and len(set(values)) < len(spellings):  # 1.1 and 1.10 may be two classes
        values = None
    if values is None:
        keys = np.array(list(map(level_key, levels.to_pylist())), object)
        _, first, of_level = np.unique(keys, return_index=True, return_inverse=True)
        classes = np.array(levels.to_pylist(), object)[first]
    else:
        _, first, of_level = np.unique(values, return_index=True, return_inverse=True)
        classes = np.array([_whole(levels[index].as_py(), values[index]) for index in first])
    return classes.tolist(), of_level[pc.index_in(text, levels).to_numpy()]


def class_for(name: object, classes: Collection[str]) -> str | None:
    """The class that is `name`, however software has respelled it."""
    if (label := str(name).strip()) in classes:
        return label
    by_key = {level_key(label): label for label in classes}
    return by_key.get(match_level(level_key(label), by_key))


def class_indices(names: Sequence[object], classes: list[str]) -> np.ndarray:
    """The position of each name among `classes`, or -1."""
    index: dict[str | None, int] = {label: position for position, label in enumerate(classes)}
    return np.array([index.get(class_for(name, classes), -1) for name in names], int)


def require_distinct(subject: str, classes: list[str]) -> None:
    seen: dict[str, str] = {}
    for label in classes:
        other = seen.setdefault(label.casefold().rstrip("."), label)
        if len(label) > 1 and other != label:
            raise UsageError(
                f"{subject} has both {other!r} and {label!r}; "
                "spell them alike, or rename one if they are different"
            )


def _whole(label: str, value: float) -> str:
    """Without the ".0" that software adds to a whole number."""
    found = re.fullmatch(r"(-?\d+)[.,]0+", label)
    return found[1] if found and int(found[1]) == value else label


def _label_classes(name: str, text: pa.Array) -> tuple[list[str], np.ndarray]:
    classes, cases = sorted_classes(text)
    if len(classes) < 2:
        raise UsageError(
            f"the label {name!r} has the single class {classes[0]!r}, so there is nothing to "
            "choose between; name a column with two classes or more"
        )
    values = next(iter(readings(pa.array(classes)).values()), None)
    is_measurement = values is not None and (values % 1).any() and len(classes) > 20
    if len(classes) > MOST_ARMS or is_measurement or len(classes) == len(text) > 20:
        reason = "a measurement" if is_measurement else "an id"
        if len(classes) > MOST_ARMS and not is_measurement:
            reason = f"too many (the limit is {MOST_ARMS:,})"
        raise UsageError(
            f"the label {name!r} has {len(classes):,} different values in {len(text):,} rows, "
            f"which is {reason}, and each would be an arm. Name a column of classes, or give "
            "a reward column for each arm with the option rewards"
        )
    require_distinct(f"the label {name!r}", classes)
    return classes, cases


def _payoff_class(key: str, classes: list[str]) -> str:
    if label := class_for(key, classes) or class_for(key.lower(), classes):
        return label
    raise UsageError(f"payoffs: {unknown('class', key, classes)}")


def _require_arms(arms: int, option: str) -> None:
    if not 2 <= arms <= MOST_ARMS:
        raise UsageError(f"{option} must name from 2 to {MOST_ARMS:,} arms, not {arms:,}")
