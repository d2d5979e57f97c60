"""From a table to a log."""

import re
from collections.abc import Iterator
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from banditlab.data.candidates import ArmTable
from banditlab.data.reading.cells import MISSING_LABELS, Column, as_text, find_column, simplified
from banditlab.data.reading.opening import open_source
from banditlab.data.reading.records import known_names
from banditlab.data.reading.selection import Selection, require_filled, require_named
from banditlab.data.reading.sources import Source, naming
from banditlab.data.typing.availability import Offers
from banditlab.data.typing.frames import other_columns
from banditlab.data.typing.inference import infer_features
from banditlab.data.typing.targets import class_indices, require_distinct, sorted_classes
from banditlab.data.typing.times import read_times
from banditlab.errors import UsageError, unknown
from banditlab.limits import MOST_ARMS, MOST_LOG_CELLS, MOST_WEIGHT
from banditlab.offline import vowpal
from banditlab.offline.logged import AN_OUTCOME, Logged
from banditlab.offline.mending import mended, propensity_columns
from banditlab.offline.options import LogOptions
from banditlab.offline.samples import numbered_units
from banditlab.outcomes import PREFIX, require_outcome_name
from banditlab.threads import one_thread

_COST_NAME = re.compile(
    r"(^|[\W_])(costs?|loss|latency|errors?|churn(ed)?|died|deaths?|complaints?|delay)$", re.I
)
_FEWEST_PLAYS = 5  # of an arm that is spelled as a missing value is


def read(table: object, options: LogOptions) -> Logged:
    with naming(table):
        form = vowpal.form_of(table, options)
    with one_thread():  # Vowpal Wabbit wrote a decision's features before it chose
        return mended(_as_given(table, form, options), options.keep, form == "table")


def _as_given(table: object, form: str, options: LogOptions) -> Logged:
    arms = None
    if options.arm_features is not None:
        arms = ArmTable.read(options.arm_features, options.action, options)
        options = options.model_copy(update={"arms": arms.names})
    with naming(table):
        if form != "table":
            source, options, candidates, names = vowpal.as_table(table, form, options)
            logged = read_source(source, options, candidates or arms)
            if names:
                tagged = logged.arm_table and replace(logged.arm_table, names=names)
                logged = replace(logged, arm_names=names, arm_table=tagged)
            logged = replace(logged, outcome="reward")
        else:
            wanted = _targets(options) + ([options.available] if options.available else [])
            logged = read_source(open_source(table, wanted, options), options, arms)
    if isinstance(table, pd.DataFrame):
        return replace(logged, index=table.index[logged.kept])
    return replace(logged, source=str(table)) if isinstance(table, str | PathLike) else logged


def read_source(source: Source, options: LogOptions, arms: ArmTable | None = None) -> Logged:
    if arms:
        own = known_names(source.names)
        options = options.keeping(lambda x: simplified(x) in own or not arms.owns(x))
    table = Selection(source, options, _targets(options), options.spellings(MISSING_LABELS))
    roles = {role: find_column(name, source.names) for role, name in options.roles.items()}
    for role, name in roles.items():
        if name in table.targets:
            raise UsageError(f"{role}={name} names the action, the reward or the propensity")
    with table.numbering_rows():
        return _read_rows(table, options, roles, arms)


def _targets(options: LogOptions) -> list[str]:
    names = [options.action, options.reward]
    return [*names, options.propensity] if isinstance(options.propensity, str) else names


