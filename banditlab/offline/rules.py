"""A few readable rules that come close to an agent's choices: a small policy tree."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from banditlab.agents import access
from banditlab.data.encoding.features import CategoryColumn, NumberColumn
from banditlab.data.typing.targets import class_indices
from banditlab.offline.comparison import Comparison, choices_for
from banditlab.offline.folds import at_random
from banditlab.offline.intervals import Intervals
from banditlab.offline.logged import Logged
from banditlab.offline.overlap import has_learned
from banditlab.offline.pairing import Pairing
from banditlab.offline.scoring import Played, Scorer
from banditlab.offline.training import train

_MOST_ROWS, _THRESHOLDS = 20_000, 200
_SMALLEST, _LEAST_GAIN = 0.02, 0.03  # shares: of the rows, and of what personalising could gain


class _Condition(NamedTuple):
    feature: int
    threshold: float
    is_above: bool


@dataclass(frozen=True)
class _Rule:
    conditions: tuple[_Condition, ...] = ()

    def covers(self, x: np.ndarray) -> np.ndarray:
        met = [(x[:, at] > threshold) == is_above for at, threshold, is_above in self.conditions]
        return np.all([np.ones(len(x), bool), *met], axis=0)

    def split(self, feature: int, threshold: float) -> list["_Rule"]:
        """A condition takes the place of a looser one on the same side of the same feature."""
        sides = (_Condition(feature, threshold, is_above) for is_above in (False, True))
        return [
            _Rule(
                (
                    *(
                        c
                        for c in self.conditions
                        if (c.feature, c.is_above) != (feature, side.is_above)
                    ),
                    side,
                )
            )
            for side in sides
        ]


def rules_table(agent: Any, log: Logged, count: int) -> pd.DataFrame:
    """The rules follow the agent's predictions, and are valued on rewards that it has not seen."""
    units, made_from = log.units, np.arange(len(log))
    valued_on = made_from
    if has_learned(Pairing(agent, log)):
        (fold, _), agent = at_random(len(log), units, 2, seed=0), access.untrained(agent)
        made_from, valued_on = log.in_order[fold.learned[log.in_order]], fold.scored
        train(agent, log, made_from, lambda rows: None)
    pairing, means = Pairing(agent, log), np.zeros(log.allowed.shape)
    arms = class_indices(log.arm_names, pairing.arm_names)
    means[:, arms >= 0] = pairing.means(np.arange(len(log)))[:, arms[arms >= 0]]
    playable = log.playable & (arms >= 0)
    sample = np.random.default_rng(0).permutation(made_from)[:_MOST_ROWS]
    # Where an arm is not available, a rule falls back on others, which are taken as average.
    usual = (means * playable).sum(axis=1, keepdims=True) / playable.sum(
        axis=1, keepdims=True
    ).clip(1)
    gains, x = np.where(playable, means - usual, 0.0)[sample], log.features.rows.take(sample)
    gains[:, ~playable.any(axis=0)] = -np.abs(gains).max() - 1
    rules = _grown(x, gains, count, _readable(log))
    rankings = [gains[rule.covers(x)].sum(axis=0) for rule in rules]

    covering = np.zeros(len(log), int)
    for rows in np.array_split(np.arange(len(log)), 1 + len(log) // _MOST_ROWS):
        features = log.features.rows.take(rows)
        covering[rows] = np.argmax([rule.covers(features) for rule in rules], axis=0)
    chosen = np.where(log.playable, np.array(rankings)[covering], -np.inf).argmax(axis=1)
    scorer = Scorer(log, "dr", None, means, units)
    choices = choices_for(scorer, {"rules": Played(chosen[:, None] == np.arange(len(arms)))})
    whole = Comparison(
        scorer, choices, "logged", scorer.sample(valued_on), Intervals.of(log.rewards, False)
    )
    lines = []
    for index, (rule, ranking) in enumerate(zip(rules, rankings, strict=True)):
        own = scorer.sample(valued_on[covering[valued_on] == index])
        words = _worded(rule, log), log.arm_names[ranking.argmax()]
        lines.append((*words, len(own) / len(whole.sample), *_figures(replace(whole, sample=own))))
    lines.append(("all the rules together", "", 1.0, *_figures(whole)))
    figures = ["value", "low", "high", "lift", "lift_low", "lift_high"]
    return pd.DataFrame(lines, columns=["rule", "arm", "share", *figures])


def _figures(part: Comparison) -> tuple[float, ...]:
    if (weighed := part.weighed("rules")) is None:
        return (np.nan,) * 6
    return *part.intervals.value(weighed.estimate), *part.lift("rules", "logged", part.intervals)


def _readable(log: Logged) -> list[int]:
    return [
        at for at, name in enumerate(log.features.encoder.feature_names) if " of group " not in name
    ]


def _grown(x: np.ndarray, gains: np.ndarray, count: int, features: list[int]) -> list[_Rule]:
    """Each step makes the split that adds most to the predicted reward."""
    rules, least = [_Rule()], _LEAST_GAIN * (gains.max(axis=1).sum() - gains.sum(axis=0).max())
    while len(rules) < count:
        splits = [
            (*_best_split(x[inside, feature], gains[inside], _SMALLEST * len(x)), at, feature)
            for at, inside in enumerate(rule.covers(x) for rule in rules)
            for feature in features
        ]
        gain, threshold, at, feature = max(splits, key=lambda split: split[0], default=(0, 0, 0, 0))
        if gain <= least:
            break
        rules[at : at + 1] = rules[at].split(feature, threshold)
    return rules


def _best_split(values: np.ndarray, gains: np.ndarray, smallest: float) -> tuple[float, float]:
    order = values.argsort()
    ordered, below = values[order], gains[order].cumsum(axis=0)
    quantiles = ordered[np.arange(1, _THRESHOLDS) * len(values) // _THRESHOLDS]
    thresholds = np.unique([float(f"{value:.3g}") for value in quantiles]).astype(np.float32)
    sizes = ordered.searchsorted(thresholds, side="right")
    totals = below[sizes - 1].max(axis=1) + (below[-1] - below[sizes - 1]).max(axis=1)
    totals = (totals - below[-1].max()) * (
        np.minimum(sizes, len(values) - sizes) >= max(smallest, 1)
    )
    return float(totals.max()), float(thresholds[totals.argmax()])


def _worded(rule: _Rule, log: Logged) -> str:
    encoder, parts = log.features.encoder, []
    owners = [column for column in encoder.columns for _ in column.feature_names]
    for feature, threshold, is_above in rule.conditions:
        name, column = encoder.feature_names[feature], owners[feature]
        if isinstance(column, NumberColumn) and name == column.name and column.origin:
            parts.append(f"{name} {'>' if is_above else '≤'} {column.origin + threshold:.15g}")
        elif name == column.name:
            parts.append(f"{name} {'>' if is_above else '≤'} {threshold:.6g}")
        elif isinstance(column, CategoryColumn) and name.startswith(f"{column.name}="):
            level = name.removeprefix(f"{column.name}=")
            parts.append(f"{column.name} is {'' if is_above else 'not '}{level}")
        elif threshold == 0:
            parts.append(name if is_above else f"not ({name})")
        else:
            parts.append(f"{name} {'>' if is_above else '≤'} {threshold:.6g}")
    return " and ".join(parts) or "always"
