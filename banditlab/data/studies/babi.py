"""The original bAbI files (Weston et al. 2015, arXiv:1502.05698), from a folder or an archive."""

import re
import tarfile
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from banditlab.data.folders import local_folder
from banditlab.errors import UsageError

_NAME = re.compile(r"qa(\d+)_(.*)_(train|test)\.txt")
_LINE = re.compile(r"([0-9]{1,9}) +([^\t]*\w[^\t]*)(?:\t *([^\t]*\w[^\t]*)(?:\t[0-9 ]*)?)?")
_WANTED = (
    "bAbI needs the folder tasks_1-20_v1-2, or its .tar.gz or .tar.xz, from the bAbI project. Put "
    "it in a folder babi/ inside the one that BANDITLAB_DATA names, or give its path with "
    "--set path=PATH"
)

Sentence = tuple[str, ...]


class Question(NamedTuple):
    story: tuple[Sentence, ...]
    words: Sentence
    answer: str


class Task(NamedTuple):
    name: str
    train: list[Question]
    test: list[Question]


def load_babi(path: Path | None, numbers: Iterable[int]) -> dict[int, Task]:
    """The English tasks, in their 10k version where there is one and otherwise the 1k."""
    source = path.expanduser() if path else local_folder("babi")
    if source is None or not source.exists():
        raise UsageError(f"{source} does not exist. {_WANTED}" if source else _WANTED)
    files, tasks = _find(source), {}
    for number in numbers:
        parts = []
        for part in ("train", "test"):
            if (number, part) not in files:
                raise UsageError(f"{source} has no file qa{number}_*_{part}.txt. {_WANTED}")
            file, content = files[number, part]
            parts.append(
                parse_babi(content.read_bytes() if isinstance(content, Path) else content, file)
            )
        tasks[number] = Task(PurePosixPath(file).name.split("_")[1], *parts)
    return tasks


def parse_babi(content: bytes, file: str) -> list[Question]:
    encoding = "utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
    text = unicodedata.normalize("NFKC", content.decode(encoding, "replace"))
    questions: list[Question] = []
    story: tuple[Sentence, ...] = ()
    previous = 0
    for position, line in enumerate(re.split(r"\r\n?|\n", text), 1):
        if not line.strip():
            continue
        match = _LINE.fullmatch(line.strip())
        if fault := _fault(line, match, previous):
            raise UsageError(f"{file}, line {position}: {fault}, in {line[:80]!r}")
        assert match is not None
        previous, words = int(match[1]), tuple(re.findall(r"\w+", match[2].lower()))
        story = () if previous == 1 else story
        if match[3]:
            questions.append(Question(story, words, "".join(match[3].lower().split())))
        else:
            story += (words,)
    if not questions:
        raise UsageError(f"{file} holds no question")
    return questions


def _fault(line: str, match: re.Match[str] | None, previous: int) -> str | None:
    if "\ufffd" in line:
        return "it is not UTF-8 text"
    if not match or ("?" in match[2]) != bool(match[3]):
        return "expected 'N sentence.' or 'N question?<tab>answer<tab>supporting lines'"
    if int(match[1]) not in (1, previous + 1):
        return f"expected the number {previous + 1}, or 1 for a new story"
    return None


def _find(source: Path) -> dict[tuple[int, str], tuple[str, Path | bytes]]:
    entries: dict[str, Path | bytes] = {}
    if source.is_dir():
        entries = {path.as_posix(): path for path in sorted(source.rglob("qa*.txt"))}
    if not entries:
        for archive in sorted(source.glob("*.t*z")) if source.is_dir() else [source]:
            entries |= _members(archive, archive.stat().st_mtime_ns)
    # The archive also has Hindi and shuffled versions; a folder of any other name is the user's.
    ranks = {"en-10k": 3, "en": 2}
    found = {}
    for file in sorted(entries, key=lambda file: ranks.get(PurePosixPath(file).parent.name, 1)):
        if match := _NAME.fullmatch(PurePosixPath(file).name):
            found[int(match[1]), match[3]] = file, entries[file]
    return found


@lru_cache(maxsize=1)
def _members(archive: Path, version: int) -> dict[str, Path | bytes]:
    """Read into memory; nothing is unpacked to disk."""
    try:
        with tarfile.open(archive) as tar:
            return {
                f"{archive}/{member.name}": tar.extractfile(member).read()  # type: ignore[union-attr]
                for member in tar
                if member.isfile() and PurePosixPath(member.name).parent.name in ("en", "en-10k")
            }
    except Exception as error:  # each kind of compression has errors of its own
        reason = str(error).partition("\n")[0]
        raise UsageError(f"cannot read {archive} as an archive ({reason}). {_WANTED}") from None
