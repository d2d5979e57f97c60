"""The public methods of every built-in agent."""

import copy
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from numbers import Integral
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
from gymnasium import Space

from banditlab.agents.candidates import inputs_for
from banditlab.agents.exploration.choices import draw_arms, evenly
from banditlab.agents.growing import with_another_arm
from banditlab.agents.inputs import Inputs
from banditlab.agents.interruption import resumable_rounds
from banditlab.agents.learning.fixed_log import LoggedRounds
from banditlab.agents.registry import built_in_name
from banditlab.agents.state import from_plain, to_plain
from banditlab.errors import UsageError
from banditlab.files import write_file
from banditlab.options import Options, share, whole_number
from banditlab.saved.file import SavedAgent

# Gymnasium seeds with `default_rng(seed)`; this key keeps an agent's streams apart from that.
_STREAM_KEY = 0xBA4D17
_CHUNK_ROWS = 1024  # worked on at a time, to bound the scratch memory


class Decisions(NamedTuple):
    """What `decide` returns."""

    actions: np.ndarray
    """The action drawn for each row."""
    propensities: np.ndarray
    """The chance that each of those actions had."""
    probabilities: np.ndarray
    """Rows × arms: the distributions that they were drawn from."""


@dataclass
class AgentState:
    rounds: int
    acting: Any
    learning: Any
    looking_seed: int
    fitted_logs: str
    columns: Any
    learned: Any


