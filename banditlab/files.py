"""Writing files and folders safely."""

import hashlib
import os
import re
import shutil
import sqlite3
import stat
import sys
import uuid
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, nullcontext, suppress
from pathlib import Path

import filelock

from banditlab.errors import UsageError

FORMULA_START = r"\s*[-=+@]"
PRIVATE = 0o600
_SCRATCH = f".{'[0-9a-f]' * 32}.partial"


@contextmanager
def atomic(path: Path, private: bool = False) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` if the block succeeds.

    A symbolic link is followed, and a file that exists keeps its permissions. A new one that is
    `private`, as whatever holds users' rows should be, can be read by its owner alone.
    """
    path = Path(os.path.realpath(path))
    path.parent.mkdir(parents=True, exist_ok=True)
    _clear_abandoned(path.parent.glob(_SCRATCH))
    scratch = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with _claimed(scratch, os.O_CREAT, PRIVATE if private or path.exists() else 0o666):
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
def _claimed(scratch: Path, flags: int = 0, mode: int = 0o666) -> Iterator[None]:
    """A lock that ends with its process. Windows needs none: it removes no file that is open."""
    if sys.platform == "win32":
        scratch.touch()
        yield
        return
    import fcntl

    descriptor = os.open(scratch, os.O_RDWR | flags, mode)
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


def write_file(path: Path, content: str | bytes, private: bool = False) -> None:
    with atomic(path, private) as scratch:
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


def is_database(path: object) -> bool:
    """Whether it is a database's URL, or a file of SQLite's.

    Only SQLite may open such a file: closing it would drop every lock that this process has on it.
    """
    if not isinstance(path, str | os.PathLike):
        return False
    if re.match(r"(postgres|sqlite)[\w+]*:[/\\]", os.fspath(path)):
        return True
    if not (path := Path(path).expanduser()).is_file():
        return False
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?immutable=1", uri=True)) as file:
            return bool(file.execute("PRAGMA page_count").fetchone()[0])
    except sqlite3.DatabaseError as error:
        return error.sqlite_errorcode == sqlite3.SQLITE_CORRUPT  # as it may seem, in mid-write


def slug(label: str) -> str:
    """A safe file name. The hash keeps apart labels that differ only in what is left out."""
    readable = re.sub(r"[^a-z0-9]+", "-", label.lower())[:40].strip("-")
    return f"{readable}-{hashlib.sha256(label.encode()).hexdigest()[:8]}".lstrip("-")
