"""Numbers as people read them."""

import math


def interval(low: float, high: float) -> str:
    return "-" if math.isnan(low) else f"{number(low)} to {number(high)}"


def number(value: float) -> str:
    if math.isnan(value):
        return "-"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def estimate_cells(
    value: float, low: float, high: float, precision: float, sign: str = ""
) -> list[str]:
    """A value and its interval, with the decimals that give `precision` two digits."""
    decimals = max(0, 1 - math.floor(math.log10(precision))) if precision > 0 else 3
    shown = [f"{x:{sign}z,.{decimals}f}" for x in (value, low, high)]
    return ["-" if math.isnan(value) else shown[0], f"{shown[1]} to {shown[2]}"]
