"""Digests that change when a user's code or data does."""

import ast
import functools
import hashlib
import inspect
import io
import pickle
import sys
from contextlib import suppress
from pathlib import Path
from types import CodeType
from typing import Any

import cloudpickle
import gymnasium
import joblib

_PYTHON_CLASS = 1 << 9  # the flag of a type that is not built in
_BOOKKEEPING = ("__dict__", "__weakref__", "__firstlineno__", "__slotnames__", "_abc_impl")


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def identify(thing: Any) -> str:
    """A fingerprint of a Python object's state and code."""
    if isinstance(thing, Path):
        return str(thing)
    if isinstance(thing, functools.partial):
        return f"{identify(thing.func)}:{_by_value(thing)}"
    inner = thing.unwrapped if isinstance(thing, gymnasium.Env) else thing
    code = thing if inspect.isclass(thing) or inspect.isroutine(thing) else type(inner)
    # A script also holds the call to `run`, whose seeds may change while the class does not.
    source = None if code.__module__ == "__main__" else source_fingerprint(code)
    if source is not None:
        with suppress(pickle.PicklingError, AttributeError, TypeError):
            return f"{code.__name__}:{digest((source + joblib.hash(thing)).encode())}"
    return f"{code.__name__}:{_by_value(thing)}"


def source_fingerprint(code: Any) -> str | None:
    """Of the file that defines `code`, and of the neighbours that it imports."""
    with suppress(TypeError, OSError):
        file = Path(inspect.getfile(code))
        return digest(b"".join(_sources(file, file.parent, {}).values()))
    return None


def data_fingerprint(env: gymnasium.Env) -> str | None:
    fingerprint = getattr(env.unwrapped, "data_fingerprint", None)
    return fingerprint()[:16] if fingerprint else None


def _sources(file: Path, folder: Path, found: dict[Path, bytes]) -> dict[Path, bytes]:
    found[file] = source = file.read_bytes()
    if folder.name.endswith("-packages"):  # its neighbours are other installed packages
        return found
    for name in _imported_names(source):
        for neighbour in (folder / f"{name}.py", *sorted((folder / name).rglob("*.py"))):
            if neighbour not in found and neighbour.is_file():
                _sources(neighbour, folder, found)
    return found


@functools.lru_cache(maxsize=256)
def _imported_names(source: bytes) -> list[str]:
    names = []
    with suppress(SyntaxError, ValueError):  # a compiled module
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import | ast.ImportFrom):
                module = getattr(node, "module", None)
                names += [module] if module else [alias.name for alias in node.names]
    return [name.partition(".")[0] for name in names]


def _by_value(thing: Any) -> str:
    """For a notebook's class or a closure. It may differ though nothing has changed."""
    buffer = io.BytesIO()
    _PlacelessPickler(buffer).dump(thing)
    return digest(buffer.getvalue())


class _PlacelessPickler(cloudpickle.Pickler):
    """Leaves out where and when code was defined. What it writes is hashed, and never loaded."""

    def reducer_override(self, thing: Any) -> Any:
        if isinstance(thing, CodeType):
            parts = thing.co_code, thing.co_consts, thing.co_names, thing.co_varnames
            return list, (), None, iter((*parts, thing.co_exceptiontable))
        if isinstance(thing, type) and thing.__flags__ & _PYTHON_CLASS:
            module = None if thing.__module__ == "__main__" else sys.modules.get(thing.__module__)
            if getattr(module, thing.__qualname__, None) is not thing:
                members = [item for item in vars(thing).items() if item[0] not in _BOOKKEEPING]
                return list, (), None, iter((thing.__name__, thing.__bases__, members))
        return super().reducer_override(thing)
