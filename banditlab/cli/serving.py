"""The command that serves live decisions."""

from functools import partial
from typing import Annotated

from typer import Argument, Option

from banditlab.errors import needs_extra


def serve(
    store: Annotated[
        str, Argument(metavar="STORE", help="A SQLite file, or postgresql://user@host/database.")
    ],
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
    text: Annotated[
        list[str] | None,
        Option(metavar="FIELD", help="A field of free text to learn from. Repeat it."),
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
    from banditlab.serving.service import Service

    rules = {"reward_window": reward_window, "default_reward": default_reward, "floor": floor}
    serve(partial(Service, store, arms, agent, text=text, **rules), host, port, token)
