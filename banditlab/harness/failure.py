"""Why a run has no result. Workers make it, and results keep it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Failure:
    """The last message of a job that raised or died."""

    message: str
    traceback: str = ""
    is_mistake: bool = False
    """Whether it was a `UsageError`, which explains itself."""
