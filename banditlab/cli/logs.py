"""The commands that go from a log to a policy."""

import sys
import warnings
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from banditlab.cli.flags import Json
from banditlab.cli.folders import require_new
from banditlab.errors import UsageError

if TYPE_CHECKING:
    from banditlab.offline.log import Log

LogFile = Annotated[Path, Argument(metavar="LOG", help="A table with a row for each decision.")]
AgentFile = Annotated[Path, Argument(metavar="AGENT", help="A file from banditlab fit.")]
Rows = Annotated[Path, Argument(metavar="TABLE", help="Rows that have the agent's columns.")]
Action = Annotated[str, Option(metavar="COLUMN", help="The actions that were taken.")]
Reward = Annotated[str, Option(metavar="COLUMN", help="Their rewards.")]
Propensity = Annotated[
    str | None,
    Option(metavar="COLUMN|NUMBER", help="Each action's chance, or one such as 1/3 for all."),
]
Drop = Annotated[
    list[str] | None,
    Option(metavar="COLUMN", help="Leave out a column, such as a later outcome. Repeat it."),
]
Settings = Annotated[
    list[str] | None,
    Option("--set", metavar="OPTION=VALUE", help="A table's option, such as decimal. Repeat it."),
]
ArmFile = Annotated[
    Path | None,
    Option(metavar="TABLE", help="A row of features for each arm, named as in the action column."),
]
Plot = Annotated[Path | None, Option(help="A picture to write.")]
Seed = Annotated[int, Option(help="For whatever is random.")]


def evaluate(
    file: LogFile,
    action: Action = "action",
    reward: Reward = "reward",
    propensity: Propensity = None,
    agents: Annotated[
        list[str] | None,
        Option(
            "--agent",
            metavar="SPEC|FILE",
            help="An agent to learn from the log, or a trained one. Repeat it. "
            "[default: bbb-thompson]",
        ),
    ] = None,
    columns: Annotated[
        list[str] | None,
        Option("--column", metavar="COLUMN", help="A column of actions to evaluate. Repeat it."),
    ] = None,
    estimator: Annotated[str, Option(help="ips, snips, dm or dr.")] = "dr",
    clip: Annotated[float | None, Option(help="The largest weight. [default: none]")] = None,
    folds: Annotated[int, Option(help="For cross-fitting.")] = 5,
    drop: Drop = None,
    arm_features: ArmFile = None,
    settings: Settings = None,
    seed: Seed = 0,
    plot: Plot = None,
    report: Annotated[Path | None, Option(help="An HTML page to write.")] = None,
    as_json: Json = False,
) -> None:
    """Estimate from a log what other policies would have earned, and how sure that is."""
    from banditlab.cli.printing import print_evaluation
    from banditlab.offline.evaluation import evaluate
    from banditlab.offline.log import column_of

    _require_outputs(plot, report)
    log = _read(file, action, reward, propensity, drop, arm_features, settings)
    policies = [
        *(agents or []),
        *(column_of(log, x) for x in columns or []),
    ]
    with redirect_stdout(sys.stderr):  # standard output is for the result alone
        found = evaluate(
            log, policies or "bbb-thompson", estimator=estimator, clip=clip, folds=folds, seed=seed
        )
    print_evaluation(found, as_json)
    for path, save in ((plot, found.save_plot), (report, found.save_report)):
        if path:
            save(path)
            print(f"Saved {path}", file=sys.stderr)


def fit(
    file: LogFile,
    out: Annotated[Path, Option(help="The agent's file to write.")],
    action: Action = "action",
    reward: Reward = "reward",
    propensity: Annotated[
        str | None, Option(metavar="COLUMN", help="Not needed, but it is then no feature.")
    ] = None,
    agent: Annotated[
        str, Option(metavar="SPEC|FILE", help="A new agent, or a trained one to go on from.")
    ] = "bbb-thompson",
    drop: Drop = None,
    arm_features: ArmFile = None,
    settings: Settings = None,
    seed: Seed = 0,
) -> None:
    """Train an agent on a log, and save it."""
    from banditlab.agents import AGENTS
    from banditlab.offline.fitting import fit, is_agent_file
    from banditlab.plugins.spec import parse_spec

    require_new(out)
    if not is_agent_file(agent) and ":" in (target := parse_spec(agent).target):
        raise UsageError(f"{target} cannot be saved; use one of {', '.join(AGENTS)}")
    log = _read(file, action, reward, propensity, drop, arm_features, settings)
    fit(agent, log, seed=seed).save(out)
    print(out)