def _read_rows(
    table: Selection, options: LogOptions, roles: dict[str, str], arms: ArmTable | None
) -> Logged:
    (action, taken), (reward, paid), *propensity = table.targets.items()
    given = dict(zip(roles, table.columns(list(roles.values())), strict=True))
    played, codes = sorted_classes(_actions(action, taken, options))
    offers = None
    if "available" in roles:
        offers = Offers.read(roles["available"], given["available"], [*played, *options.arms])
    names = _arm_names(action, played, offers, options.arms)
    actions = arm_indices(played, codes, names, f"the action {action!r}")

    available = offers and _available(offers, names, actions)
    weights = None
    if "weight" in roles:
        weights = _weights(roles["weight"], _filled(table, roles["weight"], given["weight"]))

    left_out = dict(_of_the_arms(table, arms, actions))
    left_out |= {name: f"the {role.split()[0]} column" for role, name in roles.items()}
    outcomes = _outcomes(table, options, roles)
    left_out |= dict.fromkeys(outcomes, AN_OUTCOME)
    found, notes = {}, []
    if not propensity and table.source.is_strict:
        kept = table.positions(options.keep)
        found = propensity_columns(
            table, actions, available, weights, {*kept, *table.positions(options.drop)}
        )
        left_out |= dict.fromkeys(found, "the propensity")
    numbers = [reward] * (not options.success) + [name for name, _ in propensity]
    if not options.success:
        table.readings(
            reward, paid, ". If it holds labels, name the good one with the option success"
        )
    features, values = infer_features(table, numbers, left_out)
    rewards = (
        _successes(reward, paid, options) if options.success else require_filled(reward, values[0])
    )
    propensities = _from_number(options.propensity, len(actions))
    if propensity:
        propensities = _from_column(*propensity[0], require_filled(numbers[-1], values[-1]))
    elif found and propensities is None:
        name, (column, chances) = next(iter(found.items()))
        propensities = _from_column(name, column, require_filled(name, chances))
        notes.append(f"The column {name!r} is taken as the propensity; keep={name} overrules that.")
    units = {roles[role]: column for role, column in given.items() if role.startswith("unit")}
    return Logged(
        source="a table",
        outcome=f"{reward} saved" if options.cost else reward,
        features=features,
        columns=other_columns(table, features.encoder, names).drop(columns=list(found)),
        arm_names=names,
        arm_table=arms,
        actions=actions,
        rewards=0.0 - rewards if options.cost else rewards,
        outcomes={name.removeprefix(PREFIX): values for name, values in outcomes.items()},
        given_propensities=propensities,
        available=available,
        weights=weights,
        units=_units(units, options) if units else None,
        times=read_times(roles["time"], given["time"]) if "time" in roles else None,
        roles=roles,
        kept=table.keep,
        place_of=table.source.place_of,
        notes=notes,
        reading_cautions=list(_might_be_a_cost(reward, options)),
    )


def _outcomes(
    table: Selection, options: LogOptions, roles: dict[str, str]
) -> dict[str, np.ndarray]:
    names = [find_column(name, table.source.names) for name in options.outcomes]
    names += [x for x in table.source.names if x.startswith(PREFIX) and table.source.is_strict]
    for name in (names := list(dict.fromkeys(names))):
        require_outcome_name(name.removeprefix(PREFIX))
        if name in table.targets or name in roles.values():
            raise UsageError(f"outcomes names {name!r}, which has another part in the log")
    return {x: _filled(table, x, y) for x, y in zip(names, table.columns(names), strict=True)}


def _filled(table: Selection, name: str, column: Column) -> np.ndarray:
    return require_filled(name, table.number_reader.settle(name, table.readings(name, column)))


def _successes(name: str, column: Column, options: LogOptions) -> np.ndarray:
    missing = options.spellings(MISSING_LABELS)
    labels, codes = sorted_classes(require_named(f"the reward {name!r}", as_text(column, missing)))
    if min(good := class_indices(list(options.success), labels)) < 0:
        raise UsageError(
            f"success has the {unknown('label', options.success[good.argmin()], labels)}"
        )
    return 1.0 * np.isin(codes, good)


def _might_be_a_cost(reward: str, options: LogOptions) -> Iterator[str]:
    if _COST_NAME.search(reward) and "cost" not in options.model_fields_set:
        yield (
            f"more of {reward!r} is taken to be better. If less is, set the option cost=true; if "
            "not, cost=false"
        )


def _actions(name: str, column: Column, options: LogOptions) -> pa.Array:
    """NA or null is an arm if it is listed, or played too often to be a slip."""
    counts = pc.value_counts(as_text(column, options.spellings(frozenset([""]))).drop_null())
    least = max(_FEWEST_PLAYS, len(column) / max(len(counts), 1) / 10)
    arms = [x["values"] for x in counts.to_pylist() if x["counts"] >= least] + list(options.arms)
    missing = options.spellings(MISSING_LABELS - {arm.lower() for arm in arms})
    return require_named(f"the action {name!r}", as_text(column, missing))


