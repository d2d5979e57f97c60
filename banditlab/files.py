"""Writing files and folders safely."""

import hashlib
import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock

from banditlab.errors import UsageError

FORMULA_START = r"\s*[-=+@]"
_SCRATCH = ".partial"


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex}{_SCRATCH}")
    try:
        yield scratch
        with scratch.open("r+b") as file:
            os.fsync(file.fileno())  # or a power cut could leave an empty file under the new name
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_file(path: Path, content: str | bytes) -> None:
    with atomic(path) as scratch:
        scratch.write_bytes(content.encode() if isinstance(content, str) else content)


@contextmanager
def sole_writer(folder: Path, marker: str) -> Iterator[None]:
    """Lock `folder`, which must be new, empty, or have the file `marker` from an earlier use."""
    lock = filelock.FileLock(folder / ".lock", timeout=0)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if not (folder / marker).exists() and any(folder.glob("[!.]*")):
            raise UsageError(f"{folder} holds other files; choose a new or empty folder")
        lock.acquire()
    except filelock.Timeout:
        raise UsageError(f"another experiment is writing to {folder}") from None
    except OSError as error:
        raise UsageError(f"cannot write to {folder}: {error.strerror}") from None
    try:
        for abandoned in folder.rglob(f".{'[0-9a-f]' * 32}{_SCRATCH}"):
            abandoned.unlink()
        yield
    finally:
        lock.release()


def slug(label: str) -> str:
    """A safe file name. The hash keeps apart labels that differ only in what is left out."""
    readable = re.sub(r"[^a-z0-9]+", "-", label.lower())[:40].strip("-")
    return f"{readable}-{hashlib.sha256(label.encode()).hexdigest()[:8]}".lstrip("-")
