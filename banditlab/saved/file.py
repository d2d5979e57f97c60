"""The current format. docs/formats.md specifies it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from gymnasium import Space

from banditlab.archive import damage_reported, pack, read_archive, unpack
from banditlab.saved import version_1, version_2, version_3
from banditlab.saved.spaces import build_space, describe_space
from banditlab.version import __version__

KIND = "saved agent"
FORMAT_VERSION = 4
CODE_OPTIONS = ("network", "step", "backbone", "exploration", "model")
"""A file holds no code, so it has `True` for each of these that was given as code."""

_UPGRADES = {1: version_1.upgrade, 2: version_2.upgrade, 3: version_3.upgrade}  # each to the next


@dataclass(frozen=True)
class SavedAgent:
    agent: str
    options: dict[str, Any]
    observation_space: Space
    action_space: Space
    added_arms: int
    encoder: dict[str, Any] | None
    arm_names: list[str] | None
    state: dict[str, Any]

    def to_bytes(self) -> bytes:
        given_code = {
            name: True
            for name in CODE_OPTIONS
            if not isinstance(self.options.get(name), str | None)
        }
        content = {
            "banditlab": __version__,
            **vars(self),
            "options": self.options | given_code,
            "observation_space": describe_space(self.observation_space),
            "action_space": describe_space(self.action_space),
        }
        return pack(KIND, content, FORMAT_VERSION)

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls._upgraded(*read_archive(KIND, path, FORMAT_VERSION), path)

    @classmethod
    def from_bytes(cls, data: bytes, name: str) -> Self:
        return cls._upgraded(*unpack(KIND, data, name, FORMAT_VERSION), name)

    @classmethod
    def _upgraded(cls, version: int, content: Any, name: object) -> Self:
        with damage_reported(KIND, name):
            for older in range(version, FORMAT_VERSION):
                content = _UPGRADES[older](content)
            del content["banditlab"]
            for space in ("observation_space", "action_space"):
                content[space] = build_space(content[space])
            return cls(**content)
