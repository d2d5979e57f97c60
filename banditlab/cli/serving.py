"""The commands that serve live decisions, and look after a store."""

from contextlib import closing
from functools import partial
from typing import Annotated, Any

from typer import Argument, Option

from banditlab.cli.flags import Budget
from banditlab.errors import needs_extra

Store = Annotated[
    str, Argument(metavar="STORE", help="A SQLite file, or postgresql://user@host/database.")
]


def serve(
    store: Store,
    arms: Annotated[
        list[str] | None, Option("--arm", metavar="NAME", help="An arm to choose from. Repeat it.")
    ] = None,
    agent: Annotated[
        str | None,
        Option(
            metavar="SPEC|FILE", help="A new agent, or a saved one to start from. [default: auto]"
        ),
    ] = None,
    reward_window: Annotated[
        float | None,
        Option(metavar="SECONDS", help="How long a reward is waited for. [default: 600]"),
    ] = None,
    default_reward: Annotated[
        float | None, Option(help="For a decision that gets none in that time. [default: 0]")
    ] = None,
    floor: Annotated[
        float | None, Option(help="The share of play that is spread over all arms. [default: 0.01]")
    ] = None,
    retention: Annotated[
        float | None, Option(metavar="SECONDS", help="Erase older decisions. [default: inf]")
    ] = None,
    text: Annotated[
        list[str] | None,
        Option(metavar="FIELD", help="A field of free text to learn from. Repeat it."),
    ] = None,
    candidates: Annotated[
        bool | None, Option("--candidates", help="In place of arms: each request brings its own.")
    ] = None,
    budget: Budget = None,
    holdout: Annotated[
        float | None, Option(help="The share of units to hold out, to measure the lift.")
    ] = None,
    control: Annotated[
        str | None, Option(metavar="ARM", help="What those get. [default: uniform play]")
    ] = None,
    sticky: Annotated[
        float | None, Option(metavar="SECONDS", help="How long a unit keeps its arm.")
    ] = None,
    host: Annotated[str, Option(help="Any address but loopback needs a token.")] = "127.0.0.1",
    port: Annotated[int, Option(help="With 0, any free one.")] = 8000,
    token: Annotated[
        str | None, Option(envvar="BANDITLAB_TOKEN", help="Every route but /health then needs it.")
    ] = None,
) -> None:
    """Make decisions over HTTP, and learn from their rewards. The store remembers the settings."""
    with needs_extra("serve"):
        from banditlab.serving.server import serve
    from banditlab.plugins.spec import parse_pairs
    from banditlab.serving.service import Service

    rules: dict[str, Any] = {"reward_window": reward_window, "default_reward": default_reward}
    rules |= {"floor": floor, "retention": retention, "candidates": candidates}
    rules |= {"holdout": holdout, "control": control, "sticky": sticky}
    rules["budget"] = budget and parse_pairs(budget, " ".join(budget))
    serve(partial(Service, store, arms, agent, text=text, **rules), host, port, token)


def backup(
    store: Store,
    copy: Annotated[str, Argument(metavar="COPY", help="A new file, or an empty database.")],
) -> None:
    """Copy a service's store, even while it serves. To restore it, copy the backup in turn."""
    from banditlab.store.backup import back_up
    from banditlab.store.connecting import connect

    with closing(connect(store)) as source, closing(connect(copy)) as target:
        back_up(source, target)
        print(target.name)


def erase(
    store: Store,
    units: Annotated[
        list[str] | None, Option("--unit", help="Erase this unit's decisions. Repeat it.")
    ] = None,
    ids: Annotated[list[str] | None, Option("--id", help="Erase this decision. Repeat it.")] = None,
) -> None:
    """Remove decisions from a service's store for good. Its agent then learns without them."""
    from banditlab.serving import opening, repairs

    with opening.existing_store(store) as database:
        print(f"Erased {repairs.erase(database, units, ids):,} decision(s).")


def replace_agent(
    store: Store,
    agent: Annotated[str, Argument(metavar="SPEC|FILE", help="A new agent, or a saved one.")],
) -> None:
    """Give a service another agent, which takes over once it has learned the store."""
    from banditlab.serving import opening, repairs

    with opening.existing_store(store) as database:
        repairs.replace_agent(database, agent)
    print("It will take over once a server has taught it the store.")
