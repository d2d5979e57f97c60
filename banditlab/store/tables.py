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
    case,
    literal_column,
)

FORMAT_VERSION = 2
SCHEMA = MetaData()

settings = Table(
    "banditlab_settings",
    SCHEMA,
    Column("format_version", Integer, primary_key=True, autoincrement=False),
    Column("store_id", Text),  # by which an agent that was fitted on this store is known
    Column("text", Text),  # a JSON list of fields
    Column("reward_window", Double),
    Column("default_reward", Double),
    Column("floor", Double),
    Column("retention", Double),
    Column("budget", Text),  # a JSON object
    Column("budget_after", BigInteger),  # the last position that does not count against it
    Column("holdout", Double),
    Column("control", Text),
    Column("sticky", Double),
    Column("has_candidates", Boolean),
    Column("closed", BigInteger),  # the highest position so far
    Column("revision", BigInteger),  # it rises whenever something learned may have changed
    Column("required", BigInteger),  # the revision that must be learned without delay
    Column("is_scrubbed", Boolean),  # false from an erasure until its traces are gone
    Column("learner", Text),  # the server that holds the lease on learning
    Column("beat", BigInteger),  # it rises while that server is alive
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
    Column("available", Text),  # a JSON list of names; or an object of candidates
    Column("arm", Text),
    Column("propensity", Double),
    Column("reward", Double),  # the total
    Column("rewarded_at", Double),  # null if the reward is the default
    # Given when the window closes, counting from 1. It is the order of learning.
    Column("position", BigInteger),
    Column("choices", Integer),  # how many arms were available
    Column("unit", Text),
    Column("is_void", Boolean),  # true or null
    Column("outcomes", Text),  # a JSON object of totals
    Column("item", Text),  # the chosen candidate's features, as JSON
    # A ranking has a row for each place. The first has their number, and the others its id.
    Column("places", Integer),
    Column("parent", Text),
    # If the unit keeps its arm: since when, and as JSON each arm's chance of being that one.
    Column("drawn_at", Double),
    Column("chances", Text),
    Column("holdout", Double),  # the share of units that was held out at the time
    Column("is_held", Boolean),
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
has_unit, counts = decisions.c.unit.is_not(None), decisions.c.is_void.is_(None)
Index("banditlab_units", decisions.c.unit, sqlite_where=has_unit, postgresql_where=has_unit)
has_parent = decisions.c.parent.is_not(None)
Index("banditlab_places", decisions.c.parent, sqlite_where=has_parent, postgresql_where=has_parent)
tallied_as = case((decisions.c.item.is_(None), decisions.c.arm), else_=literal_column("''")).label(
    "tallied_as"
)
"""Candidates are without number, so they share one tally."""
BRIEF = [
    *(x for x in decisions.c if x.name not in ("context", "available", "item", "chances")),
    tallied_as,
]
Index("banditlab_times", decisions.c.made_at)
rewards = Table(
    "banditlab_rewards",
    SCHEMA,
    Column("id", Text, index=True),
    Column("event", Text),
    Column("reward", Double),
    Column("outcomes", Text),
    Column("received_at", Double),
    Column("kind", Text),  # accepted, late or correction; or from version 1, unused
)
COUNTS = ("closed", "voided", "erased", "missing", "late", "repeated")
SUMS = (*COUNTS, "reward")
# By the minute of the decision, so that watching a service never reads all its decisions.
tallies = Table(
    "banditlab_tallies",
    SCHEMA,
    Column("minute", BigInteger, primary_key=True),
    Column("arm", Text, primary_key=True),
    *(Column(name, Double) for name in SUMS),
)
# The agents that it was given to start from. The last is in use.
starts = Table(
    "banditlab_starts",
    SCHEMA,
    Column("revision", BigInteger, primary_key=True, autoincrement=False),
    Column("label", Text),
    Column("data", LargeBinary),
    Column("earlier_budget", Text),  # for rolling back
)
agents = Table(
    "banditlab_agents",
    SCHEMA,
    Column("kind", Text, primary_key=True),  # checkpoint or snapshot
    Column("stamp", BigInteger),  # it rises with each one that is written
    Column("is_wanted", Boolean),
    Column("data", LargeBinary),
)
