"""The tables of a store. Times are seconds since 1970."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
)

FORMAT_VERSION = 1
SCHEMA = MetaData()

settings = Table(
    "banditlab_settings",
    SCHEMA,
    Column("format_version", Integer, primary_key=True, autoincrement=False),
    Column("agent", Text),  # as the user named it
    Column("text", Text),  # a JSON list of fields
    Column("reward_window", Double),
    Column("default_reward", Double),
    Column("floor", Double),
    Column("closed", BigInteger),  # the highest position so far
    Column("total_reward", Double),  # of those decisions
)
arms = Table(
    "banditlab_arms",
    SCHEMA,
    Column("action", Integer, primary_key=True, autoincrement=False),
    Column("name", Text, unique=True),
    Column("is_retired", Boolean),
)
decisions = Table(
    "banditlab_decisions",
    SCHEMA,
    Column("number", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    Column("id", Text, unique=True),
    Column("made_at", Double),
    Column("closes_at", Double),
    Column("context", Text),  # a JSON object
    Column("available", Text),  # a JSON list of names
    Column("arm", Text),
    Column("propensity", Double),
    Column("reward", Double),
    Column("rewarded_at", Double),  # null if the reward is the default
    # Given when the window closes, counting from 1 with no gap. It is the order of learning.
    Column("position", BigInteger),
)
is_open, is_closed = decisions.c.position.is_(None), decisions.c.position.is_not(None)
Index("banditlab_open", decisions.c.closes_at, sqlite_where=is_open, postgresql_where=is_open)
Index(
    "banditlab_closed",
    decisions.c.position,
    unique=True,
    sqlite_where=is_closed,
    postgresql_where=is_closed,
)
unused_rewards = Table(
    "banditlab_unused_rewards",
    SCHEMA,
    Column("id", Text),
    Column("reward", Double),
    Column("received_at", Double),
    Column("reason", Text),  # late or repeated
)
COUNTS = ("closed", "missing", "late", "repeated")
SUMS = (*COUNTS, "reward", "lift", "lift_squares")
EXTREMES = ("highest", "minus_lowest", "weight")
# By the minute of the decision, so that watching a service never reads all its decisions.
tallies = Table(
    "banditlab_tallies",
    SCHEMA,
    Column("minute", BigInteger, primary_key=True),
    Column("arm", Text, primary_key=True),
    *(Column(name, Double) for name in (*SUMS, *EXTREMES)),
)
agents = Table(
    "banditlab_agents",
    SCHEMA,
    Column("kind", Text, primary_key=True),  # start, checkpoint or snapshot
    Column("stamp", BigInteger),  # it rises with each one that is written
    Column("is_wanted", Boolean),
    Column("data", LargeBinary),
)
