"""From version 1 of the store to version 2, in one transaction. No closed total changes."""

import sqlalchemy as sa

from banditlab.store import settings, tables
from banditlab.store.database import Database

_KEPT = "text", "reward_window", "default_reward", "floor", "closed"
_TALLIED = "minute, arm, closed, missing, late, repeated, reward"
_MOVES = (
    """INSERT INTO banditlab_rewards (id, reward, received_at, kind)
    SELECT id, reward, rewarded_at, 'accepted' FROM banditlab_decisions
    WHERE rewarded_at IS NOT NULL""",
    """INSERT INTO banditlab_rewards (id, reward, received_at, kind)
    SELECT id, reward, received_at, 'unused' FROM banditlab_unused_rewards""",
    f"""INSERT INTO banditlab_tallies ({_TALLIED}, voided, erased)
    SELECT {_TALLIED}, 0, 0 FROM banditlab_old_tallies""",
    "DROP TABLE banditlab_unused_rewards",
    "DROP TABLE banditlab_old_tallies",
)


def upgrade(database: Database) -> None:
    """The checkpoint is dropped, since the agent is learned again from the decisions."""
    with database.patiently(), database.writing_alone() as connection:
        run = connection.exec_driver_sql
        old = run("SELECT * FROM banditlab_settings").mappings().one()
        if old["format_version"] != 1:  # another server got there first
            return
        start = run("SELECT data FROM banditlab_agents WHERE kind = 'start'").scalar_one()
        run("CREATE TABLE banditlab_old_tallies AS SELECT * FROM banditlab_tallies")
        for name in ("settings", "tallies", "agents"):
            run(f"DROP TABLE banditlab_{name}")
        for column in tables.decisions.c:
            if column.name not in _old_columns(connection):
                kind = column.type.compile(connection.dialect)
                run(f"ALTER TABLE banditlab_decisions ADD COLUMN {column.name} {kind}")
        settings.set_up(connection, old["agent"], bytes(start), {x: old[x] for x in _KEPT})
        is_sqlite = connection.dialect.name == "sqlite"
        listed = "available" if is_sqlite else "available::json"
        run(f"UPDATE banditlab_decisions SET choices = json_array_length({listed})")
        for index in tables.decisions.indexes:
            index.create(connection, checkfirst=True)
        for move in _MOVES:
            run(move)


def _old_columns(connection: sa.Connection) -> set[str]:
    return {x["name"] for x in sa.inspect(connection).get_columns(tables.decisions.name)}
