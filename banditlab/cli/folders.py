"""The commands that read a run folder."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from banditlab.cli.flags import Folder
from banditlab.errors import UsageError

_METRIC = "regret, realised_regret, reward, or the name of an outcome."


def plot(
    folder: Folder,
    out: Annotated[Path | None, Option(help="The picture to write. [default: in DIR]")] = None,
    metric: Annotated[str | None, Option(help=_METRIC)] = None,
    per_round: Annotated[bool, Option("--per-round", help="Draw the mean for one round.")] = False,
    log: Annotated[bool, Option("--log", help="Use a logarithmic vertical axis.")] = False,
    size: Annotated[
        tuple[float, float] | None, Option(metavar="WIDTH HEIGHT", help="In inches.")
    ] = None,
) -> None:
    """Draw the curves of a run folder."""
    from banditlab.files import slug
    from banditlab.harness.results.folder import load_results

    results = load_results(folder)
    suffix = "-per-round" * per_round + "-log" * log
    name = metric or "regret"
    with _writing(
        out, folder / f"{name if name.isidentifier() else slug(name)}{suffix}.png"
    ) as path:
        results.save_plot(path, metric=metric, log=log, per_round=per_round, size=size)


def report(
    folder: Folder,
    out: Annotated[Path | None, Option(help="The page to write. [default: in DIR]")] = None,
) -> None:
    """Write one HTML page with a run folder's plots, tables and settings."""
    from banditlab.files import write_file
    from banditlab.harness.results.folder import load_results
    from banditlab.harness.results.report import render_report

    results = load_results(folder)
    with _writing(out, folder / "report.html") as path:
        write_file(path, render_report(results))


def table(
    folder: Folder,
    form: Annotated[str, Option("--format", help="markdown or latex.")] = "markdown",
    spread: Annotated[str, Option(help="interval, se (the standard error) or none.")] = "interval",
    normalised: Annotated[
        bool, Option("--normalised", help="Scale regret so that uniform play has 100.")
    ] = False,
    rank: Annotated[bool, Option("--mean-rank", help="Add each agent's mean rank.")] = False,
    ranks: Annotated[
        bool, Option("--ranks", help="Print instead how often each agent beats each other.")
    ] = False,
    tests: Annotated[
        bool, Option("--tests", help="Print instead paired tests, with Holm's correction.")
    ] = False,
    against: Annotated[
        str | None, Option(metavar="AGENT", help="Test only this agent against the others.")
    ] = None,
    metric: Annotated[str | None, Option(help=_METRIC)] = None,
) -> None:
    """Print a run folder's agents × environments, with the best marked, for a paper."""
    from banditlab.harness.results.folder import load_results

    if sum([tests or bool(against), ranks, normalised or rank or spread != "interval"]) > 1:
        raise UsageError("--tests and --ranks each print a table of their own; give one alone")
    results = load_results(folder)
    if tests or against:
        print(results.paired_tests(form, against=against, metric=metric), end="")
    elif ranks:
        print(results.ranks(form, metric=metric), end="")
    else:
        chosen: Any = {"spread": spread, "normalised": normalised, "rank": rank, "metric": metric}
        print(results.table(form, **chosen), end="")


def require_new(path: Path) -> None:
    """That it does not exist and can be written. Call it before the work, so that none is lost."""
    if path.exists():
        raise UsageError(f"{path} exists already; choose another name or delete it")
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    try:
        with tempfile.TemporaryFile(dir=folder):
            pass
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None


@contextmanager
def _writing(given: Path | None, default: Path) -> Iterator[Path]:
    if given:
        require_new(given)
    try:
        yield given or default
    except OSError as error:
        raise UsageError(f"cannot write {given or default}: {error.strerror}") from None
    print(given or default)
