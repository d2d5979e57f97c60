"""Holding the numerical libraries to one thread."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache

from threadpoolctl import LibController, ThreadpoolController

_LOCK = threading.Lock()
_limited = threading.local()
_callers: list[int] = []
_usual: dict[str, int] = {}
"""Each library's count from before any caller: one who came second would find it at 1."""


@lru_cache(1)
def _pools(modules: int) -> list[LibController]:
    """The search is slow, and finds more only after an import."""
    return ThreadpoolController().lib_controllers


@contextmanager
def one_thread() -> Iterator[None]:
    """The thread count can change a sum's rounding, and so an action. Restored afterwards."""
    modules, outer = len(sys.modules), getattr(_limited, "modules", None)
    if modules == outer:  # this thread is inside one already, which found the same libraries
        yield
        return
    pools, caller, _limited.modules = _pools(modules), threading.get_ident(), modules
    with _LOCK:
        settings = {pool.filepath: (pool.num_threads, pool.set_num_threads) for pool in pools}
        if torch := sys.modules.get("torch"):
            settings["torch"] = torch.get_num_threads(), torch.set_num_threads
        _callers.append(caller)
        for name, (count, limit) in settings.items():
            _usual.setdefault(name, count)
            limit(1)
    try:
        yield
    finally:
        _limited.modules = outer
        with _LOCK:
            _callers.remove(caller)
            for name, (_, limit) in settings.items():
                limit(1 if caller in _callers else _usual[name])
            if not _callers:
                _usual.clear()
