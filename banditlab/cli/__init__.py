"""The `banditlab` command: parsing and printing only. Heavy imports wait until they are needed."""

import sys
import warnings
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from banditlab.errors import UsageError
from banditlab.version import __version__

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def main() -> None:
    sys.path.append("")  # so that module:Class finds a module in the working folder
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda text, *_, **__: print(f"Warning: {text}", file=sys.stderr)
            app(prog_name="banditlab")
    except UsageError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"banditlab {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Simulate contextual bandits and compare agents by their regret."""


def _specs(flag: str, default: str) -> typer.models.OptionInfo:
    help_text = "A name, then ,option=value pairs. Repeat it to compare several."
    return Option(flag, metavar="SPEC", help=f"{help_text} [default: {default}]")


@app.command()
def run(
    file: Annotated[Path | None, Argument(help="An experiment file; flags override it.")] = None,
    agents: Annotated[list[str] | None, _specs("--agent", "bbb-thompson")] = None,
    envs: Annotated[list[str] | None, _specs("--env", "mushroom")] = None,
    steps: Annotated[int | None, Option(help="Rounds in each run. [default: 50000]")] = None,
    seeds: Annotated[int | None, Option(help="Runs of each agent. [default: 5]")] = None,
    first_seed: Annotated[int | None, Option(help="Seeds count up from here. [default: 0]")] = None,
    delay: Annotated[int | None, Option(help="Rounds that a reward is late. [default: 0]")] = None,
    batch: Annotated[int | None, Option(help="Rounds between updates. [default: 1]")] = None,
    jobs: Annotated[int | None, Option(help="Worker processes. [default: one a core]")] = None,
    out: Annotated[Path | None, Option(help="The run folder. [default: under runs/out/]")] = None,
    as_json: Annotated[bool, Option("--json", help="Print only JSON.")] = False,
) -> None:
    """Play agents on environments, print their regret, and save the curves and a plot."""
    from banditlab.cli.printing import print_json, print_summary
    from banditlab.harness.experiment import make_experiment, read_settings
    from banditlab.harness.runner import execute, prepare

    flags = {
        "agents": agents,
        "env": envs,
        "steps": steps,
        "seeds": seeds,
        "first_seed": first_seed,
        "delay": delay,
        "batch": batch,
    }
    settings = read_settings(file) if file else {}
    settings |= {name: value for name, value in flags.items() if value is not None}
    with redirect_stdout(sys.stderr):  # standard output is for the result alone
        experiment = make_experiment(**settings)
        record = prepare(experiment, progress=True)
        out = out or Path("runs", "out", record["fingerprint"][:10])
        results = execute(experiment, record, out, jobs, progress=True)
    (print_json if as_json else print_summary)(results)
    print(f"Saved the curves, summary.csv and regret.png in {out}", file=sys.stderr)


@app.command()
def plot(
    folder: Annotated[Path, Argument(metavar="DIR", help="A run folder.")],
    out: Annotated[Path | None, Option(help="The picture to write. [default: in DIR]")] = None,
    metric: Annotated[str | None, Option(help="regret, realised_regret or reward.")] = None,
    log: Annotated[bool, Option("--log", help="Use a logarithmic vertical axis.")] = False,
) -> None:
    """Draw the curves of a run folder."""
    from banditlab.harness.folder import load_results

    results = load_results(folder)
    if out and out.exists():
        raise UsageError(f"{out} exists already; choose another name or delete it")
    out = out or folder / f"{metric or 'regret'}{'-log' * log}.png"
    try:
        results.save_plot(out, metric=metric, log=log)  # type: ignore[arg-type]
    except OSError as error:
        raise UsageError(f"cannot write {out}: {error.strerror}") from None
    print(out)


@app.command("list")
def list_built_ins(
    name: Annotated[str | None, Argument(help="Explain the options of this one.")] = None,
) -> None:
    """Show the agents and environments, with their options and defaults."""
    from banditlab.cli.printing import print_catalogue

    print_catalogue(name)
