"""The public methods of every built-in agent."""

import copy
import threading
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field
from numbers import Integral
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
from gymnasium import Space

from banditlab.agents import tuned
from banditlab.agents.batches import holding_ctrl_c, shuffling
from banditlab.agents.budget import Budget
from banditlab.agents.candidates import inputs_for
from banditlab.agents.growing import grown
from banditlab.agents.inputs import Inputs
from banditlab.agents.knowledge import Advance, Knowledge
from banditlab.agents.memory import CHUNK_ROWS, Observations
from banditlab.agents.priced import PricedView
from banditlab.agents.registry import saved_name
from banditlab.agents.settings import AgentOptions
from banditlab.agents.state import GROWING, from_plain, to_plain
from banditlab.agents.view import View
from banditlab.errors import UsageError
from banditlab.files import write_file
from banditlab.options import Options, share, whole_number
from banditlab.outcomes import checked_outcomes
from banditlab.saved.file import SavedAgent
from banditlab.threads import one_thread

# Gymnasium seeds with `default_rng(seed)`; this key keeps an agent's streams apart from that.
_STREAM_KEY = 0xBA4D17
_MOST_REMEMBERED = 2**29  # numbers, by default. Only observations that are not flattened reach it.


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
    is_seeded: bool
    fitted_logs: str
    learner: Knowledge
    columns: list[str] = field(metadata=GROWING)
    arm_columns: list[str] = field(metadata=GROWING)
    backbone_probe: np.ndarray = field(metadata=GROWING)
    budget: Budget | None


