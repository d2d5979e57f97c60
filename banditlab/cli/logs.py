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

LogFile = Annotated[
    str, Argument(metavar="LOG", help="A table with a row for each decision, or a service's store.")
]
AgentFile = Annotated[Path, Argument(metavar="AGENT", help="A file from banditlab fit.")]
Rows = Annotated[str, Argument(metavar="TABLE", help="Rows that have the agent's columns.")]
Action = Annotated[str, Option(metavar="COLUMN", help="The actions that were taken.")]
Reward = Annotated[str, Option(metavar="COLUMN", help="The rewards that they earned.")]
Propensity = Annotated[
    str | None,
    Option(metavar="COLUMN|NUMBER", help="Each action's chance, or one such as 1/3 for all."),
]
Drop = Annotated[
    list[str] | None,
    Option(metavar="COLUMN", help="Leave out a column, such as a later outcome. Repeat it."),
]
Outcomes = Annotated[
    list[str] | None,
    Option("--outcome", metavar="COLUMN", help="Another result, such as a cost. Repeat it."),
]
Keep = Annotated[
    list[str] | None,
    Option(metavar="COLUMN", help="Keep a column in the context, whatever it seems. Repeat it."),
]
Settings = Annotated[
    list[str] | None,
    Option("--set", metavar="OPTION=VALUE", help="A table's option, such as decimal. Repeat it."),
]
ArmFile = Annotated[
    Path | None,
    Option(metavar="TABLE", help="A row of features for each arm, named as in the action column."),
]
Unit = Annotated[
    list[str] | None, Option(metavar="COLUMN", help="What rows share, such as a user or a store.")
]
Time = Annotated[str | None, Option(metavar="COLUMN", help="When each row happened.")]
Available = Annotated[str | None, Option(metavar="COLUMN", help="Each row's allowed arms.")]
Weight = Annotated[str | None, Option(metavar="COLUMN", help="How many rows each stands for.")]
Text = Annotated[
    list[str] | None,
    Option(metavar="COLUMN", help="A column of free text to learn from. Repeat it."),
]
Format = Annotated[
    str | None,
    Option("--format", help="vw or dsjson, for Vowpal Wabbit's logs. [default: by the file]"),
]
Plot = Annotated[Path | None, Option(help="A picture to write.")]
Seed = Annotated[int, Option(help="The seed for the folds and the agents.")]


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
            help="An agent to learn from the log, or a trained one. Repeat it. [default: auto]",
        ),
    ] = None,
    columns: Annotated[
        list[str] | None,
        Option("--column", metavar="COLUMN", help="A column of actions to evaluate. Repeat it."),
    ] = None,
    baseline: Annotated[
        str | None,
        Option(
            help="What the lift is over: a policy, an arm or a column. [default: the log's own]"
        ),
    ] = None,
    by: Annotated[
        str | None, Option(metavar="COLUMN", help="Compare within each of its values too.")
    ] = None,
    sequential: Annotated[
        bool, Option("--sequential", help="A table whose intervals hold at every look.")
    ] = False,
    unit: Unit = None,
    time: Time = None,
    available: Available = None,
    weight: Weight = None,
    form: Format = None,
    text: Text = None,
    estimator: Annotated[
        str, Option(help="ips, snips, dm (the direct method) or dr (doubly robust).")
    ] = "dr",
    clip: Annotated[
        float | None, Option(help="A cap on each row's importance weight. [default: none]")
    ] = None,
    folds: Annotated[int, Option(help="Parts of the log, each scored by the others' agent.")] = 5,
    drop: Drop = None,
    keep: Keep = None,
    outcomes: Outcomes = None,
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
    from banditlab.offline.log import contents
    from banditlab.offline.policies import column_of

    _require_outputs(plot, report)
    log = _read(locals())
    policies = [*(agents or []), *(column_of(contents(log), x) for x in columns or [])]
    method: Any = {"estimator": estimator, "clip": clip, "folds": folds, "seed": seed}
    with redirect_stdout(sys.stderr):  # standard output is for the result alone
        found = evaluate(
            log, policies or "auto", baseline=baseline, by=by, sequential=sequential, **method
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
    propensity: Propensity = None,
    agent: Annotated[
        str, Option(metavar="SPEC|FILE", help="A new agent, or a trained one to go on from.")
    ] = "auto",
    unit: Unit = None,
    time: Time = None,
    available: Available = None,
    weight: Weight = None,
    form: Format = None,
    text: Text = None,
    drop: Drop = None,
    keep: Keep = None,
    outcomes: Outcomes = None,
    arm_features: ArmFile = None,
    settings: Settings = None,
    seed: Annotated[
        int | None, Option(help="With one, every copy of the saved agent draws alike.")
    ] = None,
) -> None:
    """Train an agent on a log, and save it."""
    from banditlab.agents import AGENTS
    from banditlab.offline.fitting import fit, is_agent_file
    from banditlab.plugins.spec import parse_spec

    require_new(out)
    if not is_agent_file(agent) and ":" in (target := parse_spec(agent).target):
        raise UsageError(f"{target} cannot be saved; use one of {', '.join(AGENTS)}")
    fit(agent, _read(locals()), seed=seed).save(out)
    print(out)


