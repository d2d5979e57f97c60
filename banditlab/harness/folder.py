"""The run folder. docs/experiments.md gives its format."""

import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import filelock
import pyarrow as pa
import pyarrow.parquet as pq

from banditlab.errors import UsageError
from banditlab.files import atomic
from banditlab.harness.record import FORMAT_VERSION, Record, first_difference
from banditlab.harness.results import Results, Run, RunKey

RECORD_FILE = "experiment.json"


def load_results(folder: str | Path) -> Results:
    """The finished runs in a run folder."""
    return RunFolder(Path(folder)).results()


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.record = _read_record(path)

    @classmethod
    @contextmanager
    def claim(cls, path: Path, record: Record) -> Iterator[Self]:
        """Open `path` for writing, if it is new, empty, or holds this very experiment."""
        lock = filelock.FileLock(path / ".lock", timeout=0)
        try:
            path.mkdir(parents=True, exist_ok=True)
            if not (path / RECORD_FILE).exists() and any(path.glob("[!.]*")):
                raise UsageError(f"{path} holds other files; choose a new or empty folder")
            lock.acquire()
        except filelock.Timeout:
            raise UsageError(f"another experiment is writing to {path}") from None
        except OSError as error:
            raise UsageError(f"cannot use {path} as a run folder: {error.strerror}") from None
        try:
            if not (path / RECORD_FILE).exists():
                with atomic(path / RECORD_FILE) as scratch:
                    scratch.write_text(json.dumps(record, indent=2) + "\n")
            folder = cls(path)
            if difference := first_difference(folder.record, record):
                raise UsageError(
                    f"{path} holds a different experiment ({difference}). "
                    "Choose another folder, or delete this one to start afresh."
                )
            yield folder
        finally:
            lock.release()

    def has(self, key: RunKey) -> bool:
        return self._file(key).exists()

    def add(self, run: Run) -> None:
        table = pa.Table.from_pandas(run.rounds(), preserve_index=False)
        table = table.replace_schema_metadata({"seconds": repr(run.seconds)})
        with atomic(self._file(run.key)) as scratch:
            pq.write_table(table, scratch, compression="zstd")

    def results(self) -> Results:
        keys = [
            RunKey(env["label"], agent["label"], seed)
            for env in self.record["envs"]
            for agent in self.record["agents"]
            for seed in self.record["seeds"]
        ]
        runs = [self._open(key) for key in keys if self.has(key)]
        if not runs:
            raise UsageError(f"{self.path} holds no finished run yet")
        return Results(runs, self.record, self.path)

    def finish(self) -> Results:
        """Write the summary and the plot."""
        results = self.results()
        with atomic(self.path / "summary.csv") as scratch:
            results.summary().map(_as_spreadsheet_text).to_csv(scratch, index=False)
        results.save_plot(self.path / "regret.png")
        return results

    def _file(self, key: RunKey) -> Path:
        return self.path / _slug(key.env) / _slug(key.agent) / f"seed-{int(key.seed)}.parquet"

    def _open(self, key: RunKey) -> Run:
        path = self._file(key).resolve()
        try:
            return Run(key, float(pq.read_schema(path).metadata[b"seconds"]), path)
        except (OSError, ValueError, KeyError, TypeError):
            raise UsageError(
                f"{path} is damaged; delete it and repeat the experiment to play that run again"
            ) from None


def _read_record(folder: Path) -> Record:
    path = folder / RECORD_FILE
    if not path.is_file():
        raise UsageError(f"{folder} is not a run folder: it has no {RECORD_FILE}")
    try:
        record = json.loads(path.read_bytes())
        newer = record["format_version"] > FORMAT_VERSION
        whole = newer or (
            all(isinstance(entry["label"], str) for entry in record["envs"] + record["agents"])
            and all(isinstance(number, int) for number in [record["steps"], *record["seeds"]])
        )
    except (OSError, ValueError, KeyError, TypeError):
        whole = False
    if not whole:
        raise UsageError(f"{path} is damaged, or was not written by banditlab")
    if newer:
        raise UsageError(
            f"{folder} has format {record['format_version']}, and this banditlab reads up to "
            f"{FORMAT_VERSION}; upgrade it"
        )
    return record


def _slug(label: str) -> str:
    """A safe file name. The hash keeps apart labels that differ only in what is left out."""
    readable = re.sub(r"[^a-z0-9]+", "-", label.lower())[:40].strip("-")
    return f"{readable}-{hashlib.sha256(label.encode()).hexdigest()[:8]}".lstrip("-")


def _as_spreadsheet_text(cell: Any) -> Any:
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if is_formula else cell
