"""MNIST (LeCun, Cortes and Burges), from BANDITLAB_DATA or a checksummed download."""

import gzip
import hashlib
import http.client
import urllib.request
import zlib
from contextlib import suppress

import numpy as np

from banditlab.data.folders import cache_folder, local_file
from banditlab.errors import UsageError
from banditlab.files import write_file

MIRRORS = (
    "https://storage.googleapis.com/cvdf-datasets/mnist/",
    "https://ossci-datasets.s3.amazonaws.com/mnist/",
)
# Of the unpacked files, since packing them again changes the others.
MD5 = {
    "train-images-idx3-ubyte": "6bbc9ace898e44ae57da46a324031adb",
    "train-labels-idx1-ubyte": "a25bea736e30d166cdddb491f175f624",
    "t10k-images-idx3-ubyte": "2646ac647ad5339dbf082846283269ea",
    "t10k-labels-idx1-ubyte": "27ae3e4e09519cfbb04c329615203637",
}
_TIMEOUT_SECONDS = 60


def load_mnist(part: str) -> tuple[np.ndarray, np.ndarray]:
    """The images, as rows of 784 bytes, and the digits of `"train"` or `"t10k"`."""
    images, labels = (_content(f"{part}-{name}-ubyte") for name in ("images-idx3", "labels-idx1"))
    digits = np.frombuffer(labels, np.uint8, offset=8).astype(np.int64)
    return np.frombuffer(images, np.uint8, offset=16).reshape(len(digits), -1), digits


def _content(name: str) -> bytes:
    # Not pooch: it checks the packed file and not its content, and fails on a read-only cache.
    if path := local_file("mnist", name):
        try:
            return _checked(name, path.read_bytes())
        except (OSError, ValueError) as error:
            raise UsageError(f"{path} is not the original file: {error}") from None
    cached = cache_folder() / "mnist" / f"{name}.gz"
    with suppress(OSError, ValueError):  # absent or damaged
        return _checked(name, cached.read_bytes())
    for mirror in MIRRORS:
        try:
            with urllib.request.urlopen(f"{mirror}{name}.gz", timeout=_TIMEOUT_SECONDS) as reply:
                content = _checked(name, packed := reply.read())
        except (OSError, ValueError, http.client.HTTPException) as error:
            failure = error
            continue
        with suppress(OSError):  # a read-only cache costs only time
            write_file(cached, packed)
        return content
    raise UsageError(
        f"could not download MNIST's {name}.gz ({failure}). Try again later, or put its four "
        "files in a folder mnist/ inside the one that BANDITLAB_DATA names."
    )


def _checked(name: str, data: bytes) -> bytes:
    try:
        content = gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
    except (EOFError, zlib.error) as error:
        raise ValueError(error) from None
    if hashlib.md5(content, usedforsecurity=False).hexdigest() != MD5[name]:
        raise ValueError("its checksum is wrong")
    return content
