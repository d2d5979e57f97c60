"""Where data sets are looked for."""

import os
from pathlib import Path

import platformdirs

from banditlab.errors import UsageError


def cache_folder() -> Path:
    return Path(os.environ.get("BANDITLAB_CACHE") or platformdirs.user_cache_dir("banditlab"))


def local_folder(name: str) -> Path | None:
    """The folder `name` inside the one that BANDITLAB_DATA names, if both are there."""
    root = os.environ.get("BANDITLAB_DATA")
    if root and not Path(root).is_dir():
        raise UsageError(f"BANDITLAB_DATA is {root!r}, which is not a folder; correct or unset it")
    return Path(root, name) if root and Path(root, name).is_dir() else None


def local_file(folder: str, name: str) -> Path | None:
    """The file `name` there, packed with gzip or plain."""
    found = local_folder(folder)
    candidates = [found / f"{name}.gz", found / name] if found else []
    return next((path for path in candidates if path.is_file()), None)
