"""A run's rounds on disk, with a checksum."""

import hashlib
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from banditlab.errors import UsageError
from banditlab.files import atomic
from banditlab.harness.play.tally import COLUMNS


class DamagedRun(UsageError):
    def __init__(self, path: Path) -> None:
        super().__init__(f"{path} is damaged; repeat the experiment to play that run again")


def write_rounds(path: Path, rounds: pd.DataFrame, seconds: float) -> None:
    table = pa.Table.from_pandas(rounds, preserve_index=False)
    metadata = {"seconds": repr(seconds), "sha256": _checksum(rounds)}
    with atomic(path) as scratch:
        pq.write_table(table.replace_schema_metadata(metadata), scratch, compression="zstd")


def read_rounds(path: Path, steps: int, has_checksum: bool) -> tuple[pd.DataFrame, float]:
    """The rounds and the run's time. Version 1 of the folder has no checksums."""
    try:
        table = pq.ParquetFile(path).read()
        rounds, metadata = table.to_pandas(), table.schema.metadata
        is_whole = set(COLUMNS) <= set(rounds) and np.array_equal(
            rounds["step"], np.arange(steps) + 1
        )
        if is_whole and (not has_checksum or metadata[b"sha256"].decode() == _checksum(rounds)):
            return rounds, float(metadata[b"seconds"])
    except (OSError, ValueError, KeyError, TypeError, pa.ArrowException):
        pass
    raise DamagedRun(path)


def _checksum(rounds: pd.DataFrame) -> str:
    digest = hashlib.sha256()
    for name in rounds.columns:
        values = rounds[name].to_numpy("<f8")
        digest.update(name.encode() + np.where(np.isnan(values), np.inf, values).tobytes())
    return digest.hexdigest()
