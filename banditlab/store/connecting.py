"""From a file's path or a URL to a database."""

from os import PathLike
from pathlib import Path

import sqlalchemy as sa

from banditlab.errors import UsageError, needs_extra
from banditlab.store.database import Database
from banditlab.store.sqlite import SQLite


def connect(store: object) -> Database:
    if not isinstance(store, str | PathLike):
        raise UsageError(f"a store is a file's path or a database URL, not {store!r}")
    if not (isinstance(store, str) and "://" in store):
        if str(store).startswith(("postgresql:", "postgres:")):
            raise UsageError("give a database's URL as text, and not as a path")
        return SQLite(Path(store))
    try:
        url = sa.make_url(store)
    except (sa.exc.ArgumentError, ValueError):
        raise UsageError("the store's URL should be like postgresql://user@host/database") from None
    if url.get_backend_name() == "sqlite":
        return SQLite(Path(url.database or ":memory:"))
    if url.get_backend_name() not in ("postgresql", "postgres"):
        raise UsageError(f"a store is in SQLite or PostgreSQL, not {url.get_backend_name()}")
    if "@" in (url.host or "") + (url.database or ""):  # part of the password would be shown
        raise UsageError("in the store's URL, write an @ in the password as %40")
    with needs_extra("serve"):
        from banditlab.store.postgres import PostgreSQL
    return PostgreSQL(url)
