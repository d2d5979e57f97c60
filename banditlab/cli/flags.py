"""Flags that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

_SPEC = (
    "A name from `banditlab list`, or file.py:Class; then any ,option=value pairs. "
    "Repeat the flag for several."
)

Agents = Annotated[
    list[str] | None,
    Option(
        "--agent",
        metavar="SPEC",
        help=f"{_SPEC} [default: auto, or on a built-in problem bbb-thompson]",
    ),
]
Envs = Annotated[
    list[str] | None, Option("--env", metavar="SPEC", help=f"{_SPEC} [default: mushroom]")
]
Budget = Annotated[
    list[str] | None,
    Option(metavar="OUTCOME=LIMIT", help="The most that a round may have on average. Repeat it."),
]
Jobs = Annotated[int | None, Option(help="Worker processes. [default: one a core]")]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Play the runs on this Dask scheduler.")
]
Out = Annotated[Path | None, Option(help="The folder to write. [default: under runs/out/]")]
Json = Annotated[bool, Option("--json", help="Print only JSON.")]
Folder = Annotated[Path, Argument(metavar="DIR", help="A run folder.")]
