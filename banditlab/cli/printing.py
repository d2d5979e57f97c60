"""Tables and JSON for the terminal."""

import json
import math
import textwrap
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.table import Column, Table

from banditlab.errors import UsageError, unknown
from banditlab.harness.catalogue import Entry, catalogue

if TYPE_CHECKING:
    from banditlab.harness.results import Results


def print_summary(results: "Results") -> None:
    for env, rows in results.summary().groupby("env", sort=False):
        known = rows["regret_mean"].notna().all()
        metric = "regret" if known else "reward"
        headings = ["Seeds", f"Mean {metric}", "95% interval", "Worst (seed)", "s/run"]
        table = _table(
            Column("Agent", overflow="fold"),
            *(Column(heading, justify="right", no_wrap=True) for heading in headings),
        )
        for row in rows.to_dict("records"):
            low, high = row[f"{metric}_low"], row[f"{metric}_high"]
            table.add_row(
                row["agent"],
                str(row["seeds"]),
                _number(row[f"{metric}_mean"]),
                "-" if math.isnan(low) else f"{_number(low)} to {_number(high)}",
                f"{_number(row['regret_worst'])} ({row['worst_seed']})",
                f"{row['seconds']:.1f}",
            )
        note = "" if known else " (regret is unknown: it reports no expected_rewards)"
        _print(f"{env}, {results.record['steps']:,} rounds{note}", table)


def print_json(results: "Results") -> None:
    totals = results.totals().groupby(["env", "agent"], sort=False)
    entries = []
    for row, (_, runs) in zip(results.summary().to_dict("records"), totals, strict=True):
        entry = {key: None if value != value else value for key, value in row.items()}  # NaN
        entry["seeds"], entry["reward"] = runs["seed"].tolist(), runs["reward"].tolist()
        entry["regret"] = None if entry["regret_mean"] is None else runs["regret"].tolist()
        entries.append(entry)
    print(json.dumps(entries, indent=2))


def print_catalogue(name: str | None) -> None:
    sections = catalogue()
    if name is not None:
        entries = {entry.name: entry for section in sections.values() for entry in section}
        if name not in entries:
            raise UsageError(unknown("agent or environment", name, entries))
        _explain(entries[name])
        return
    for heading, section in sections.items():
        print(f"{heading}\n")
        for entry in section:
            defaults = " ".join(f"{name}={_value(default)}" for name, default, _ in entry.options)
            print(f"  {entry.name}: {entry.summary}")
            print(textwrap.indent(textwrap.fill(defaults or "no options", 74), " " * 6), end="\n\n")
    print("banditlab list NAME explains each option.")


def _explain(entry: Entry) -> None:
    table = _table("Option", "Default", "Meaning")
    for name, default, meaning in entry.options:
        table.add_row(name, _value(default), " ".join(meaning.split()))
    _print(f"{entry.name}: {entry.summary}", table if entry.options else "It has no options.")


def _table(*columns: Column | str) -> Table:
    return Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False)


def _print(*items: Any) -> None:
    console = Console(markup=False, emoji=False, highlight=False)  # labels stay text
    if not console.is_terminal:
        console.width = 120
    console.print(*items)


def _number(value: float) -> str:
    if math.isnan(value):
        return "-"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _value(default: Any) -> str:
    if default is ...:
        return "(required)"
    if default is None:
        return "(unset)"
    if isinstance(default, float):
        return f"{default:g}"
    return default if isinstance(default, str) else json.dumps(default, separators=(",", ":"))
