"""Saying whether a service helps, to someone who is no statistician."""

from typing import Any

from banditlab.display.numbers import number
from banditlab.store.settings import Settings

_HOWEVER_OFTEN = "That range holds with 95% confidence, however often you look."
_UNITS = {"week": 604_800, "day": 86_400, "hour": 3600, "minute": 60, "second": 1}


def headline(status: dict[str, Any], known: Settings) -> list[str]:
    """The first sentence is the answer."""
    if known.holdout or status["lift_over_holdout"]:
        gets = "random choices" if known.control is None else f"“{known.control}”"
        other, lift, base = (
            f"the holdout, which gets {gets}",
            status["lift_over_holdout"],
            status["holdout_reward"],
        )
        advice = []
    else:
        other, lift = "choosing at random", status["lift"]
        base = lift and status["mean_reward"] - lift["value"]
        advice = ["For a surer figure, give the service a holdout."]
    if not status["closed"]:
        return [
            "It is too early to tell whether it helps.",
            "No decision's reward window has closed yet.",
        ]
    earned = base + lift["value"] if lift else status["mean_reward"]
    rows = 1 if abs(earned) >= 0.995 else 100 if abs(earned) >= 0.01 else 1000
    per = "a decision" if rows == 1 else f"per {rows:,} decisions"
    is_unclear = not lift or lift["low"] <= 0 <= lift["high"]
    # A range that is wider than what is earned would only bewilder.
    if not lift or (is_unclear and lift["high"] - lift["low"] > 2 * abs(earned)):
        so_far = f"So far it earns {number(rows * earned)} {per}."
        return [f"It is too early to tell whether it beats {other}.", " ".join([so_far, *advice])]
    value, low, high = (lift[end] for end in ("value", "low", "high"))
    span = f"{_signed(rows * low)} to {_signed(rows * high)} {per}"
    span += f" ({low / base:+.0%} to {high / base:+.0%})" if base > 0 and earned >= 0 else ""
    details = [f"It earns {number(rows * earned)} {per}, against {number(rows * base)}."]
    details += [f"The true difference is {span}.", _HOWEVER_OFTEN, *advice]
    if is_unclear:
        return [f"It cannot yet be told from {other}.", " ".join(details)]
    way = "more" if value > 0 else "less"
    percent = f", or {abs(value) / base:.0%} {way}," if base > 0 and earned >= 0 else ""
    return [
        f"It earns {number(rows * abs(value))} {way} {per}{percent} than {other}.",
        " ".join(details),
    ]


def duration(seconds: float) -> str:
    unit = next(
        (x for x, size in _UNITS.items() if seconds >= size and not seconds % size), "second"
    )
    count = seconds / _UNITS[unit]
    return f"{count:,.10g} {unit}" + "s" * (count != 1)


def _signed(value: float) -> str:
    return "+" * (value > 0) + number(value).replace("-", "−")
