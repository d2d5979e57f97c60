"""Decisions that are stored before they are given, and learned from when their windows close."""

import atexit
import json
import math
import os
import time
import uuid
from collections.abc import Iterable, Mapping
from contextlib import closing
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from banditlab.agents import access
from banditlab.agents.inputs import Inputs
from banditlab.errors import UsageError, unknown
from banditlab.offline.log import Log
from banditlab.offline.stores import read_store
from banditlab.serving import contexts, repairs
from banditlab.serving.background import Background
from banditlab.serving.lift import Lift
from banditlab.serving.opening import Rules, open_store, require_in_range
from banditlab.serving.start import Start
from banditlab.serving.status import Status
from banditlab.store import agents, decisions, removal, rewards, settings
from banditlab.store.backup import back_up
from banditlab.store.connecting import connect
from banditlab.store.decisions import Decision
from banditlab.store.rewards import Outcome


class Service:
    """Any method may be called from any thread. Close it when you are done, or use `with`.

    A store remembers every argument, so one that exists needs no other. A new `reward_window`,
    `default_reward`, `floor` or `retention` replaces the old, and new `arms` are added.

    Args:
        store: A SQLite file, or a URL such as `postgresql://user@host/database`.
        arms: Their names.
        agent: A SPEC, by default `"auto"`; or a trained agent or its file, to start from.
        reward_window: Seconds from a decision until it is learned from. By default, 600.
        default_reward: For a decision that gets none in its window. By default, 0.
        floor: The share of play that is spread evenly over the allowed arms. By default, 0.01.
        retention: Seconds after which a decision is erased. By default, `math.inf`.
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
        retention: float | None = None,
        text: str | Iterable[str] | None = None,
    ) -> None:
        rules = {"reward_window": reward_window, "default_reward": default_reward, "floor": floor}
        rules["retention"] = retention
        given = Rules.parse({name: value for name, value in rules.items() if value is not None})
        database = open_store(store, arms, agent, text, given)
        try:
            self._running: Background | None = Background(database)
        except BaseException:
            database.close()
            raise
        self._rng, self._process, self._lift = np.random.default_rng(), os.getpid(), Lift()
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
        *,
        unit: str | None = None,
        record: bool = True,
    ) -> Decision:
        """Choose an arm. The result has the decision's `id`, the `arm` and its `propensity`.

        Args:
            context: Numbers, categories, lists and nested objects, under any names.
            id: Your own, so that a request can be repeated: the same id gets the same answer.
            available: The arms that may be chosen. Retired ones among them are passed over.
            unit: Whom it is for, such as a user. It is no feature; `erase` and estimates use it.
            record: With False it only asks: nothing is stored, learned or open to a reward.
        """
        background = self._background
        id = uuid.uuid4().hex if id is None else contexts.name("id", id)
        unit = None if unit is None else contexts.name("unit", unit)
        context, stored = contexts.checked(context)
        try:
            known, allowed = self._allowed(available)
        except UsageError:
            if earlier := decisions.find(background.database, id):  # before its arms were retired
                return earlier
            raise
        chances = background.policy.chances(context, allowed, known.floor)
        place = int(chances.cumsum().searchsorted(self._rng.random() * chances.sum(), "right"))
        made = Decision(id, allowed[place], min(float(chances[place]), 1.0))
        if not record:
            return made
        return decisions.record(
            background.database,
            made,
            made_at=(now := time.time()),
            closes_at=now + known.reward_window,
            context=stored,
            available=json.dumps(allowed, ensure_ascii=False),
            choices=len(allowed),
            unit=unit,
        )

    def reward(self, id: str, reward: float, event: str | None = None) -> Outcome:
        """Add a reward to a decision's total. It is `"accepted"`, or after the window `"late"`.

        One with the same `event` as an earlier one, or with none and the same value, is a retry.
        That is `"repeated"`, and adds nothing.
        """
        background, id = self._background, contexts.name("id", id)
        event = None if event is None else contexts.name("event", event)
        usable = partial(
            require_in_range, "a decision's total reward", agent=background.policy.agent
        )
        return rewards.add(
            background.database, id, Inputs.reward(reward), event, time.time(), usable
        )

    def correct(self, id: str, reward: float) -> None:
        """Set a decision's total reward. Any later reward adds to this."""
        background, total = self._background, Inputs.reward(reward)
        require_in_range("reward", total, background.policy.agent)
        rewards.correct(background.database, contexts.name("id", id), total, time.time())
        background.wake()

    def void(self, start: float | datetime | str, end: float | datetime | str) -> int:
        """Leave a period's decisions out of learning and of the log. Return how many there were.

        Both ends are included. Each is seconds since 1970, a `datetime`, or one as ISO text.
        """
        count = repairs.void(self._background.database, start, end)
        self._background.wake()
        return count

    def erase(self, unit: str | list[str] | None = None, ids: Iterable[str] | None = None) -> int:
        """Remove some units' decisions, or those with these ids. Return how many there were."""
        count = repairs.erase(self._background.database, unit, ids)
        self._background.wake()
        return count

    def replace_agent(self, agent: Any) -> None:
        """Go over to a SPEC, a trained agent or its file, once that has learned the store."""
        repairs.replace_agent(self._background.database, agent)
        self._background.wake()

    def roll_back(self) -> None:
        """Undo the latest `replace_agent`."""
        agents.roll_back(self._background.database)
        self._background.wake()

    def back_up(self, copy: str | Path) -> None:
        """Copy the store, as it is at this moment, to a new file or an empty database."""
        with closing(connect(copy)) as target:
            back_up(self._background.database, target)

    def add_arm(self, name: str) -> None:
        """Add an arm, or bring back a retired one."""
        settings.add_arm(self._background.database, contexts.name("name", name))
        self._background.refresh()

    def retire_arm(self, name: str) -> None:
        """Stop choosing an arm. Its decisions are still learned from, and stay in the log."""
        settings.retire_arm(self._background.database, contexts.name("name", name))
        self._background.refresh()

    def flush(self) -> None:
        """Return once the agent has learned every closed decision, and every change to them."""
        background, now = self._background, time.time()
        database, known = background.database, background.refresh()
        if known.retention < math.inf:
            removal.expire(database, now - known.retention)
        decisions.restart_windows(database, now, known.reward_window)
        while decisions.close_some(database, now):
            pass
        if known.required < known.revision:
            settings.hurry(database)
        background.wait_for(background.refresh())

    def log(self) -> Log:
        """The decisions whose windows have closed, for `evaluate` and `fit`."""
        return Log(read_store(self._background.database))

    def status(self) -> dict[str, Any]:
        """Counts, each arm's share, the lift and any trouble, as `GET /status` gives."""
        status = status_of(self)
        lift = self._lift.over_uniform(status.background.database, status.settings)
        return status.summary() | {"lift": lift and lift._asdict()}

    def close(self) -> None:
        """Stop learning, and save a checkpoint. Nothing is lost if this is never called."""
        background, self._running = self._running, None
        if background and os.getpid() == self._process:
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
        if os.getpid() != self._process:
            raise UsageError("the service was opened before a fork; open it in each worker instead")
        return self._running

    def _allowed(self, available: Iterable[str] | None) -> tuple[settings.Settings, list[str]]:
        known = self._background.settings
        if available is None:
            return known, [name for name, is_used in known.arms.items() if is_used]
        listed = set(contexts.names("available", available))
        if not listed <= known.arms.keys():  # another server may just have added it
            known = self._background.refresh()
        if strangers := listed - known.arms.keys():
            raise UsageError(f"available has the {unknown('arm', min(strangers), known.arms)}")
        if not (allowed := [x for x, is_used in known.arms.items() if is_used and x in listed]):
            raise UsageError("available lists no arm that is in use")
        return known, allowed


def status_of(service: Service) -> Status:
    return Status(service._background)


def require_working(service: Service) -> None:
    settings.require_working(service._background.database)


def warm_up(service: Service) -> None:
    """Load or compile the kernels now, so that no request waits for them."""
    background = service._background
    start = Start.read(background.database)
    policy = start.policy(background.settings, start.encoder)
    access.compile_kernels(policy.agent, policy.encoder.transform_requests([{}])[0])
    policy.chances({}, list(policy.arms), floor=0.5)
