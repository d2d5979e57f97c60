"""The command that reproduces the papers' experiments."""

import sys
from typing import Annotated

from typer import Argument, Option

from banditlab.cli.flags import Jobs, Json, Out
from banditlab.errors import UsageError
from banditlab.studies import STUDIES


def reproduce(
    study: Annotated[str, Argument(help=f"One of {', '.join(STUDIES)}.")],
    preset: Annotated[str, Option(help="default takes minutes; paper may take days.")] = "default",
    quick: Annotated[bool, Option("--quick", help="A tiny run, to see that it works.")] = False,
    options: Annotated[
        list[str] | None,
        Option("--set", metavar="NAME=VALUE", help="Change a setting. Repeat it for several."),
    ] = None,
    explain: Annotated[bool, Option("--settings", help="List the settings, and stop.")] = False,
    device: Annotated[str | None, Option(help="The torch device, such as cuda.")] = None,
    jobs: Jobs = None,
    out: Out = None,
    as_json: Json = False,
) -> None:
    """Run an experiment from the Bayes-by-Backprop or PonderNet paper. Repeat it to resume."""
    from banditlab import studies
    from banditlab.cli.printing import print_findings, print_settings
    from banditlab.plugins.spec import parse_pairs

    if quick and preset != "default":
        raise UsageError("give --quick or --preset, not both")
    pairs = options or []
    changes = parse_pairs(pairs, " ".join(pairs)) | ({"device": device} if device else {})
    settings = studies.settings_for(study, "quick" if quick else preset, changes)
    if explain:
        return print_settings(studies.study_module(study).__doc__, settings)
    findings = studies.reproduce(study, settings, out, jobs)
    print_findings(study, settings, findings, as_json)
    if quick:
        print("With --quick, training is too short for these figures to count.", file=sys.stderr)
    print(f"Saved the tables and plots in {findings.folder}", file=sys.stderr)
