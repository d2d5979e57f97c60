"""The commands that play agents, and the one that lists them."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from banditlab.cli.flags import Agents, Budget, Envs, Jobs, Json, Out, Scheduler
from banditlab.errors import UsageError
from banditlab.limits import CHECKPOINT_SECONDS
from banditlab.version import __version__


def run(
    file: Annotated[Path | None, Argument(help="A TOML file; flags override it.")] = None,
    agents: Agents = None,
    envs: Envs = None,
    steps: Annotated[int | None, Option(help="Rounds in each run. [default: 50000]")] = None,
    seeds: Annotated[int | None, Option(help="Runs of each agent. [default: 5]")] = None,
    first_seed: Annotated[int | None, Option(help="Seeds count up from here. [default: 0]")] = None,
    delay: Annotated[
        int | None, Option(help="Rounds by which each reward is late. [default: 0]")
    ] = None,
    batch: Annotated[int | None, Option(help="Rounds between updates. [default: 1]")] = None,
    top: Annotated[int | None, Option(help="Arms shown in each round. [default: 1]")] = None,
    budget: Budget = None,
    keep_log: Annotated[
        bool | None, Option("--keep-log", help="Keep contexts and propensities, for evaluate.")
    ] = None,
    floor: Annotated[
        float | None, Option(help="With --keep-log, the share of random play. [default: 0.01]")
    ] = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    out: Out = None,
    save_agents: Annotated[
        bool, Option("--save-agents", help="Keep trained built-in agents.")
    ] = False,
    checkpoint_seconds: Annotated[
        float, Option(help="The least time between checkpoints.")
    ] = CHECKPOINT_SECONDS,
    time_limit: Annotated[
        float | None, Option(help="Seconds after which a run fails. [default: none]")
    ] = None,
    as_json: Json = False,
    table: Annotated[
        str | None, Option(metavar="FORMAT", help="Print a table for a paper: markdown or latex.")
    ] = None,
) -> None:
    """Play agents on environments, print their regret, and save the curves and a plot."""
    from banditlab.cli.printing import print_json, print_summary, summary_entries
    from banditlab.harness.preparation import prepare
    from banditlab.harness.runner import Execution, failure_error
    from banditlab.harness.specs.experiment import make_experiment, read_settings
    from banditlab.plugins.spec import parse_pairs

    if table not in (None, "markdown", "latex"):
        raise UsageError(f"--table must be markdown or latex, not {table!r}")
    if as_json and table:
        raise UsageError("--json and --table each print the result; give one alone")
    flags: dict[str, object] = {"agents": agents, "env": envs, "steps": steps, "seeds": seeds}
    flags |= {"first_seed": first_seed, "delay": delay, "batch": batch}
    flags |= {"top": top, "keep_log": keep_log, "floor": floor}
    flags["budget"] = budget and parse_pairs(budget, " ".join(budget))
    settings = read_settings(file) if file else {}
    settings |= {name: value for name, value in flags.items() if value is not None}
    execution = Execution(
        jobs, scheduler, save_agents, True, checkpoint_seconds, time_limit, isolate=True, fork=True
    )
    with redirect_stdout(sys.stderr):  # standard output is for the result alone
        experiment = make_experiment(**settings)
        record = prepare(experiment, progress=True)
        out = out or Path("runs", "out", record["fingerprint"][:10])
        results, failures = execution.execute(experiment, record, out)
    if as_json:
        print_json(summary_entries(results))
    elif table:
        print(results.table(table), end="")
    else:
        print_summary(results)
    if results.record["banditlab"] != __version__:  # it was only read, as a warning has said
        return
    plots = "regret.png" + " and spending.png" * (out / "spending.png").exists()
    print(f"Saved the curves, summary.csv and {plots} in {out}", file=sys.stderr)
    if experiment.log_floor is not None:
        print("Each run's log is there as ENV/AGENT/seed-N.log.parquet.", file=sys.stderr)
    if save_agents:
        print(
            "Each trained built-in agent is there as ENV/AGENT/seed-N.agent. "
            "Your own agents are code, so they are not saved.",
            file=sys.stderr,
        )
    if failures:
        raise failure_error(failures, out)


def tune(
    agent: Annotated[str, Option(metavar="SPEC", help="The agent to tune.")] = "bbb-thompson",
    envs: Envs = None,
    search: Annotated[
        list[str] | None,
        Option(
            metavar="NAME=RANGE",
            help="LOW:HIGH, LOW:HIGH:log or [a,b,c]. Repeat it. [default: the usual options]",
        ),
    ] = None,
    trials: Annotated[int, Option(help="Settings to try.")] = 20,
    steps: Annotated[int, Option(help="Rounds in each run.")] = 10_000,
    seeds: Annotated[int, Option(help="Seeds to tune on, from 0.")] = 3,
    report_seeds: Annotated[int, Option(help="Fresh seeds to report on, from 100.")] = 10,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    out: Out = None,
    as_json: Json = False,
) -> None:
    """Search an agent's options on some seeds, then test the winner on fresh ones."""
    from banditlab.cli.printing import print_tuned
    from banditlab.harness.runner import Execution
    from banditlab.harness.tuning import Tuning
    from banditlab.plugins.spec import parse_pairs

    execution = Execution(jobs, scheduler, isolate=True, fork=True)
    with redirect_stdout(sys.stderr):
        ranges = parse_pairs(search or [], " ".join(search or []))
        tuning = Tuning.of(agent, envs, ranges, trials, steps, seeds, report_seeds)
        tuned = tuning.run(execution, out := out or Path("runs", "out", f"tune-{tuning.digest()}"))
    print_tuned(tuned, as_json)
    if tuned.results.record["banditlab"] == __version__:
        print(f"Saved trials.csv, best.txt and every run in {out}", file=sys.stderr)
    print(f"The fresh seeds' run folder is {tuned.results.folder}", file=sys.stderr)


def list_built_ins(
    name: Annotated[str | None, Argument(help="Explain the options of this one.")] = None,
    in_full: Annotated[bool, Option("--all", help="Show every option's default.")] = False,
) -> None:
    """Show the agents and environments."""
    from banditlab.cli.printing import print_catalogue

    print_catalogue(name, in_full)
