"""A study's folder: it runs trials in workers, keeps their results, and takes tables and plots."""

import json
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

import pandas as pd
import torch
from matplotlib.axes import Axes
from pydantic import NonNegativeInt, PositiveInt, field_validator

from banditlab.archive import pack, read_archive
from banditlab.data.reading.writing import write_table
from banditlab.display.figures import saved_panels
from banditlab.errors import RunsFailed, UsageError, resumable
from banditlab.files import slug, sole_writer, write_file
from banditlab.harness.failure import Failure
from banditlab.harness.specs.experiment import worker_count
from banditlab.harness.specs.identity import digest
from banditlab.harness.workers.processes import Send, Worker, run_here, run_in_workers
from banditlab.harness.workers.progress import ProgressBar, say
from banditlab.options import Options
from banditlab.studies.training import Trainer
from banditlab.version import __version__

_RECORD_FILE = "study.json"
_KIND = "trial result"


class StudySettings(Options):
    seeds: PositiveInt = 1
    """Runs of each method."""
    first_seed: NonNegativeInt = 100
    """Seeds count up from here."""
    device: str = "cpu"
    """The torch device that trains the models, such as cuda."""

    @field_validator("device")
    @classmethod
    def _is_usable(cls, device: str) -> str:
        try:
            torch.zeros(1, device=device).cpu()
        except (RuntimeError, AssertionError, ImportError) as error:
            raise ValueError(f"it cannot be used: {str(error).splitlines()[0]}") from None
        return device

    @property
    def all_seeds(self) -> range:
        return range(self.first_seed, self.first_seed + self.seeds)


@dataclass(frozen=True)
class Trial:
    """`train(trainer)` fits one model in `updates` steps, and returns numbers and arrays."""

    train: Callable[[Trainer], dict[str, Any]]
    updates: int
    seed: int


class Lab:
    def __init__(self, folder: Path, jobs: int, *, is_foreign: bool = False) -> None:
        """A foreign folder was finished by another version of banditlab, and is only read."""
        self.folder, self.jobs, self.is_foreign = folder, jobs, is_foreign

    @classmethod
    @contextmanager
    def open(
        cls, name: str, settings: Options, data: str | None, out: Path | None, jobs: int | None
    ) -> Iterator[Self]:
        record = {"study": name, "banditlab": __version__, "data": data}
        record |= settings.model_dump(mode="json")
        text, jobs = json.dumps(record, indent=2) + "\n", worker_count(jobs)
        out = out or Path("runs", "out", f"{name}-{digest(text.encode())[:10]}")
        with resumable(out), sole_writer(out, _RECORD_FILE):
            if not (out / _RECORD_FILE).exists():
                write_file(out / _RECORD_FILE, text)
            version = _version_of_same_study(out, record, settings.model_fields_set)
            if is_foreign := version != __version__:
                if not any(out.glob("*.csv")):  # the tables are written last
                    raise _unfinished_error(out, version)
                warnings.warn(
                    f"{out} was made by banditlab {version}. These are its results, for the "
                    f"settings in its {_RECORD_FILE}.",
                    stacklevel=2,
                )
            yield cls(out, jobs, is_foreign=is_foreign)

    def run(self, trials: dict[Any, Trial]) -> dict[Any, dict[str, Any]]:
        """Each trial's result. Finished trials are kept, and others go on from a checkpoint."""
        missing = {key: trials[key] for key in trials if not self._file(key, "result").exists()}
        if kept := len(trials) - len(missing):
            say(f"Keeping {kept} finished run(s) in {self.folder}")
        failures: dict[Any, Failure] = {}

        def finish(key: Any, message: Any) -> None:
            if isinstance(message, Failure):
                failures[key] = message
            else:
                write_file(self._file(key, "result"), pack(_KIND, message))
                self._file(key, "checkpoint").unlink(missing_ok=True)

        jobs = [
            (key, partial(_perform, trial, self._file(key, "checkpoint")))
            for key, trial in missing.items()
        ]
        with ProgressBar({key: t.updates for key, t in missing.items()}, "updates", True) as bar:
            listen = bar.listener(partial(self._file, ending="checkpoint"), finish)
            if min(self.jobs, len(jobs)) > 1:
                run_in_workers(jobs, listen, [Worker() for _ in range(min(self.jobs, len(jobs)))])
            else:
                run_here(jobs, listen)
        for key, failure in failures.items():
            if failure.is_mistake:
                raise UsageError(failure.message)
            raise RunsFailed(f"{key} failed: {failure.message}\n{failure.traceback}")
        return {key: read_archive(_KIND, self._file(key, "result")).content for key in trials}

    def panels(self, name: str, count: int) -> AbstractContextManager[list[Axes]]:
        """Panels to draw on, saved as `name`.png."""
        return saved_panels(count, self.folder / f"{name}.png")

    def save_tables(self, tables: dict[str, pd.DataFrame]) -> None:
        for name, table in tables.items():
            write_table(self.folder / f"{name}.csv", table)

    def saved_tables(self) -> dict[str, pd.DataFrame]:
        return {path.stem: pd.read_csv(path) for path in sorted(self.folder.glob("*.csv"))}

    def _file(self, key: Any, ending: str) -> Path:
        return self.folder / "trials" / f"{slug(str(key))}.{ending}"


def gather(results: dict[tuple, dict[str, Any]], part: str, names: list[str]) -> pd.DataFrame:
    """The rows under `part` of every result, each led by its trial's key."""
    return pd.DataFrame(
        dict(zip(names, key, strict=True)) | row
        for key, result in results.items()
        for row in result[part]
    )


def _perform(trial: Trial, checkpoint: Path, send: Send) -> dict[str, Any]:
    trainer = Trainer(trial.updates, trial.seed, checkpoint, send)
    with trainer.isolated():
        return trial.train(trainer)


def _unfinished_error(folder: Path, version: str) -> UsageError:
    return UsageError(
        f"{folder} was made by banditlab {version}, and is unfinished. Runs of two versions never "
        "mix, so install that version to finish it, or choose another folder."
    )


def _version_of_same_study(folder: Path, record: dict[str, Any], chosen: set[str]) -> str:
    """The version that made `folder`. It raises if the study there differs in any other way.

    Another version has its own defaults, so there only the `chosen` settings must match.
    """
    try:
        stored = dict(json.loads((folder / _RECORD_FILE).read_bytes()))
    except (ValueError, TypeError):
        raise UsageError(f"{folder / _RECORD_FILE} is damaged; choose another folder") from None
    version = str(stored.get("banditlab"))
    for name in record if version == __version__ else ["study", "data", *sorted(chosen)]:
        if stored.get(name, 0) != record[name]:  # a setting that did not exist was off
            raise UsageError(
                f"{folder} holds a different study ({name}: {stored.get(name)} there, "
                f"{record[name]} here). Choose another folder, or delete this one to start afresh."
            )
    return version
