"""The benchmark tables: from the folder that BANDITLAB_DATA names, or else from UCI."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from banditlab.data.datasets.uci import fetch_uci, targets_of
from banditlab.data.folders import local_file
from banditlab.errors import UsageError


@dataclass(frozen=True)
class LocalFiles:
    """UCI's original files, which have no header and end each row with the class."""

    folder: str
    names: tuple[str, ...]
    columns: int
    format: dict[str, Any] = field(default_factory=dict)


ADULT, COVERTYPE, SHUTTLE, MAGIC = 2, 31, 148, 159
_LOCAL = {
    ADULT: LocalFiles("adult", ("adult.data", "adult.test"), 15, {"comment": "|"}),
    COVERTYPE: LocalFiles("covertype", ("covtype_sample.data", "covtype.data"), 55),
    SHUTTLE: LocalFiles("shuttle", ("shuttle.trn", "shuttle.tst"), 10, {"sep": r"\s+"}),
    MAGIC: LocalFiles("magic", ("magic04.data",), 11),
}


def classification_table(uci_id: int, timeout: float, retries: int) -> pd.DataFrame:
    """The features, then the targets."""
    table, advice = None, "Check the id and the network, or try again later."
    if files := _LOCAL.get(uci_id):
        table = _read_local(files)
        advice = (
            f"Check the network, or set BANDITLAB_DATA to a folder that holds {files.folder}/, "
            f"with UCI's files in it: {', '.join(files.names)}."
        )
    if table is None:
        table = fetch_uci(uci_id, timeout=timeout, retries=retries, advice=advice)
        table = _in_original_order(table) if uci_id == COVERTYPE else table
    for name in targets_of(table):
        if pd.api.types.is_string_dtype(table[name].dropna()):  # test files add a full stop
            labels = table[name].str.strip()
            bare = labels.str.rstrip(".")
            table[name] = bare if uci_id == ADULT else labels.mask(bare.isin(labels), bare)
    return table


def _in_original_order(table: pd.DataFrame) -> pd.DataFrame:
    """The repository serves three of Covertype's four wilderness areas after the soil types."""
    *features, label = table.columns
    features.sort(key=lambda name: name.startswith("Wilderness") + 2 * name.startswith("Soil"))
    return table[[*features, label]]


def _read_local(files: LocalFiles) -> pd.DataFrame | None:
    paths = (local_file(files.folder, name) for name in files.names)
    parts = [_read_file(path, files) for path in paths if path]
    return pd.concat(parts, ignore_index=True) if parts else None


def _read_file(path: Path, files: LocalFiles) -> pd.DataFrame:
    try:
        table = pd.read_csv(path, header=None, **files.format)
        if table.shape[1] != files.columns or table.isna().any(axis=None):
            raise ValueError(f"each row should have {files.columns} values")
    except (OSError, EOFError, ValueError) as error:
        raise UsageError(f"{path} is not the original file: {error}") from None
    return table.set_axis([*(f"x{i}" for i in range(1, files.columns)), "class"], axis=1)
