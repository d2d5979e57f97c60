"""The `banditlab` command: parsing and printing only. Heavy imports wait until they are needed."""

import atexit
import gc
import io
import sys
import warnings
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any, NoReturn

import typer

from banditlab.cli import examples, experiments, folders, logs, serving, studies
from banditlab.errors import RunsFailed, UsageError
from banditlab.version import __version__

app = typer.Typer(
    add_completion=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def main() -> None:
    sys.path.append("")  # so that module:Class finds a module in the working folder
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a console may lack ε
    _collect_garbage_rarely()
    with warnings.catch_warnings():
        warnings.showwarning = lambda text, *_, **__: print(f"Warning: {text}", file=sys.stderr)
        app(prog_name="banditlab")


def _collect_garbage_rarely() -> None:
    """Most objects here are the libraries' own. Searching them again and again frees nothing."""
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)  # or Python would search them all on its way out


def _show_version(asked: bool) -> None:
    if asked:
        print(f"banditlab {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Simulate contextual bandits, compare agents, learn from logs, and serve live decisions."""


def _explaining_stops(command: Callable[..., None]) -> Callable[..., None]:
    @wraps(command)
    def explained(**arguments: Any) -> None:
        try:
            command(**arguments)
        except UsageError as error:
            _stop(f"Error: {error}", error, status=2)
        except BrokenPipeError:
            raise
        except (RunsFailed, OSError) as error:
            _stop(f"Error: {error}", error, status=1)
        except KeyboardInterrupt as interruption:
            _stop("Interrupted.", interruption, status=130)

    return explained


def _stop(message: str, cause: BaseException, status: int) -> NoReturn:
    print(message, *getattr(cause, "__notes__", ()), sep="\n", file=sys.stderr)
    sys.exit(status)


_COMMANDS: dict[str, Callable[..., None]] = {
    "run": experiments.run,
    "list": experiments.list_built_ins,
    "plot": folders.plot,
    "report": folders.report,
    "table": folders.table,
    "tune": experiments.tune,
    "evaluate": logs.evaluate,
    "fit": logs.fit,
    "decide": logs.decide,
    "explain": logs.explain,
    "serve": serving.serve,
    "backup": serving.backup,
    "erase": serving.erase,
    "replace-agent": serving.replace_agent,
    "reproduce": studies.reproduce,
    "examples": examples.examples,
}
for _name, _command in _COMMANDS.items():
    app.command(_name, short_help=_command.__doc__)(_explaining_stops(_command))
