"""Decisions that are stored before they are given, and learned from when their windows close."""

import atexit
import json
import time
import uuid
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np

from banditlab.agents import access
from banditlab.agents.inputs import Inputs
from banditlab.errors import UsageError, unknown
from banditlab.offline.log import Log
from banditlab.offline.stores import read_store
from banditlab.serving import contexts
from banditlab.serving.background import Background
from banditlab.serving.opening import Rules, open_store, require_in_range
from banditlab.serving.status import Status
from banditlab.serving.vocabulary import Vocabulary
from banditlab.store import decisions, settings
from banditlab.store.decisions import Decision, Outcome


class Service:
    """Any method may be called from any thread. Close it when you are done, or use `with`.

    A store remembers every argument, so one that exists needs no other. A new `reward_window`,
    `default_reward` or `floor` replaces the old, and new `arms` are added.

    Args:
        store: A SQLite file, or a URL such as `postgresql://user@host/database`.
        arms: Their names.
        agent: A SPEC, by default `"auto"`; or a trained agent or its file, to start from.
        reward_window: Seconds from a decision until it is learned from. By default, 600.
        default_reward: For a decision that gets none in its window. By default, 0.
        floor: The share of play that is spread evenly over the allowed arms. By default, 0.01.
        text: The fields that hold free text.
    """

    def __init__(
        self,
        store: str | Path,
        arms: Iterable[str] | None = None,
        agent: Any = None,
        *,
        reward_window: float | None = None,
        default_reward: float | None = None,
        floor: float | None = None,
        text: str | Iterable[str] | None = None,
    ) -> None:
        rules = {"reward_window": reward_window, "default_reward": default_reward, "floor": floor}
        given = Rules.parse({name: value for name, value in rules.items() if value is not None})
        database = open_store(store, arms, agent, text, given)
        try:
            self._running: Background | None = Background(database)
        except BaseException:
            database.close()
            raise
        self._rng = np.random.default_rng()
        atexit.register(self.close)

    @property
    def arms(self) -> list[str]:
        """Those in use."""
        return [name for name, is_used in self._background.settings.arms.items() if is_used]

    def decide(
        self,
        context: Mapping[str, Any],
        id: str | None = None,
        available: Iterable[str] | None = None,
    ) -> Decision:
        """Choose an arm. The result has the decision's `id`, the `arm` and its `propensity`.

        Args:
            context: Numbers, categories, lists and nested objects, under any names.
            id: Your own, so that a request can be repeated: the same id gets the same answer.
            available: The arms that may be chosen. Retired ones among them are passed over.
        """
        background = self._background
        id = uuid.uuid4().hex if id is None else contexts.name("id", id)
        context, stored = contexts.checked(context)
        try:
            known, allowed = self._allowed(available)
        except UsageError:
            if earlier := decisions.find(background.database, id):  # before its arms were retired
                return earlier
            raise
        chances = background.policy.chances(context, allowed, known.floor)
        arms = list(known.arms)
        action = int(chances.cumsum().searchsorted(self._rng.random() * chances.sum(), "right"))
        return decisions.record(
            background.database,
            Decision(id, arms[action], min(float(chances[action]), 1.0)),
            made_at=(now := time.time()),
            closes_at=now + known.reward_window,
            context=stored,
            available=json.dumps([arms[x] for x in np.flatnonzero(allowed)], ensure_ascii=False),
        )

    def reward(self, id: str, reward: float) -> Outcome:
        """Store a decision's reward, and say whether it is `"accepted"`.

        The first that arrives within the window counts. Another is `"repeated"`, and a first one
        after the window is `"late"`. Those are stored and counted, but not learned from.
        """
        background, id = self._background, contexts.name("id", id)
        value = Inputs.reward(reward)
        require_in_range("reward", value, background.start.reward_range)
        return decisions.reward(background.database, id, value, time.time())

    def add_arm(self, name: str) -> None:
        """Add an arm, or bring back a retired one."""
        settings.add_arm(self._background.database, contexts.name("name", name))
        self._background.refresh()

    def retire_arm(self, name: str) -> None:
        """Stop choosing an arm. Its decisions are still learned from, and stay in the log."""
        settings.retire_arm(self._background.database, contexts.name("name", name))
        self._background.refresh()

    def flush(self) -> None:
        """Return once every decision whose window has closed is learned from."""
        background, now = self._background, time.time()
        while decisions.close_some(background.database, now):
            pass
        known = background.refresh()
        background.wait_for(known.closed, len(known.arms))

    def log(self) -> Log:
        """The decisions whose windows have closed, for `evaluate` and `fit`."""
        return Log(read_store(self._background.database))

    def status(self) -> dict[str, Any]:
        """Counts, each arm's share, the changes noticed and the lift, as `GET /status` gives."""
        return status_of(self).summary()

    def close(self) -> None:
        """Stop learning, and save a checkpoint. Nothing is lost if this is never called."""
        background, self._running = self._running, None
        if background:
            atexit.unregister(self.close)
            background.stop()
            background.database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def _background(self) -> Background:
        if self._running is None:
            raise UsageError("the service has been closed")
        return self._running

    def _allowed(self, available: Iterable[str] | None) -> tuple[settings.Settings, np.ndarray]:
        known = self._background.settings
        if available is None:
            return known, np.array(list(known.arms.values()))
        listed = set(contexts.names("available", available))
        if not listed <= known.arms.keys():  # another server may just have added it
            known = self._background.refresh()
        if strangers := listed - known.arms.keys():
            raise UsageError(f"available has the {unknown('arm', min(strangers), known.arms)}")
        allowed = np.array([is_used and name in listed for name, is_used in known.arms.items()])
        if not allowed.any():
            raise UsageError("available lists no arm that is in use")
        return known, allowed


def status_of(service: Service) -> Status:
    return Status(service._background)


def require_working(service: Service) -> None:
    settings.require_working(service._background.database)


def warm_up(service: Service) -> None:
    """Load or compile the kernels now, so that no request waits for them."""
    start = service._background.start
    policy = start.wider(Vocabulary(None, ()), arms=2, position=10**9)
    access.compile_kernels(policy.agent, np.zeros(policy.width, np.float32))
    policy.chances({}, np.ones(2, bool), floor=0.5)
