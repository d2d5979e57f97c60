"""Mistakes that the user can put right, and the wording that they share."""

from collections.abc import Iterable
from difflib import get_close_matches


class UsageError(ValueError):
    """The command prints this message alone, with no traceback, and exits 2."""


def unknown(kind: str, name: object, known: Iterable[object]) -> str:
    """Say that `name` is no known `kind`, with the nearest match or else the choices."""
    choices = {str(choice).casefold(): str(choice) for choice in known}
    if close := get_close_matches(str(name).casefold(), choices, n=1):
        return f"unknown {kind} {name!r}; did you mean {choices[close[0]]!r}?"
    shown = list(choices.values())
    listing = ", ".join(shown[:30]) + (", ..." if len(shown) > 30 else "")
    return f"unknown {kind} {name!r}; " + (f"choose from {listing}" if shown else "there are none")
