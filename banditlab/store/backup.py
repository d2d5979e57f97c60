"""Copying a store while it is in use. To restore one, copy the backup to a new place."""

from contextlib import closing

import sqlalchemy as sa

from banditlab.errors import UsageError
from banditlab.files import atomic
from banditlab.store import settings, tables
from banditlab.store.database import Database
from banditlab.store.sqlite import SQLite

_ROWS_AT_A_TIME = 2000


def back_up(store: Database, copy: Database) -> None:
    """The copy is whole or absent, and shows the store at one moment."""
    version = settings.version_of(store)
    if copy.path.exists() if isinstance(copy, SQLite) else settings.exists(copy):
        raise UsageError(f"{copy.name} exists already, and a store is never overwritten")
    if not isinstance(copy, SQLite):
        _copy_rows(store, copy, version)
        return
    copy.require_no_journal()
    with atomic(copy.path, private=True) as scratch, closing(SQLite(scratch)) as draft:
        if not isinstance(store, SQLite):
            _copy_rows(store, draft, version)
            return
        with store.reading() as connection:
            connection.exec_driver_sql("VACUUM INTO ?", (str(scratch),))
        if version == tables.FORMAT_VERSION:
            settings.change(draft, learner=None)


def _copy_rows(store: Database, copy: Database, version: int) -> None:
    if version != tables.FORMAT_VERSION:
        raise UsageError(
            f"{store.name} has format {version}. Serve from it once to upgrade it; until then, "
            "back it up with pg_dump, or from one file to another"
        )
    copy.prepare()
    with store.patiently(), store.reading() as source, copy.writing_alone() as target:
        store.freeze(source)
        tables.SCHEMA.create_all(target)
        for table in tables.SCHEMA.sorted_tables:
            # Decisions are numbered afresh, so that PostgreSQL's sequence keeps up.
            chosen = sa.select(*(x for x in table.c if x is not tables.decisions.c.number))
            rows = source.execute(
                chosen.order_by(*table.primary_key),
                execution_options={"yield_per": _ROWS_AT_A_TIME},
            )
            for part in rows.mappings().partitions():
                target.execute(table.insert(), list(map(dict, part)))
        target.execute(tables.settings.update().values(learner=None))
