"""Named outcomes beside the reward, such as a cost or a harm, and limits on their averages."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator

from banditlab.errors import UsageError
from banditlab.limits import LARGEST, MOST_OUTCOMES

PREFIX = "outcome:"
"""In the files that banditlab writes, it leads the name of an outcome's column."""
TOLERANCE = 0.02
"""Spending that passes a budget by this share of it still counts as keeping it."""
_TAKEN = {
    *("reward", "regret", "realised_regret", "cumulative_regret", "uniform_regret", "final_rate"),
    *("env", "agent", "seed", "seconds", "step", "action", "best_mean", "uniform_mean"),
}


def checked_outcomes(given: Any, kind: str = "outcomes") -> dict[str, float]:
    if not isinstance(given, Mapping) or len(given) > MOST_OUTCOMES:
        raise UsageError(
            f"{kind} must give up to {MOST_OUTCOMES} names a number each, as in {{'cost': 0.01}}, "
            f"not be {given!r:.80}"
        )
    found = {}
    for name, value in given.items():
        require_outcome_name(name)
        try:
            found[name] = float(value + 0)  # the sum refuses text
        except (TypeError, ValueError, OverflowError):
            found[name] = float("nan")
        if not abs(found[name]) <= LARGEST:
            raise UsageError(f"in {kind}, {name} must be a finite number, not {value!r:.80}")
    return found


def require_outcome_name(name: Any) -> None:
    if name in _TAKEN or not (
        isinstance(name, str) and name.isprintable() and 0 < len(name) <= 200
    ):
        raise UsageError(f"an outcome cannot be called {name!r:.80}; choose another name")


Limits = Annotated[
    dict[str, float] | None,
    BeforeValidator(lambda given: None if given is None else checked_outcomes(given, "it") or None),
]
