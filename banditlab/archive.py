"""Nested values and arrays as one safetensors file. Reading one runs no code.

The array `manifest` is UTF-8 JSON: `kind`, `format_version` and `content`. In the content,
`{"$array": name}` stands for another of the file's arrays, and `{"$pairs": [[key, value], ...]}`
for a dictionary whose keys JSON cannot hold. The array `sha256` is a digest of all the others.
"""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy

from banditlab.errors import UsageError
from banditlab.files import is_database


class Archive(NamedTuple):
    version: int
    content: Any


def pack(kind: str, content: Any, version: int = 1) -> bytes:
    arrays: dict[str, np.ndarray] = {}
    manifest = {"kind": kind, "format_version": version, "content": _encode(content, arrays)}
    arrays["manifest"] = np.frombuffer(json.dumps(manifest).encode(), np.uint8)
    return safetensors.numpy.save(arrays | {"sha256": _digest(arrays)})


def unpack(kind: str, data: bytes, name: object, newest: int = 1) -> Archive:
    """An archive of this `kind`, in a version up to `newest`. Errors call it `name`."""
    with damage_reported(kind, name):
        arrays = safetensors.numpy.load(data)
        manifest = json.loads(arrays["manifest"].tobytes())
        if manifest["kind"] != kind:
            raise UsageError(f"{name} is a {manifest['kind']}, not a {kind}")
        if (version := manifest["format_version"]) > newest:
            raise UsageError(
                f"{name} has format {version}, and this banditlab reads up to {newest}; upgrade it"
            )
        if not np.array_equal(arrays.pop("sha256"), _digest(arrays)):
            raise ValueError("its checksum is wrong")
        return Archive(version, _decode(manifest["content"], arrays))


def read_archive(kind: str, path: Path, newest: int = 1) -> Archive:
    if is_database(path):
        raise UsageError(f"{path} is a database, not a {kind}")
    try:
        data = path.read_bytes()
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    return unpack(kind, data, path, newest)


@contextmanager
def damage_reported(kind: str, name: object) -> Iterator[None]:
    try:
        yield
    except UsageError:
        raise
    except Exception as error:  # whatever a file holds, the reader gets one clear message
        raise UsageError(
            f"{name} is not a {kind} from banditlab, or is cut short or damaged ({error})"
        ) from None


def as_tensors(state: Any) -> Any:
    """A torch state dictionary from an archive, with its arrays turned back into tensors."""
    import torch  # late, since it is slow to load

    if isinstance(state, dict):
        return {key: as_tensors(value) for key, value in state.items()}
    return torch.tensor(state) if isinstance(state, np.ndarray) else state


def _digest(arrays: dict[str, np.ndarray]) -> np.ndarray:
    digest = hashlib.sha256()
    for name in sorted(arrays):
        digest.update(arrays[name].reshape(-1).view(np.uint8).data)
    return np.frombuffer(digest.digest(), np.uint8)


def _encode(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    if hasattr(value, "detach"):  # a torch tensor
        value = value.detach().cpu().numpy()
    if isinstance(value, np.ndarray):
        arrays[name := str(len(arrays))] = np.asarray(value, order="C")
        return {"$array": name}
    if isinstance(value, dict):
        if all(isinstance(key, str) and not key.startswith("$") for key in value):
            return {key: _encode(item, arrays) for key, item in value.items()}
        return {"$pairs": _encode(list(value.items()), arrays)}
    if isinstance(value, list | tuple):
        return [_encode(item, arrays) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def _decode(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    if isinstance(value, list):
        return [_decode(item, arrays) for item in value]
    if not isinstance(value, dict):
        return value
    if "$array" in value:
        return arrays[value["$array"]].copy()
    if "$pairs" in value:
        return dict(_decode(value["$pairs"], arrays))
    return {key: _decode(item, arrays) for key, item in value.items()}
