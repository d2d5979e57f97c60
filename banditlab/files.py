"""Writing files and folders safely."""

import hashlib
import os
import re
import shutil
import stat
import sys
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

import filelock

from banditlab.errors import UsageError

FORMULA_START = r"\s*[-=+@]"
_SCRATCH = f".{'[0-9a-f]' * 32}.partial"


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` if the block succeeds.

    A symbolic link is followed, and a file that exists keeps its permissions.
    """
    path = Path(os.path.realpath(path))
    path.parent.mkdir(parents=True, exist_ok=True)
    _clear_abandoned(path.parent.glob(_SCRATCH))
    scratch = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with _claimed(scratch, os.O_CREAT):
            if path.exists():
                scratch.chmod(path.stat().st_mode | stat.S_IWUSR)  # before there is any content
            yield scratch
            _sync(scratch)  # or a power cut could leave an empty file under the new name
            if path.exists():
                shutil.copymode(path, scratch)
            scratch.replace(path)
        with suppress(OSError):  # not every system can sync a folder
            _sync(path.parent)
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def _claimed(scratch: Path, flags: int = 0) -> Iterator[None]:
    """A lock that ends with its process. Windows needs none: it removes no file that is open."""
    if sys.platform == "win32":
        scratch.touch()
        yield
        return
    import fcntl

    descriptor = os.open(scratch, os.O_RDWR | flags, 0o666)
    try:
        with suppress(OSError) if flags else nullcontext():  # some file systems have no locks
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)


def _clear_abandoned(scratches: Iterable[Path]) -> None:
    for scratch in scratches:
        with suppress(OSError), _claimed(scratch):
            scratch.unlink()


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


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
        _clear_abandoned(folder.rglob(_SCRATCH))
        yield
    finally:
        lock.release()


def slug(label: str) -> str:
    """A safe file name. The hash keeps apart labels that differ only in what is left out."""
    readable = re.sub(r"[^a-z0-9]+", "-", label.lower())[:40].strip("-")
    return f"{readable}-{hashlib.sha256(label.encode()).hexdigest()[:8]}".lstrip("-")