def _arm_names(
    action: str, played: list[str], offers: Offers | None, declared: tuple[str, ...]
) -> list[str]:
    listed = [arm.strip() for arm in declared] or played + (offers.names if offers else [])
    names, _ = sorted_classes(pa.array(listed))
    if not 2 <= len(names) <= MOST_ARMS:
        raise UsageError(
            f"the action {action!r} has {len(names):,} different value(s), and a log needs from 2 "
            f"to {MOST_ARMS:,} arms. Check the column, or list every arm in the option arms"
        )
    require_distinct(f"the action {action!r}", names)
    return names


def arm_indices(names: list[Any], codes: np.ndarray, arms: list[str], subject: str) -> np.ndarray:
    """For each row, the index in `arms` of `names[code]`."""
    found = class_indices(names, arms)[codes]
    if (found < 0).any():
        row = int(found.argmin())
        problem = unknown("arm", names[codes[row]], arms)
        raise UsageError(f"{subject} has, in data row {row + 1}, the {problem}")
    return found


def _from_column(name: str, column: Column, values: np.ndarray) -> np.ndarray:
    if not (isinstance(column, pd.Series) and column.dtype.kind in "iuf"):
        is_percent = pc.match_substring(as_text(column, []), "%").to_numpy(False)
        values = np.where(is_percent, values / 100, values)
    if (wrong := (values <= 0) | (values > 1)).any():
        raise UsageError(
            f"the propensity {name!r} is {values[wrong][0]:g} in data row {wrong.argmax() + 1}. It "
            "is the chance of an action that was taken, so it must be above 0 and at most 1"
        )
    return values


def _from_number(number: object, rows: int) -> np.ndarray | None:
    if not isinstance(number, float):
        return None
    if not 0 < number <= 1:
        raise UsageError(f"propensity={number:g} must be above 0 and at most 1")
    return np.full(rows, number)


def _of_the_arms(
    table: Selection, arms: ArmTable | None, actions: np.ndarray
) -> Iterator[tuple[str, str]]:
    """Columns that were joined on from the arms' table. A row with no action yet lacks them."""
    names = table.source.names if arms and arms.is_lasting else []
    for name in names:
        if arms and arms.owns(name) and name not in table.targets:
            cells = as_text(next(table.columns([name])), table.missing).to_pandas()
            if cells.groupby(actions).nunique().max() <= 1:
                yield name, "a feature of the chosen arm"


def _available(offers: Offers, names: list[str], actions: np.ndarray) -> np.ndarray:
    if len(actions) * len(names) > 5 * MOST_LOG_CELLS:
        raise UsageError(f"with available, rows × arms may be {5 * MOST_LOG_CELLS:,} at most")
    masks = offers.masks(names)
    if not (is_listed := masks[np.arange(len(actions)), actions]).all():
        row = int(is_listed.argmin())
        raise UsageError(
            f"in data row {row + 1} the action is {names[actions[row]]!r}, but {offers.column!r} "
            f"lists only {offers.lists[offers.codes[row]]}"
        )
    return masks


def _weights(name: str, values: np.ndarray) -> np.ndarray:
    if (wrong := (values < 0) | (values > MOST_WEIGHT)).any() or not values.any():
        raise UsageError(
            f"the weight {name!r} is {values[wrong.argmax()]:g} in data row {wrong.argmax() + 1}. "
            f"Weights must be from 0 to {MOST_WEIGHT:g}, and not all 0"
        )
    return values


def _units(columns: dict[str, Column], options: LogOptions) -> np.ndarray:
    """Rows are one unit if they agree in all these columns."""
    cells = {
        x: as_text(y, options.spellings(MISSING_LABELS)).to_pandas() for x, y in columns.items()
    }
    groups = pd.DataFrame(cells).groupby(list(cells), sort=False).ngroup()
    if not (units := numbered_units(groups)).any():
        raise UsageError(
            f"the unit {', '.join(map(repr, cells))} is the same in every row, so no interval is "
            "possible"
        )
    return units
