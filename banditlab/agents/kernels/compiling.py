"""Compiling with Numba, and keeping the result on disk."""

import hashlib
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba import njit
from numba.core.caching import FunctionCache

# Every fast-math licence except those that assume away NaN and infinity.
_SETTINGS: Any = {"fastmath": {"contract", "reassoc", "arcp", "nsz"}, "error_model": "numpy"}
_SETTINGS["no_cfunc_wrapper"] = True  # nothing calls them from C, and it takes time to compile
_HERE = Path(__file__).parent
_SOURCES = [*sorted(_HERE.glob("*.py")), *_HERE.parent.glob("tuned.py")]  # what any kernel may use
_DIGEST = hashlib.sha256(b"".join(map(Path.read_bytes, _SOURCES))).hexdigest()

inline = njit(**_SETTINGS, forceinline=True)


class _Cache(FunctionCache):
    """Numba's own notices no change to a function that is called, and raises if it is damaged."""

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        return *super()._index_key(signature, codegen), _DIGEST

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:
            with suppress(OSError):
                self.flush()

    def save_overload(self, signature: Any, data: Any) -> None:
        with suppress(Exception):
            super().save_overload(signature, data)


def kernel(function: Any) -> Any:
    compiled = njit(**_SETTINGS, nogil=True)(function)
    with suppress(RuntimeError):  # if no cache folder can be written, each process compiles
        compiled._cache = _Cache(function)
    return compiled
