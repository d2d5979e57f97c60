"""The run folder. docs/formats.md describes it."""

import json
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Self

import pandas as pd

from banditlab.agents.registry import built_in_name
from banditlab.data.reading.writing import write_table
from banditlab.errors import UsageError, resumable
from banditlab.files import slug, sole_writer, write_file
from banditlab.harness.failure import Failure
from banditlab.harness.results.results import Results
from banditlab.harness.results.rounds_file import DamagedRun, read_rounds, write_rounds
from banditlab.harness.results.runs import Run
from banditlab.harness.specs.keys import RunKey, planned_runs
from banditlab.harness.specs.record import (
    FORMAT_VERSION,
    Record,
    extended,
    first_difference,
    without,
)
from banditlab.limits import MOST_RUNS
from banditlab.version import __version__

RECORD_FILE = "experiment.json"
ROUNDS, AGENT, CHECKPOINT, ERROR = "parquet", "agent", "checkpoint", "error.txt"
LOG = "log.parquet"


def load_results(folder: str | Path) -> Results:
    """The finished runs in a run folder."""
    return RunFolder(Path(folder)).results()


def load_plotting() -> ModuleType:
    """It is slow to import, so that waits until a summary is to be written."""
    return import_module("banditlab.harness.results.plots.registry")


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.record = _read_record(path)
        self._opened: dict[RunKey, Run | None] = {}

    @classmethod
    @contextmanager
    def claim(cls, path: Path, record: Record) -> Iterator[Self]:
        """Open `path` for writing, if it is new, empty, or holds an experiment to extend."""
        with resumable(path), sole_writer(path, RECORD_FILE):
            stored = None
            if (path / RECORD_FILE).exists():
                stored = cls(path)._without_unplayed_changes(record)
            if stored and (difference := first_difference(stored, record)):
                raise UsageError(
                    f"{path} holds a different experiment ({difference}). "
                    "Choose another folder or label, or delete this folder to start afresh."
                )
            if stored and stored["libraries"] != record["libraries"]:
                warnings.warn(
                    f"{path} was begun with other versions of its libraries, and records only "
                    "those. New runs may round differently.",
                    stacklevel=2,
                )
            merged = extended(stored, record) if stored else record
            if not stored or merged != _read_record(path):
                write_file(path / RECORD_FILE, json.dumps(merged, indent=2) + "\n")
            yield cls(path)

    @classmethod
    def of_another_version(cls, path: Path) -> Self | None:
        """The folder at `path`, if another version of banditlab made it. It is only to be read."""
        if not os.path.isfile(path / RECORD_FILE):  # noqa: PTH113  (false where Path would raise)
            return None
        folder = cls(path)
        return None if folder.record["banditlab"] == __version__ else folder

    def file(self, key: RunKey, ending: str) -> Path:
        return self.path / slug(key.env) / slug(key.agent) / f"seed-{int(key.seed)}.{ending}"

    def has(self, key: RunKey, ending: str = ROUNDS) -> bool:
        return self.file(key, ending).exists()

    def is_finished(self, key: RunKey) -> bool:
        return self._open(key) is not None

    def checkpoint(self, key: RunKey) -> bytes | None:
        return self.file(key, CHECKPOINT).read_bytes() if self.has(key, CHECKPOINT) else None

    def add(self, run: Run) -> None:
        if built_in_name(run.agent):
            run.agent.save(self.file(run.key, AGENT))
        if isinstance(run.log, pd.DataFrame):
            write_table(self.file(run.key, LOG), run.log, private=True)
        write_rounds(self.file(run.key, ROUNDS), run.rounds(), run.seconds)
        self._opened.pop(run.key, None)
        self.tidy(run.key)

    def tidy(self, key: RunKey) -> None:
        """Remove what a finished run no longer needs."""
        for ending in (CHECKPOINT, ERROR):
            self.file(key, ending).unlink(missing_ok=True)

    def add_failure(self, key: RunKey, failure: Failure) -> None:
        write_file(self.file(key, ERROR), f"{failure.message}\n\n{failure.traceback}")

    def results(
        self, record: Record | None = None, in_memory: dict[RunKey, Run] | None = None
    ) -> Results:
        """The runs that `record` asks for; by default, all. Those `in_memory` are not read."""
        record, in_memory = record or self.record, in_memory or {}
        keys = planned_runs(record)
        runs = [run for key in keys if (run := in_memory.get(key) or self._open(key))]
        damaged = [key for key in keys if self._opened.get(key, True) is None]
        if not runs and damaged:
            raise DamagedRun(self.file(damaged[0], ROUNDS))
        if not runs:
            raise UsageError(f"{self.path} holds no finished run yet")
        failures = dict.fromkeys(damaged, Failure("its file is damaged"))
        failures |= {key: self._failure(key) for key in keys if self.has(key, ERROR)}
        return Results(runs, record, self.path, failures)

    def write_summary(self) -> None:
        if not any(map(self.is_finished, planned_runs(self.record))):
            return
        results = self.results()
        write_table(self.path / "summary.csv", results.summary())
        load_plotting().save_plots(results._runs, self.path)

    def _without_unplayed_changes(self, new: Record) -> Record:
        """The record, less the labels in `new` that have changed and have no rounds to lose.

        So a plug-in that only ever failed can be mended and run again.
        """
        record = self.record
        played = [key for key in planned_runs(record) if self.has(key) or self.has(key, CHECKPOINT)]
        for kind, used in (
            ("envs", {k.env for k in played}),
            ("agents", {k.agent for k in played}),
        ):
            for entry in new[kind]:
                alone = new | {"envs": [], "agents": [], kind: [entry]}
                if entry["label"] not in used and first_difference(record, alone):
                    record = without(record, kind, entry["label"])
        return record

    def _failure(self, key: RunKey) -> Failure:
        text = self.file(key, ERROR).read_text("utf-8", errors="replace")
        message, _, traceback = text.partition("\n\n")
        return Failure(message, traceback)

    def _open(self, key: RunKey) -> Run | None:
        """None if it is absent or damaged."""
        if key not in self._opened and self.has(key):
            read = partial(read_rounds, self.file(key, ROUNDS).resolve(), self.record["steps"])
            read = partial(read, has_checksum=self.record["format_version"] > 1)
            kept = [self.file(key, x).resolve() if self.has(key, x) else None for x in (AGENT, LOG)]
            try:
                rounds, seconds = read()
                self._opened[key] = Run(key, seconds, rounds, *kept).unloaded(read)
            except DamagedRun as damage:
                warnings.warn(str(damage), stacklevel=2)
                self._opened[key] = None
        return self._opened.get(key)