def decide(
    agent_file: AgentFile,
    file: Rows,
    out: Annotated[Path, Option(help="The table to write: CSV, TSV or Parquet.")],
    floor: Annotated[float, Option(help="The share of play that is spread over all arms.")] = 0.01,
    action: Annotated[str, Option(metavar="NAME", help="For the new column.")] = "action",
    propensity: Annotated[str, Option(metavar="NAME", help="For the new column.")] = "propensity",
    arm_features: ArmFile = None,
    settings: Settings = None,
    seed: Annotated[
        int | None, Option(help="For the draws. [default: worked out from the rows]")
    ] = None,
) -> None:
    """Choose an action for each row of a table, and write the rows with their propensities."""
    from banditlab.data.candidates import ArmTable
    from banditlab.data.options import ReadingOptions
    from banditlab.offline.decisions import NewRows, table_agent, write_decisions
    from banditlab.offline.items import knows_arm_features, offered

    require_new(out)
    if out.suffix.lower() in (".xlsx", ".xls", ".json", ".jsonl", ".feather"):
        raise UsageError(f"{out}: decisions are written as CSV, TSV or Parquet")
    agent = table_agent(agent_file)
    if arm_features:
        if not knows_arm_features(agent):
            raise UsageError("--arm-features needs an agent that was fitted with it")
        chosen = ReadingOptions.parse(_options(settings))
        try:
            agent = offered(agent, ArmTable.read(arm_features, action, chosen))
        except UsageError as error:
            error.add_note("The arms' names are read from the column that --action names.")
            raise
    rows = NewRows(agent, file, _options(settings))
    counts = write_decisions(agent, rows, out, (action, propensity), floor, seed)
    shares = ", ".join(f"{arm} ({count:,})" for arm, count in counts[:20].items())
    print(f"{len(rows):,} rows: {shares}", *rows.reader.notes, sep="\n  ", file=sys.stderr)
    print(out)


def explain(
    agent_file: AgentFile,
    file: Rows,
    settings: Settings = None,
    plot: Plot = None,
    as_json: Json = False,
) -> None:
    """Show which columns an agent's choices rest on."""
    from banditlab.cli.printing import print_explanation
    from banditlab.offline.importance import explain

    _require_outputs(plot)
    found = explain(agent_file, file, **_options(settings))
    print_explanation(found, as_json)
    if plot:
        found.save_plot(plot)
        print(f"Saved {plot}", file=sys.stderr)


def _require_outputs(plot: Path | None, report: Path | None = None) -> None:
    """Before the work, so that none is lost."""
    for path in filter(None, (plot, report)):
        require_new(path)
    if plot:
        from banditlab.display.drawing import picture_type

        picture_type(plot)


def _options(settings: list[str] | None) -> dict[str, Any]:
    from banditlab.plugins.spec import parse_pairs

    return parse_pairs(settings or [], " ".join(settings or []))


def _read(
    file: Path,
    action: str,
    reward: str,
    propensity: str | None,
    drop: list[str] | None,
    arm_features: Path | None,
    settings: list[str] | None,
) -> "Log":
    from banditlab.offline.log import Log, LogOptions, reading_cautions

    named = {"action": action, "reward": reward, "propensity": propensity, "drop": drop or []}
    log = Log(file, LogOptions.parse(named | {"arm_features": arm_features} | _options(settings)))
    print(f"{file}: {log.describe()}", file=sys.stderr)
    for caution in reading_cautions(log):
        warnings.warn(caution, stacklevel=1)
    return log
