"""From a saved agent's file to an agent."""

from pathlib import Path
from typing import Any

from banditlab.agents.access import rebuilt
from banditlab.agents.base import Agent
from banditlab.archive import damage_reported
from banditlab.errors import UsageError
from banditlab.saved.file import CODE_OPTIONS, KIND, SavedAgent


def load_agent(
    path: str | Path,
    *,
    network: Any = None,
    step: Any = None,
    backbone: Any = None,
    device: str | None = None,
    exploration: Any = None,
    model: Any = None,
) -> Agent:
    """Read what `agent.save` wrote. No code in the file is run.

    Args:
        network: The `network` option again, for an agent that was given one.
        step: Likewise.
        backbone: Likewise. It must give the same features as before.
        device: For an agent that has this option, another device than it was saved from.
        exploration: The `exploration` option again, for an agent that was given one, or for one
            that `compose` gave a function as its policy.
        model: For an agent from `compose`, its model again, which is fitted to the saved rounds.
    """
    code = dict(zip(CODE_OPTIONS, (network, step, backbone, exploration, model), strict=True))
    return agent_from(SavedAgent.read(Path(path)), path, device, code)


def agent_from(
    saved: SavedAgent, name: object, device: str | None = None, code: dict[str, Any] | None = None
) -> Agent:
    with damage_reported(KIND, name):
        options = _with_code(saved.options, **code or dict.fromkeys(CODE_OPTIONS))
        if device is not None:
            options["device"] = device
        agent = rebuilt(saved, options, name)
        agent.arm_names = saved.arm_names
        if saved.encoder:
            from banditlab.data.candidates import rebuild_encoder  # it loads pandas

            agent.encoder = rebuild_encoder(saved.encoder)
    return agent


def _with_code(saved: dict[str, Any], **code: Any) -> dict[str, Any]:
    for name, given in code.items():
        if saved.get(name) is True and given is None:
            raise UsageError(
                f"this agent has your own {name}, and a file holds no code; pass the same {name}="
            )
        if given is not None and saved.get(name) is not True:
            raise UsageError(f"this agent has the default {name}, so {name}= does not apply")
    return saved | {name: given for name, given in code.items() if given is not None}