def decide(
    agent_file: AgentFile,
    file: Rows,
    out: Annotated[Path, Option(help="The table to write: CSV, TSV or Parquet.")],
    floor: Annotated[float, Option(help="The share of play that is spread over all arms.")] = 0.01,
    greedy: Annotated[
        bool, Option("--greedy", help="Take the best predicted arm, and do not explore.")
    ] = False,
    top: Annotated[
        int, Option(metavar="N", help="Add the N best predicted arms, with their scores.")
    ] = 0,
    available: Available = None,
    action: Annotated[str, Option(metavar="NAME", help="The new column of actions.")] = "action",
    propensity: Annotated[
        str, Option(metavar="NAME", help="The new column of their chances.")
    ] = "propensity",
    arm_features: ArmFile = None,
    settings: Settings = None,
    seed: Annotated[int | None, Option(help="For the draws. [default: new ones each time]")] = None,
) -> None:
    """Choose an action for each row of a table, and write the rows with their propensities."""
    from banditlab.data.reading.writing import table_format
    from banditlab.offline.decisions import NewRows, offering, table_agent

    require_new(out)
    table_format(out)
    agent = table_agent(agent_file)
    if arm_features:
        agent = offering(agent, arm_features, action, _options(settings))
    rows = NewRows(agent, file, _options(settings), available)
    ranked = [
        f"{x}_{place + 1}" for place in range(min(top, len(rows.arms))) for x in ("top", "score")
    ]
    rows.require_free(names := [action, propensity, *ranked])
    made = rows.decisions(top, greedy, floor, seed)
    rows.write(out, made.set_axis(names, axis=1))
    shares = ", ".join(f"{arm} ({n:,})" for arm, n in made["action"].value_counts()[:20].items())
    print(f"{len(rows):,} rows: {shares}", *rows.selection.notes, sep="\n  ", file=sys.stderr)
    print(out)


def explain(
    agent_file: AgentFile,
    file: Rows,
    rules: Annotated[
        int, Option(metavar="N", help="Add up to N readable rules. TABLE must then be a log.")
    ] = 0,
    action: Action = "action",
    reward: Reward = "reward",
    propensity: Propensity = None,
    unit: Unit = None,
    available: Available = None,
    weight: Weight = None,
    drop: Drop = None,
    keep: Keep = None,
    outcomes: Outcomes = None,
    settings: Settings = None,
    plot: Plot = None,
    as_json: Json = False,
) -> None:
    """Show which columns an agent's choices rest on, and sum them up as rules."""
    from banditlab.cli.printing import print_explanation
    from banditlab.offline.explanation import explain

    _require_outputs(plot)
    if rules:
        found = explain(agent_file, _read(locals()), rules=rules)
    else:
        found = explain(agent_file, file, **_options(settings))
    print_explanation(found, bool(rules), as_json)
    if plot:
        found.save_plot(plot)
        print(f"Saved {plot}", file=sys.stderr)


def _require_outputs(plot: Path | None, report: Path | None = None) -> None:
    if plot and report and plot.resolve() == report.resolve():
        raise UsageError(f"--plot and --report both name {plot}; give each its own file")
    for path in filter(None, (plot, report)):
        require_new(path)
    if plot:
        from banditlab.display.figures import picture_type

        picture_type(plot)


def _options(settings: list[str] | None) -> dict[str, Any]:
    from banditlab.plugins.spec import parse_pairs

    return parse_pairs(settings or [], " ".join(settings or []))


def _read(flags: dict[str, Any]) -> "Log":
    """The log that a command's arguments describe. Those that matter are named as its options."""
    from banditlab.offline.log import Log, read_any
    from banditlab.offline.options import LogOptions

    named = {x: flags[x] for x in LogOptions.model_fields if flags.get(x) is not None}
    options = named | {"format": flags.get("form")} | _options(flags["settings"])
    logged = read_any(flags["file"], LogOptions.parse(options))
    print(f"{logged.source}: {logged.describe()}", file=sys.stderr)
    for caution in logged.reading_cautions:
        warnings.warn(caution, stacklevel=1)
    return Log(logged)