class Agent(ABC):
    """Any method may be called from any thread.

    Each checks all its arguments first, so bad input leaves the agent as it was.
    """

    options_type: ClassVar[type[Options]] = Options

    arm_names: list[str] | None = None
    """The name of each arm, in the table that it was trained on."""
    _encoder: Any = None

    _learned: Any
    """The typed state of a subclass's own parts."""
    _spare_outputs = 0
    """How many of its network's outputs follow those of the arms."""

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
        self._inputs = inputs_for(observation_space, action_space)
        self._lock = threading.RLock()
        self._rounds = 0
        self._fitted_logs = ""  # their digests, so that it is not evaluated on them unawares
        self.reseed(seed)

    @property
    def encoder(self) -> Any:
        """The encoder of the table that it was trained on, if any. The harness sets it."""
        return self._encoder

    @encoder.setter
    def encoder(self, encoder: Any) -> None:
        self._encoder = encoder
        self._inputs.columns.encoded = getattr(encoder, "feature_names", None)

    def reseed(self, seed: int | None) -> None:
        """Restart the agent's generators. One that has learned nothing also redraws its weights."""
        if seed is not None and not (isinstance(seed, Integral) and seed >= 0):
            raise UsageError(f"seed must be a whole number of at least 0, not {seed!r}")
        streams = np.random.SeedSequence(seed, spawn_key=(_STREAM_KEY,)).spawn(3)
        with self._lock:
            # Apart, so that what is learned does not depend on how often the agent was asked.
            self._acting, self._learning, looking = map(np.random.default_rng, streams)
            self._looking_seed = int(looking.integers(2**63))
            if not self._rounds:
                self._build(self._learning)

    def act(self, context: Any, mask: Any = None) -> int:
        """Choose an action. `mask` has a boolean for each arm: whether it may be played."""
        row = self._inputs.context(context)
        with self._lock:
            return self._inputs.first_action + self._choose(row, self._inputs.mask(mask, row))

    def decide(self, contexts: Iterable[Any], masks: Any = None, floor: float = 0.01) -> Decisions:
        """Choose an action for each row, by a draw from a distribution that is handed back too.

        Args:
            masks: Rows × arms booleans, or one mask for all the rows.
            floor: The share of each distribution that is spread evenly over the allowed arms.
        """
        rows, floor = self._inputs.contexts(contexts), share("floor", floor)
        with self._lock:
            allowed = self._inputs.masks(masks, rows)
            arms, probabilities = np.empty(len(rows), np.int64), np.empty(allowed.shape)
            for chunk in self._chunks(rows):
                by_rule = self._distribution(rows[chunk], allowed[chunk], self._looking())
                probabilities[chunk] = (1 - floor) * by_rule + floor * evenly(allowed[chunk])
                arms[chunk] = draw_arms(probabilities[chunk], self._acting)
        propensities = probabilities[np.arange(len(rows)), arms]
        return Decisions(self._inputs.first_action + arms, propensities, probabilities)

    def rank(self, context: Any, k: int, mask: Any = None) -> list[int]:
        """`k` different actions, best first. The first is chosen as `act` would choose."""
        row, k = self._inputs.context(context), whole_number("k", k, least=1)
        with self._lock:
            allowed = self._allowed(mask, row)[0]
            if k > allowed.sum():
                raise UsageError(f"k is {k}, but only {allowed.sum()} arm(s) may be played")
            return [self._inputs.first_action + arm for arm in self._rank(row, k, allowed)]

    def choose(self, row: Any, mask: Any = None) -> str | list[str]:
        """The name of the arm to play for a raw row of the table that it was trained on.

        Given more rows than one, or none, it returns a list.
        """
        if self.encoder and self._inputs.crossing and self.arm_names is None:
            raise UsageError("its candidates have no names; call act on encoder.transform(rows)[0]")
        if self.encoder is None or self.arm_names is None:
            raise UsageError(
                "this agent knows no table; call act(context), or set its encoder and arm_names "
                "to those of a TableEnv"
            )
        contexts, first = self.encoder.transform(row), self._inputs.first_action
        if len(contexts) == 1:
            one_mask = mask[0] if np.ndim(mask) == 2 and len(mask) == 1 else mask
            return self.arm_names[self.act(contexts[0], one_mask) - first]
        actions = self.decide(contexts, mask, floor=0).actions
        return [self.arm_names[action - first] for action in actions.tolist()]

    def update(self, context: Any, action: int, reward: float) -> None:
        """Learn from one round, whenever and by whomever it was played."""
        inputs = self._inputs
        (row, arm), reward = inputs.played(inputs.context(context), action), inputs.reward(reward)
        with self._lock:
            if type(context) is not np.ndarray:
                inputs.columns.note(context)
            self._learn(row, arm, reward)
            self._rounds += 1

    def update_batch(
        self,
        contexts: Iterable[Any],
        actions: Iterable[int],
        rewards: Iterable[float],
        *,
        progress: bool = False,
    ) -> None:
        """Learn from many rounds in order, such as a log. One bad round refuses them all.

        If it is interrupted, a note on the exception says how many rounds were learned.

        Args:
            progress: Whether to show progress on standard error.
        """
        rows, arms = self._inputs.contexts(contexts), list(actions)
        values = [self._inputs.reward(reward) for reward in rewards]
        if not len(rows) == len(arms) == len(values):
            raise UsageError(
                "contexts, actions and rewards must be equally long, "
                f"not {len(rows)}, {len(arms)} and {len(values)}"
            )
        played = list(map(self._inputs.played, rows, arms))
        self._inputs.columns.note(contexts)
        with resumable_rounds(len(rows), progress) as indices:
            for index in indices:
                with self._lock:  # for a round at a time, so that other threads can go on acting
                    self._learn(*played[index], values[index])
                    self._rounds += 1

    def predict(self, contexts: Iterable[Any]) -> tuple[np.ndarray, np.ndarray]:
        """Each arm's expected reward and the uncertainty of that mean: two rows × arms arrays."""
        rows = self._inputs.contexts(contexts)
        with self._lock:
            mean, std = found = np.empty((2, len(rows), self._inputs.arms))
            for chunk in self._chunks(rows):
                mean[chunk], std[chunk] = self._predict(rows[chunk], self._looking())
            found[:, ~self._inputs.present(rows)] = np.nan
        return mean, std

    def sample(self, contexts: Iterable[Any], draws: int) -> np.ndarray:
        """Draws × rows × arms: mean rewards drawn from the posterior that `predict` summarises.

        The rows of a draw share their weights.
        """
        rows, draws = self._inputs.contexts(contexts), whole_number("draws", draws, least=1)
        if not len(rows):
            return np.empty((draws, 0, self._inputs.arms))
        with self._lock:
            values = self._sample(rows, draws, self._looking())
            return np.where(self._inputs.present(rows), values, np.nan)

    def probabilities(self, context: Any, mask: Any = None) -> np.ndarray:
        """The chance that `act` would play each arm: `decide`'s distribution with no floor."""
        row = self._inputs.context(context)
        with self._lock:
            rows, allowed = self._inputs.batch(row), self._allowed(mask, row)
            return self._distribution(rows, allowed, self._looking())[0]

    def add_arm(self, name: str | None = None) -> int:
        """Add an arm after the others, keeping what was learned, and return its action.

        Args:
            name: Needed if the agent has `arm_names`.
        """
        with self._lock:
            vars(self).update(vars(with_another_arm(self, name)), _lock=self._lock)
            return self._inputs.first_action + self._inputs.arms - 1

    def save(self, path: str | Path) -> None:
        """Write one file, from which `banditlab.load_agent` carries on exactly."""
        name = built_in_name(self)
        if name is None:
            raise UsageError(f"only built-in agents can be saved; pickle a {type(self).__name__}")
        with self._lock:
            inputs = self._inputs
            data = SavedAgent(
                agent=name,
                options=dict(self.options),
                observation_space=self.observation_space,
                action_space=self.action_space,
                added_arms=0 if inputs.crossing else inputs.arms - inputs.sized_for,
                encoder=self.encoder and self.encoder.describe(),
                arm_names=self.arm_names,
                state=to_plain(self._state),
            ).to_bytes()
        write_file(Path(path), data)

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:  # a copy, since pickling goes on after the lock is let go
            return copy.deepcopy({name: v for name, v in vars(self).items() if name != "_lock"})

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        vars(self).update(attributes, _lock=threading.RLock())

    @property
    def _state(self) -> AgentState:
        acting, learning = self._acting.bit_generator.state, self._learning.bit_generator.state
        seen = self._fitted_logs, self._inputs.columns.learned
        return AgentState(self._rounds, acting, learning, self._looking_seed, *seen, self._learned)

    def _restore(self, plain: dict[str, Any]) -> None:
        """Carry on from `to_plain` of the state of an agent with the same options."""
        state = from_plain(replace(self._state, columns=None), plain)
        self._inputs.columns.learned = state.columns and list(state.columns)
        self._rounds, self._looking_seed = state.rounds, state.looking_seed
        self._acting.bit_generator.state = state.acting
        self._learning.bit_generator.state = state.learning
        self._fitted_logs, self._learned = state.fitted_logs, state.learned

    def _refit_soon(self) -> None:  # noqa: B027
        """Work out afresh, at the next update, whatever the arms share."""

    def _allowed(self, mask: Any, row: Any) -> np.ndarray:
        """1 × arms."""
        allowed = self._inputs.mask(mask, row)
        return np.ones((1, self._inputs.arms), bool) if allowed is None else allowed[None]

    def _chunks(self, rows: Any) -> Iterator[slice]:
        size = max(1, _CHUNK_ROWS * self._inputs.outputs // self._inputs.arms)
        return (slice(start, start + size) for start in range(0, len(rows), size))

    def _looking(self) -> np.random.Generator:
        """The same every time, so that looking at the agent is repeatable and changes nothing."""
        return np.random.default_rng(self._looking_seed)

    @classmethod
    def _least_size(cls, options: Any, inputs: Inputs) -> int:
        """How many numbers its state holds at the least, worked out without building it."""
        return 0

    @abstractmethod
    def _build(self, rng: np.random.Generator) -> None: ...

    @abstractmethod
    def _learn(self, row: np.ndarray, arm: int, reward: float) -> None: ...

    def _learn_log(self, log: LoggedRounds) -> None:
        for round_ in log.read(np.arange(len(log.arms))):
            self._learn(*round_)

    def _mean(self, rows: np.ndarray) -> np.ndarray:
        return self._predict(rows, self._looking())[0]

    @abstractmethod
    def _choose(self, row: np.ndarray, allowed: np.ndarray | None) -> int: ...

    @abstractmethod
    def _rank(self, row: np.ndarray, k: int, allowed: np.ndarray) -> list[int]: ...

    @abstractmethod
    def _distribution(
        self, rows: np.ndarray, allowed: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray: ...

    @abstractmethod
    def _predict(
        self, rows: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]: ...

    @abstractmethod
    def _sample(self, rows: np.ndarray, draws: int, rng: np.random.Generator) -> np.ndarray: ...
