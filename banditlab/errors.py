"""Mistakes that the user can put right, and the wording that they share."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path


class UsageError(ValueError):
    """The command prints this message alone, with no traceback, and exits 2."""

    def __init__(self, message: str) -> None:
        super().__init__(without_passwords(message))


class UnknownDecision(UsageError, LookupError):
    """A reward was sent for an id that no decision has."""


class StoreUnavailable(OSError):
    """A service's store cannot be read or written just now. It is safe to repeat the call."""


class RunsFailed(RuntimeError):
    """Runs raised or died. The command prints this message alone, and exits 1."""


def without_passwords(text: str) -> str:
    """Those in a database's URL, even after it was taken for a path."""
    text = re.sub(r"\b(\w{2,}:[/\\]+[^\s:/@]*):\S*@", r"\1:***@", text)
    return re.sub(r"(?<=[?&]password=)[^\s&'\",]+", "***", text)


@contextmanager
def resumable(folder: Path) -> Iterator[None]:
    """Add to an interruption or a failed write the way to go on."""
    try:
        yield
    except (KeyboardInterrupt, OSError) as stop:
        stop.add_note(f"Finished work is kept in {folder}. Repeat the same command to resume.")
        raise


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise UsageError(
            f"this needs {error.name}; install banditlab with its extra {extra!r}, "
            f"as in pip install '.[{extra}]'"
        ) from None


def unknown(kind: str, name: object, known: Iterable[object]) -> str:
    """Say that `name` is no known `kind`, with the nearest match or else the choices."""
    choices = {str(choice).casefold(): str(choice) for choice in known}
    if close := get_close_matches(str(name).casefold(), choices, n=1):
        return f"unknown {kind} {name!r}; did you mean {choices[close[0]]!r}?"
    shown = list(choices.values())
    listing = ", ".join(shown[:30]) + (", ..." if len(shown) > 30 else "")
    return f"unknown {kind} {name!r}; " + (f"choose from {listing}" if shown else "there are none")