class Agent(ABC):
    """Any method may be called from any thread.

    Those that learn take turns. The others read the latest snapshot, and wait for none of them.
    Each checks all its arguments first, so bad input leaves the agent as it was.
    """

    options_type: ClassVar[type[Options]] = AgentOptions

    arm_names: list[str] | None = None
    """The name of each arm, in the table that it was trained on."""
    _encoder: Any = None
    _has_halting_logit = False
    """If so, a layer of its network may have that output after those of the arms."""

    def __init__(
        self,
        observation_space: Space,
        action_space: Space,
        *,
        seed: int | None = None,
        **options: Any,
    ) -> None:
        parsed = self.options_type.parse(options)
        inputs = inputs_for(observation_space, action_space, parsed)
        room = _MOST_REMEMBERED // inputs.features
        if "memory" not in options and getattr(parsed, "memory", 0) > room:
            parsed = parsed.model_copy(update={"memory": room})
        self._start(parsed, observation_space, inputs, seed)

    def _start(self, options: Any, space: Space, inputs: Inputs, seed: int | None) -> None:
        self.options, self._inputs = options, inputs
        self.observation_space: Space = space
        self.action_space: Space = inputs.action_space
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
        self._inputs.know_encoder(encoder)

    def reseed(self, seed: int | None) -> None:
        """Restart the agent's generators. One that has learned nothing also redraws its weights."""
        if seed is not None and not (isinstance(seed, Integral) and seed >= 0):
            raise UsageError(f"seed must be a whole number of at least 0, not {seed!r}")
        streams = np.random.SeedSequence(seed, spawn_key=(_STREAM_KEY,)).spawn(3)
        with self._lock:
            # Apart, so that what is learned does not depend on how often the agent was asked.
            self._acting, self._learning, looking = map(np.random.default_rng, streams)
            self._looking_seed, self._is_seeded = int(looking.integers(2**63)), seed is not None
            if not self._rounds:
                self._knowledge = self._build(self.options, self._inputs, self._learning)
                self._budget = self._new_budget(self._inputs)
                self._publish()

    def act(self, context: Any, mask: Any = None) -> int:
        """Choose an action. `mask` has a boolean for each arm: whether it may be played."""
        inputs = (view := self._view).inputs
        allowed = inputs.mask(mask, row := inputs.context(context))
        allowed = view.every_arm if allowed is None else allowed[None]
        arms = view.choose(inputs.batch(row), allowed, self._rounds, self._acting)
        return inputs.first_action + arms.item()

    def decide(self, contexts: Iterable[Any], masks: Any = None, floor: float = 0.01) -> Decisions:
        """Choose an action for each row, by a draw from a distribution that is handed back too.

        Args:
            masks: Rows × arms booleans, or one mask for all the rows.
            floor: The share of each distribution that is spread evenly over the allowed arms.
        """
        inputs, floor = (view := self._view).inputs, share("floor", floor)
        allowed = inputs.masks(masks, rows := inputs.contexts(contexts))
        luck = self._acting.random(len(rows))
        arms, probabilities = view.decide(
            rows, allowed, floor, self._rounds, self._looking_seed, luck
        )
        propensities = probabilities[np.arange(len(rows)), arms]
        return Decisions(inputs.first_action + arms, propensities, probabilities)

    def rank(self, context: Any, k: int, mask: Any = None) -> list[int]:
        """`k` different actions, best first. The first is chosen as `act` would choose."""
        inputs, k = (view := self._view).inputs, whole_number("k", k, least=1)
        allowed = inputs.allowed(mask, row := inputs.context(context))
        if k > allowed.sum():
            raise UsageError(f"k is {k}, but only {allowed.sum()} arm(s) may be played")
        ranking = view.rank(row, k, allowed, self._rounds, self._acting)
        return [inputs.first_action + arm for arm in ranking]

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

    def update(
        self, context: Any, action: int, reward: float, outcomes: Mapping[str, float] | None = None
    ) -> None:
        """Learn from one round, whenever and by whomever it was played.

        Args:
            outcomes: Other results of the round, by name. Those with a `budget` are needed.
        """
        inputs = self._inputs
        (row, arm), reward = inputs.played(inputs.context(context), action), inputs.reward(reward)
        if (budget := self._budget) or outcomes is not None:
            named = checked_outcomes({} if outcomes is None else outcomes)
            spent: Any = budget and budget.in_order(named)
        with self._lock:
            if type(context) is not np.ndarray:
                inputs.note_columns(context)
            self._rounds += 1
            has_learned = self._take(self._knowledge, row, arm, reward)
            if budget := self._budget:
                for model, value in zip(budget.models, spent.tolist(), strict=True):
                    has_learned |= self._take(model, row, arm, value)
                self._settle(np.array([arm]), spent[None], is_own=False)
            if has_learned or (budget and budget.until_plan <= 0):
                self._publish()

    def update_batch(
        self,
        contexts: Iterable[Any],
        actions: Iterable[int],
        rewards: Iterable[float],
        *,
        outcomes: Mapping[str, Iterable[float]] | None = None,
        weights: Iterable[float] | None = None,
        progress: bool = False,
    ) -> None:
        """Learn from many rounds at once, such as a log. Their order makes no difference.

        It learns all of them or none, whether one is bad or it is interrupted. Of more rounds than
        its `memory` holds, it learns the last.

        Args:
            outcomes: For each name, a value for each round. Those with a `budget` are needed.
            weights: How many rounds each stands for. With 0, it is left out.
            progress: Whether to show progress on standard error.
        """
        from tqdm import tqdm  # late, to keep it out of the command's start-up

        contexts = list(contexts) if isinstance(contexts, Iterator) else contexts
        rounds = self._inputs.observations(contexts, actions, rewards, weights)
        named = self._inputs.outcomes({} if outcomes is None else outcomes, len(rounds.arms))
        spent = self._budget.in_order(named).T.copy() if self._budget else None
        self._inputs.note_columns(contexts)
        with tqdm(total=len(rounds.arms), unit=" rounds") if progress else nullcontext() as bar:
            self._learn(rounds, int if bar is None else bar.update, spent)

    def predict(self, contexts: Iterable[Any]) -> tuple[np.ndarray, np.ndarray]:
        """Each arm's expected reward and the uncertainty of that mean: two rows × arms arrays."""
        view = self._view
        mean, std = view.predict(view.inputs.contexts(contexts), self._looking_seed)
        return mean, std

    def predict_outcomes(self, contexts: Iterable[Any]) -> dict[str, np.ndarray]:
        """For each outcome that has a `budget`, rows × arms of its expected value."""
        views, rows = getattr(self._view, "outcomes", []), self._inputs.contexts(contexts)
        means = (view.predict(rows, self._looking_seed)[0] for view in views)
        return dict(zip(getattr(self.options, "budget", None) or (), means, strict=True))

    def spending(self) -> dict[str, dict[str, float]]:
        """For each outcome that has one: the `budget`; what its own decisions have `spent` on
        average; the `price` of a unit, in reward; and what the `cheapest` play would spend."""
        return self._budget.spending() if self._budget else {}

    def sample(self, contexts: Iterable[Any], draws: int) -> np.ndarray:
        """Draws × rows × arms: mean rewards drawn from the posterior that `predict` summarises.

        The rows of a draw share their weights.
        """
        view, draws = self._view, whole_number("draws", draws, least=1)
        if not len(rows := view.inputs.contexts(contexts)):
            return np.empty((draws, 0, view.inputs.arms))
        return view.sample(rows, draws, np.random.default_rng(self._looking_seed))

    def probabilities(self, context: Any, mask: Any = None) -> np.ndarray:
        """The chance that `act` would play each arm: `decide`'s distribution with no floor."""
        inputs = (view := self._view).inputs
        allowed = inputs.allowed(mask, row := inputs.context(context))
        return self._probabilities(view, inputs.batch(row), allowed[None])[0]

    def add_arm(self, name: str | None = None) -> int:
        """Add an arm after the others, keeping what was learned, and return its action.

        Args:
            name: Needed if the agent has `arm_names`.
        """
        with self._lock:
            if self._inputs.crossing:
                raise UsageError("arms have features here, so just pass the new one as a candidate")
            if (name is None) != (self.arm_names is None):
                raise UsageError("give the arm a name if, and only if, the agent has arm_names")
            if self.arm_names and str(name) in self.arm_names:
                raise UsageError(f"there is an arm called {name!r} already")
            inputs = self._inputs.with_one_more_arm()
            fresh = self._build(self.options, inputs, self._learning)
            self._knowledge = grown(self._knowledge, fresh, inputs.arms * self._has_halting_logit)
            if budget := self._budget:
                budget = grown(
                    budget, self._new_budget(inputs), inputs.arms * self._has_halting_logit
                )
                self._budget = budget
            for model in self._models:
                model.refit_soon()
            self._inputs, self.action_space = inputs, inputs.action_space
            self.arm_names = self.arm_names and [*self.arm_names, str(name)]
            self._publish()
            return inputs.first_action + inputs.arms - 1

    def save(self, path: str | Path) -> None:
        """Write one file, from which `banditlab.load_agent` carries on.

        If the agent was given a seed, it carries on exactly. If not, each copy makes its own draws.
        """
        with self._lock:
            data = self._saved().to_bytes()
        write_file(Path(path), data, private=True)

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:  # a copy, since pickling goes on after the lock is let go
            return copy.deepcopy({k: v for k, v in vars(self).items() if k != "_lock"})

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        vars(self).update(attributes, _lock=threading.RLock())

    @classmethod
    @abstractmethod
    def _build(cls, options: Any, inputs: Inputs, rng: np.random.Generator) -> Knowledge: ...

    @classmethod
    def _least_size(cls, options: Any, inputs: Inputs) -> int:
        """How many numbers its state holds at the least, worked out without building it."""
        return 0

    def _probabilities(self, view: View, rows: Any, allowed: np.ndarray) -> np.ndarray:
        """One seed every time, so that looking at the agent is repeatable and changes nothing."""
        return view.probabilities(rows, allowed, self._rounds, self._looking_seed)

    def _saved(self) -> SavedAgent:
        """It shares the agent's arrays."""
        if (name := saved_name(self)) is None:
            raise UsageError(f"only built-in agents can be saved; pickle a {type(self).__name__}")
        return SavedAgent(
            agent=name,
            options=dict(self.options),
            observation_space=self.observation_space,
            action_space=self.action_space,
            added_arms=0 if self._inputs.crossing else self._inputs.arms - self._inputs.sized_for,
            encoder=self.encoder and self.encoder.describe(),
            arm_names=self.arm_names,
            state=to_plain(self._state),
        )

    @property
    def _models(self) -> list[Knowledge]:
        """Of the reward, and of each outcome with a budget."""
        return [self._knowledge, *(self._budget.models if self._budget else ())]

    def _new_budget(self, inputs: Inputs) -> Budget | None:
        if not (limits := getattr(self.options, "budget", None)):
            return None
        options = self.options.model_copy(update={"reward_range": None, "likelihood": "auto"})
        models = [self._build(options, inputs, self._learning) for _ in limits]
        return Budget.build(limits, models, inputs.outputs)

    def _publish(self) -> None:
        inputs, snapshot, budget = self._inputs, self._knowledge.snapshot(), self._budget
        view = PricedView(inputs, snapshot, budget) if budget else View(inputs, snapshot)
        cautions = self._knowledge.cautions()
        if budget and isinstance(view, PricedView) and budget.until_plan <= 0 and self._rounds:
            recent = self._knowledge.recent(tuned.ROWS_FOR_A_PLAN)
            rows = inputs.like_remembered(
                np.zeros((1, inputs.features), np.float32) if recent is None else recent
            )
            cautions += view.replan(budget, rows, self._rounds)
        self._view = view
        for caution in cautions:
            warnings.warn(caution, stacklevel=4)

    def _take(self, model: Knowledge, row: np.ndarray, arm: int, value: float) -> bool:
        """Return whether the round was learned now, and is not waiting for others."""
        if model.hold(1, row, arm, value):
            return False
        self._learn_in_order(model, row[None], np.array([arm]), np.array([value]))
        return True

    @one_thread()
    def _learn_in_order(
        self, model: Knowledge, rows: np.ndarray, arms: np.ndarray, values: np.ndarray
    ) -> None:
        model.learn(Observations(rows, arms, values, np.ones(len(arms))), self._learning, int)

    def _settle(self, arms: np.ndarray, spent: np.ndarray, is_own: bool) -> None:
        if budget := self._budget:
            budget.until_plan -= len(arms)
            budget.ledger.settle(budget.plan, arms, spent, is_own)

    def _learn(
        self, rounds: Observations, advance: Advance, spent: Any = None, is_own: bool = False
    ) -> None:
        """A long batch goes to a copy, and can be interrupted. For a short one, Ctrl-C waits.

        Args:
            spent: Under a budget, rounds × its outcomes.
            is_own: Whether they count against that, though no decision was booked for them.
        """
        total, done = len(rounds.arms), 0
        kept = np.flatnonzero(rounds.weights)[-getattr(self.options, "memory", total) :]
        if not len(kept):
            return
        order = kept[shuffling(rounds.take(kept) if len(kept) < total else rounds)]
        shuffled, is_long = rounds.take(order), len(kept) > CHUNK_ROWS
        try:
            with self._lock, one_thread(), nullcontext() if is_long else holding_ctrl_c():
                models, rng = self._models, self._learning
                models, rng = copy.deepcopy((models, rng)) if is_long else (models, rng)
                models[0].learn(shuffled, rng, advance)
                for at, model in enumerate(models[1:] if spent is not None else ()):
                    model.learn(shuffled._replace(rewards=spent[order, at]), rng, int)
                self._knowledge, self._learning, done = models[0], rng, total
                self._rounds += len(kept)
                if self._budget and spent is not None:
                    self._budget.models = models[1:]
                    self._settle(rounds.arms[kept], spent[kept], is_own)
                self._publish()
        except KeyboardInterrupt as stop:
            stop.add_note(
                f"The first {done} of {total} rounds were learned. Go on from index {done}."
            )
            raise

    @property
    def _state(self) -> AgentState:
        generators = self._acting.bit_generator.state, self._learning.bit_generator.state
        columns = self._inputs.columns.learned, self._inputs.arm_columns.learned
        drawing = *generators, self._looking_seed, self._is_seeded
        probe = np.ravel(getattr(self._inputs.backbone, "probe", np.zeros(0, np.float32)))
        return AgentState(
            self._rounds,
            *drawing,
            self._fitted_logs,
            self._knowledge,
            *columns,
            probe,
            self._budget,
        )

    def _restore(self, plain: dict[str, Any]) -> None:
        """A new agent carries on from `to_plain` of the state of one with the same options."""
        if self._inputs.backbone:
            self._inputs.backbone.require_same(plain["backbone_probe"])
        state, inputs = from_plain(self._state, plain), self._inputs
        inputs.columns.learned, inputs.arm_columns.learned = state.columns, state.arm_columns
        self._rounds, self._looking_seed = state.rounds, state.looking_seed
        self._is_seeded = bool(state.is_seeded)
        self._acting.bit_generator.state = state.acting
        if not state.is_seeded:  # or one that is loaded for each request would always draw alike
            self._acting = np.random.default_rng()
        self._learning.bit_generator.state = state.learning
        self._fitted_logs, self._knowledge = state.fitted_logs, state.learner
        self._budget = state.budget
        self._publish()
