"""Allowing for what a log shows of itself: its propensity, its units, and outcomes in its context.

Each step says what it did in one line, with the option that overrules it.
"""

import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from banditlab.data.reading.cells import Column, find_column, simplified
from banditlab.data.reading.selection import Selection
from banditlab.data.typing.suspects import giving_away, recoding
from banditlab.errors import UsageError
from banditlab.offline.dependence import copies, unit_column
from banditlab.offline.diagnosis import unbalanced
from banditlab.offline.logged import OUTCOME, Logged

_PROPENSITY = re.compile(
    r"((action|arm|offer|treatment|assignment|selection|choice|logged|logging) ?)?"
    r"(propensity( ?score)?|p ?score|p|prob|probability|chance)"
)
_OUTCOME = re.compile(
    "open|click|view|visit|seen|read|watch|bought|purchas|conver|order|cart|spen[dt]|revenue|respon"
    "|engag|redeem|deliver|dwell|duration|minutes|seconds|time on|after|^post"
)
_CANNOT_FOLLOW = re.compile(
    r"(^|[ .])(age|sex|gender|country|region|city|state|device|browser|platform|tenure|hour"
    r"|(week)?day|week|month|year|date)$"
)


def propensity_columns(
    table: Selection,
    actions: np.ndarray,
    available: np.ndarray | None,
    weights: np.ndarray | None,
    skipped: Collection[int],
) -> dict[str, tuple[Column, np.ndarray]]:
    """Those that plainly hold the chance of the action taken, with their cells and values.

    That is one which `decide` could have written; or one with a like name, whose inverses average
    to the number of arms.
    """
    found, arms = {}, len(np.unique(actions)) if available is None else available.sum(axis=1)
    for position, name in enumerate(table.source.names):
        if _PROPENSITY.fullmatch(simplified(name)) and not (
            position in skipped or name in table.targets
        ):
            with suppress(UsageError):  # it holds no numbers
                column = next(table.columns([name]))
                readings = table.readings(name, column).values()
                values = min(readings, key=lambda x: float(np.nanmax(x, initial=0)))
                if (
                    not ((values > 0) & (values <= 1) | np.isnan(values)).all()
                    or np.isnan(values).all()
                ):
                    continue
                ratios = 1 / values / arms
                gap = abs(np.average(ratios, weights=weights) - 1)
                if (
                    simplified(name) == "propensity"
                    or gap < 0.03 + 4 * ratios.std() / len(ratios) ** 0.5
                ):
                    found[name] = column, values
    return dict(sorted(found.items(), key=lambda item: simplified(item[0]) != "propensity"))


def mended(log: Logged, keep: Collection[str], may_have_outcomes: bool) -> Logged:
    kept = {find_column(name, log.columns) for name in keep}
    log = _with_units(log, kept)
    return _without_outcomes(log, kept) if may_have_outcomes else log


def _with_units(log: Logged, kept: Collection[str]) -> Logged:
    if log.units is not None and log.units.max() < 0.95 * len(log):
        return log
    if found := unit_column(log):
        if found[0] in kept:
            return log
        name, units = found
        note = (
            f"Rows that share their {name!r} are alike, so its {units.max() + 1:,} values are "
            f"taken as the units; keep={name} overrules that."
        )
        features, roles = log.features.without({name: "the unit"}), log.roles | {"unit": name}
        return replace(log, features=features, units=units, roles=roles, notes=[*log.notes, note])
    if (groups := copies(log)) is not None:
        note = (
            f"Rows are repeated, so each of their {groups.max() + 1:,} groups is taken as one "
            "unit. Remove any duplicates, or name what rows share with the option unit."
        )
        return replace(log, units=groups, notes=[*log.notes, note])
    return log


def _without_outcomes(log: Logged, kept: Collection[str]) -> Logged:
    """With true propensities no column is needed, so to leave one out can cost only precision."""
    telling = dict.fromkeys(
        giving_away(log.features, log.actions, log.rewards), "gives the reward away"
    )
    if log.given_propensities is None:  # then the column may be what swayed the actions
        telling |= dict.fromkeys(recoding(log.features, log.actions), "only renames the action")
        cautions = [
            f"the column {name!r} {why}. If it is known only after the action, leave it out with "
            f"the option drop; if not, name it in keep"
            for name, why in telling.items()
            if name not in kept
        ]
        return replace(log, reading_cautions=log.reading_cautions + cautions)
    telling = {x: why for x, why in telling.items() if not _CANNOT_FOLLOW.search(simplified(x))}
    known = {*telling, *recoding(log.features, log.actions)}
    following = [x for x in unbalanced(log) if x.column not in kept]
    for name in (str(x.column) for x in following):
        if not _CANNOT_FOLLOW.search(simplified(name)):
            telling[name] = "goes with the action more than the propensities allow"
    telling = {name: why for name, why in telling.items() if name not in kept}
    # Any other may as well have swayed the action, and then no estimate is right.
    doubts = (x for x in following if not (x.column in known or _is_like_an_outcome(log, x.column)))
    notes = [
        f"The column {name!r} {why}, so it is taken as an outcome and left out of the context. If "
        f"it was known before the action, set keep={name}."
        for name, why in telling.items()
    ]
    features = log.features.without(dict.fromkeys(telling, OUTCOME))
    return replace(log, features=features, notes=log.notes + notes, misfit=next(doubts, None))


def _is_like_an_outcome(log: Logged, name: Any) -> bool:
    """By its name; or as a flag is, or an amount that is often nothing."""
    column = log.columns[name]
    is_often_nothing = (column.isna() | column.isin([0])).mean() > 0.25
    is_like = _OUTCOME.search(simplified(name)) or is_often_nothing or column.nunique() <= 2
    return bool(is_like) and not _CANNOT_FOLLOW.search(simplified(name))