def _read_record(folder: Path) -> Record:
    path = folder / RECORD_FILE
    if not path.is_file():
        raise UsageError(f"{folder} is not a run folder: it has no {RECORD_FILE}")
    version = None
    with suppress(OSError, ValueError, KeyError, TypeError):
        record = json.loads(path.read_bytes())
        version = int(record["format_version"])
        if version <= FORMAT_VERSION and _is_whole(record):
            return {"log_floor": None, "top": 1} | record  # as version 1 implied
    if version and version > FORMAT_VERSION:
        raise UsageError(
            f"{folder} has format {version}, and this banditlab reads up to {FORMAT_VERSION}; "
            "upgrade it"
        )
    raise UsageError(f"{path} is damaged, or was not written by banditlab")


def _is_whole(record: Record) -> bool:
    kinds = {"banditlab": str, "steps": int, "delay": int, "batch": int, "libraries": dict}
    return (
        all(isinstance(record[name], kind) for name, kind in kinds.items())
        and all(
            isinstance(entry["options"], dict) and {"target", "spec"} <= set(entry)
            for entry in record["envs"] + record["agents"]
        )
        and sum(len(x["envs"]) * len(x["agents"]) * len(x["seeds"]) for x in record["requests"])
        <= 10 * MOST_RUNS
        and all(tuple(map(type, key)) == (str, str, int) for key in planned_runs(record))
    )
