"""Tables and JSON for the terminal."""

import json
import textwrap
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.table import Column, Table

from banditlab.display.numbers import interval, number
from banditlab.errors import UsageError, unknown
from banditlab.harness.results.formatting import LEGEND, UNIFORM, summary_cells, summary_title
from banditlab.harness.specs.catalogue import catalogue
from banditlab.options import Options

if TYPE_CHECKING:
    import pandas as pd

    from banditlab.harness.results.results import Results
    from banditlab.harness.tuning import Tuned
    from banditlab.offline.explanation import Explanation
    from banditlab.offline.report import Evaluation
    from banditlab.studies import Findings


def print_summary(results: "Results") -> None:
    needs_legend = False
    for env in results.summary()["env"].unique():
        headings, *lines = summary_cells(results, env, brief=_console().width < 110)
        _print(summary_title(results, env), _filled(headings, lines))
        needs_legend |= UNIFORM in headings
    if needs_legend:
        _print(LEGEND)


def summary_entries(results: "Results") -> list[dict[str, Any]]:
    totals, entries = results.totals(), _records(results.summary())
    for entry in entries:
        runs = totals[(totals["env"] == entry["env"]) & (totals["agent"] == entry["agent"])]
        entry["seeds"], entry["reward"] = runs["seed"].tolist(), runs["reward"].tolist()
        entry["regret"] = None if entry["regret_mean"] is None else runs["regret"].tolist()
    return entries


def print_tuned(tuned: "Tuned", as_json: bool) -> None:
    spec, differences = tuned.spec.as_text(), tuned.results.compare("tuned", "untuned")
    if as_json:
        found = {"spec": spec, "options": tuned.options, "results": summary_entries(tuned.results)}
        return print_json(found | {"differences": _records(differences)})
    print(f"Best on the tuning seeds: {spec}\nOn fresh seeds:\n")
    print_summary(tuned.results)
    for row in differences.itertuples():
        print(
            f"{row.env}: tuned minus untuned {row.metric} is {number(row.difference)} "
            f"(95% interval {interval(row.low, row.high)}). {_verdict(row)}"
        )


def _verdict(row: Any) -> str:
    if not (row.low > 0 or row.high < 0):
        return "These seeds show no clear difference."
    helped = (row.difference > 0) == (row.metric == "reward")
    return "Tuning helped." if helped else "Tuning did harm; keep the untuned agent."


def print_evaluation(report: "Evaluation", as_json: bool) -> None:
    from banditlab.offline.report import findings_of

    found = findings_of(report)
    if as_json:
        tables = {"policies": found.table} | ({"segments": report.segments()} if found.by else {})
        words = {"method": found.method, "verdict": report.verdict, "cautions": report.cautions}
        return print_json({name: _records(table) for name, table in tables.items()} | words)
    print(found.subject, report.verdict, "", sep="\n")
    headings, *lines = found.cells(found.shown)
    hidden = len(found.table) - len(lines)
    note = f" {hidden} more single arm(s) are in --json and --report." if hidden else ""
    _print(found.caption + note, _filled(headings, lines))
    if found.by:
        headings, *lines = found.segment_cells
        _print("These intervals hold in all the segments together.", _filled(headings, lines))


def print_explanation(found: "Explanation", has_rules: bool, as_json: bool) -> None:
    if as_json:
        columns = _records(found.summary())
        return print_json(
            {"columns": columns, "rules": _records(found.rules())} if has_rules else columns
        )
    lines = ([c, number(lost), f"{changed:.1%}"] for c, lost, changed in found.summary().to_numpy())
    _print("With each column shuffled:")
    _print(_filled(["Column", "Predicted reward lost a row", "Choices changed"], lines))
    if has_rules:
        lines = (
            [x.rule, x.arm, f"{x.share:.0%}", number(x.value), interval(x.lift_low, x.lift_high)]
            for x in found.rules().itertuples()
        )
        _print("As rules, valued on rows that they were not made from:")
        _print(_filled(["If", "Play", "Rows", "Reward a row", "Lift over the log"], lines))


def print_findings(study: str, settings: Options, findings: "Findings", as_json: bool) -> None:
    if as_json:
        tables = {name: _records(table) for name, table in findings.tables.items()}
        found = {"study": study, "settings": settings.model_dump(mode="json"), "tables": tables}
        return print_json(found | {"folder": str(findings.folder)})
    for name, table in findings.tables.items():
        cells = table.map(lambda cell: number(cell) if isinstance(cell, float) else str(cell))
        _print(name, _filled([str(heading) for heading in table.columns], cells.to_numpy()))


def print_settings(title: str, settings: Options) -> None:
    fields = type(settings).model_fields
    options = [(name, value, fields[name].description or "") for name, value in settings]
    _explain(title.partition("\n")[0], options)


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2, default=str))


def print_catalogue(name: str | None, in_full: bool) -> None:
    sections = catalogue()
    if name is not None:
        entries = {entry.name: entry for section in sections.values() for entry in section}
        if name not in entries:
            raise UsageError(unknown("agent or environment", name, entries))
        _explain(f"{name}: {entries[name].summary}", entries[name].options)
        return
    if not in_full:
        (heading, agents), *others = sections.items()
        print(f"{heading}:")
        for entry in agents:
            print(f"  {entry.name:<16}{textwrap.shorten(entry.summary, 61, placeholder=' ...')}")
        for heading, section in others:
            names = f"{heading}: {', '.join(entry.name for entry in section)}"
            print(textwrap.fill(names, 79, subsequent_indent="  ", break_on_hyphens=False))
        print("banditlab list NAME explains one and its options; --all shows every default.")
        return
    for heading, section in sections.items():
        print(f"{heading}\n")
        for entry in section:
            defaults = " ".join(f"{name}={_value(default)}" for name, default, _ in entry.options)
            print(f"  {entry.name}: {entry.summary}")
            print(textwrap.indent(textwrap.fill(defaults or "no options", 74), " " * 6), end="\n\n")


def _explain(title: str, options: list[tuple[str, Any, str]]) -> None:
    table = _table("Option", "Default", "Meaning")
    for name, default, meaning in options:
        table.add_row(name, _value(default), " ".join(meaning.split()))
    _print(title, table if options else "It has no options.")


def _records(table: "pd.DataFrame") -> list[dict[Any, Any]]:
    return table.astype(object).where(table.notna(), None).to_dict("records")


def _filled(headings: list[str], lines: Iterable[Iterable[str]]) -> Table:
    rest = (Column(heading, justify="right", overflow="fold") for heading in headings[1:])
    table = _table(Column(headings[0], overflow="fold"), *rest)
    for line in lines:
        table.add_row(*line)
    return table


def _table(*columns: Column | str) -> Table:
    return Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False)


def _print(*items: Any) -> None:
    _console().print(*items)


def _console() -> Console:
    console = Console(markup=False, emoji=False, highlight=False)  # labels stay text
    if not console.is_terminal:
        console.width = 120
    return console


def _value(default: Any) -> str:
    if default is ...:
        return "(required)"
    if default is None:
        return "(unset)"
    if isinstance(default, float):
        return f"{default:g}"
    return (
        str(default)
        if isinstance(default, str | Path)
        else json.dumps(default, separators=(",", ":"))
    )
