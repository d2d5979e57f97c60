"""The papers' experiments, behind `banditlab reproduce`.

A study is a module with a `Settings` class, `PRESETS` that override its defaults, and
`run(settings, lab)`, which trains and draws through the lab and returns its tables.
"""

from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from banditlab.errors import UsageError, unknown

if TYPE_CHECKING:
    import pandas as pd

    from banditlab.options import Options

STUDIES = ("regression", "mnist", "mushroom", "parity", "sequence", "babi", "pai")


class Findings(NamedTuple):
    tables: "dict[str, pd.DataFrame]"
    folder: Path


def study_module(name: str) -> Any:
    if name not in STUDIES:
        raise UsageError(unknown("study", name, STUDIES))
    return import_module(f"{__name__}.{name}")


def settings_for(name: str, preset: str, changes: Mapping[str, Any]) -> "Options":
    study = study_module(name)
    presets = {"default": {}} | study.PRESETS
    if preset not in presets:
        raise UsageError(unknown("preset", preset, presets))
    return study.Settings.parse({**presets[preset], **changes})


def reproduce(name: str, settings: "Options", out: Path | None, jobs: int | None) -> Findings:
    from banditlab.studies.lab import Lab

    study = study_module(name)
    # Reading the data first means that a missing or malformed file leaves no folder behind.
    data = study.data_fingerprint(settings) if hasattr(study, "data_fingerprint") else None
    with Lab.open(name, settings, data, out, jobs) as lab:
        if lab.is_foreign:
            return Findings(lab.saved_tables(), lab.folder)
        tables = study.run(settings, lab)
        lab.save_tables(tables)
    return Findings(tables, lab.folder)
