"""The public methods of every built-in agent."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from numbers import Integral
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from gymnasium import Space

from banditlab.agents.inputs import Inputs
from banditlab.agents.saving import KIND, describe_agent
from banditlab.archive import pack
from banditlab.errors import UsageError
from banditlab.files import write_file
from banditlab.options import Options

# Gymnasium seeds with `default_rng(seed)`; this key keeps an agent's streams apart from that.
_STREAM_KEY = 0xBA4D17


class Agent(ABC):
    """Every method checks all its arguments first, so bad input leaves the agent as it was."""

    options_type: ClassVar[type[Options]] = Options
    saved: ClassVar[tuple[str, ...]] = ("_rounds", "_acting", "_learning", "_looking_seed")

    encoder: Any = None
    """The encoder of the table that it was trained on, if any. The harness sets it."""
    arm_names: list[str] | None = None
    """That table's name for each arm."""

    def __init__(
        self,
        observation_space: Space,
        action_space: Space,
        *,
        seed: int | None = None,
        **options: Any,
    ) -> None:
        self.options: Any = self.options_type.parse(options)
        self.observation_space, self.action_space = observation_space, action_space
        self._inputs = Inputs(observation_space, action_space)
        self._rounds = 0
        self.reseed(seed)

    def reseed(self, seed: int | None) -> None:
        """Restart the agent's generators. One that has learned nothing also redraws its weights."""
        if seed is not None and not (isinstance(seed, Integral) and seed >= 0):
            raise UsageError(f"seed must be a whole number of at least 0, not {seed!r}")
        streams = np.random.SeedSequence(seed, spawn_key=(_STREAM_KEY,)).spawn(3)
        # Apart, so that what is learned does not depend on how often the agent was asked.
        self._acting, self._learning, looking = map(np.random.default_rng, streams)
        self._looking_seed = int(looking.integers(2**63))
        if not self._rounds:
            self._build(self._learning)

    def act(self, context: Any, mask: Any = None) -> int:
        """Choose an action. `mask` has a boolean for each arm: whether it may be played."""
        arm = self._choose(self._inputs.context(context), self._inputs.mask(mask))
        return self._inputs.first_action + arm

    def update(self, context: Any, action: int, reward: float) -> None:
        """Learn from one round, whenever and by whomever it was played."""
        inputs = self._inputs
        self._learn(inputs.context(context), inputs.arm(action), inputs.reward(reward))
        self._rounds += 1

    def update_batch(
        self, contexts: Iterable[Any], actions: Iterable[int], rewards: Iterable[float]
    ) -> None:
        """Learn from many rounds in order, such as a log. One bad round refuses them all."""
        rows = self._inputs.contexts(contexts)
        arms = [self._inputs.arm(action) for action in actions]
        values = [self._inputs.reward(reward) for reward in rewards]
        if not len(rows) == len(arms) == len(values):
            raise ValueError(
                "contexts, actions and rewards must be equally long, "
                f"not {len(rows)}, {len(arms)} and {len(values)}"
            )
        for row, arm, reward in zip(rows, arms, values, strict=True):
            self._learn(row, arm, reward)
            self._rounds += 1

    def predict(self, contexts: Iterable[Any]) -> tuple[np.ndarray, np.ndarray]:
        """Each arm's expected reward and the uncertainty of that mean: two rows × arms arrays."""
        rows = self._inputs.contexts(contexts)
        if not len(rows):
            return np.zeros((0, self._inputs.arms)), np.zeros((0, self._inputs.arms))
        return self._predict(rows, np.random.default_rng(self._looking_seed))

    def probabilities(self, context: Any, mask: Any = None) -> np.ndarray:
        """The chance that `act` would play each arm."""
        row, allowed = self._inputs.context(context), self._inputs.mask(mask)
        if allowed is None:
            allowed = np.ones(self._inputs.arms, bool)
        return self._probabilities(row, allowed, np.random.default_rng(self._looking_seed))

    def choose(self, row: Any, mask: Any = None) -> str:
        """The name of the arm to play for one raw row of the table that it was trained on."""
        if self.encoder is None or self.arm_names is None:
            raise UsageError(
                "this agent knows no table; call act(context), or set its encoder and arm_names "
                "to those of a TableEnv"
            )
        contexts = self.encoder.transform(row)
        if len(contexts) != 1:
            raise UsageError(f"choose takes one row, not {len(contexts)}")
        return self.arm_names[self.act(contexts[0], mask) - self._inputs.first_action]

    def save(self, path: str | Path) -> None:
        """Write one file, from which `banditlab.load_agent` carries on exactly."""
        write_file(Path(path), pack(KIND, describe_agent(self)))

    @abstractmethod
    def _build(self, rng: np.random.Generator) -> None: ...

    @abstractmethod
    def _choose(self, row: np.ndarray, allowed: np.ndarray | None) -> int: ...

    @abstractmethod
    def _learn(self, row: np.ndarray, arm: int, reward: float) -> None: ...

    @abstractmethod
    def _predict(
        self, rows: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]: ...

    @abstractmethod
    def _probabilities(
        self, row: np.ndarray, allowed: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray: ...
