"""Decisions that are stored before they are given, and learned from when their windows close."""

import atexit
import math
import os
import time
from collections.abc import Iterable, Mapping
from contextlib import closing
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from banditlab.agents import access
from banditlab.agents.inputs import Inputs
from banditlab.errors import UsageError
from banditlab.offline.log import Log
from banditlab.offline.stores import read_store
from banditlab.options import whole_number
from banditlab.outcomes import checked_outcomes
from banditlab.serving import contexts, repairs
from banditlab.serving.background import Background
from banditlab.serving.deciding import Decider, Request, requests_of
from banditlab.serving.lift import Lifts
from banditlab.serving.opening import Rules, open_store, require_in_range
from banditlab.serving.start import Start
from banditlab.serving.status import Status
from banditlab.store import agents, decisions, removal, rewards, settings
from banditlab.store.backup import back_up
from banditlab.store.connecting import connect
from banditlab.store.decisions import Decision
from banditlab.store.rewards import Outcome, Sent


class Service:
    """Any method may be called from any thread. Close it when you are done, or use `with`.

    A store remembers every argument, so one that exists needs no other. New `arms` are added.
    `agent`, `text` and `candidates` cannot change here. A new value of any other replaces the old.

    Args:
        store: A SQLite file, or a URL such as `postgresql://user@host/database`.
        arms: Their names.
        agent: A SPEC, by default `"auto"`; or a trained agent or its file, to start from.
        reward_window: Seconds from a decision until it is learned from. By default, 600.
        default_reward: For a decision that gets none in its window. By default, 0.
        floor: The share of play that is spread evenly over the allowed arms. By default, 0.01.
        retention: Seconds after which a decision is erased. By default, `math.inf`.
        text: The fields that hold free text.
        candidates: True in place of `arms`, if each request brings its own, with their features.
        budget: For some outcomes, the most that a decision may have on average. `{}` ends it.
        holdout: The share of units that the agent does not choose for, to measure its lift.
        control: The arm that those get. Without one, they get uniform play.
        sticky: Seconds for which a unit keeps the arm that it was given.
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
        candidates: bool | None = None,
        budget: Mapping[str, float] | None = None,
        holdout: float | None = None,
        control: str | None = None,
        sticky: float | None = None,
    ) -> None:
        rules: dict[str, Any] = {"reward_window": reward_window, "default_reward": default_reward}
        rules |= {"floor": floor, "retention": retention, "budget": budget, "holdout": holdout}
        rules |= {
            "control": None if control is None else contexts.name("control", control),
            "sticky": sticky,
        }
        given = Rules.parse({name: value for name, value in rules.items() if value is not None})
        database = open_store(store, arms, agent, text, candidates, given)
        try:
            self._running: Background | None = Background(database)
        except BaseException:
            database.close()
            raise
        self._decider, self._process, self._lifts = Decider(), os.getpid(), Lifts()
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
        candidates: Mapping[str, Mapping[str, Any]] | None = None,
        top: int | None = None,
    ) -> Any:
        """Choose an arm. The result has the decision's `id`, the `arm` and its `propensity`.

        Args:
            context: Numbers, categories, lists and nested objects, under any names.
            id: Your own, so that a request can be repeated: the same id gets the same answer.
            available: The arms that may be chosen. Retired ones among them are passed over.
            unit: Whom it is for, such as a user. It is no feature; `sticky`, the holdout, `erase`
                and estimates use it.
            record: With False it only asks: nothing is stored, learned or open to a reward.
            candidates: For each one's id, a record of its features.
            top: Rank so many, or all if there are fewer. The result then has `arms`, best first,
                and `propensities`: the chance that each had of taking its place.
        """
        return self._decide(
            [Request.checked(context, id, unit, available, candidates)], top, record
        )[0]

    def decide_many(
        self,
        contexts: Iterable[Mapping[str, Any]],
        ids: Iterable[str | None] | None = None,
        available: Iterable[Any] | None = None,
        *,
        units: Iterable[str | None] | None = None,
        record: bool = True,
        candidates: Any = None,
        top: int | None = None,
    ) -> list[Any]:
        """`decide` for up to 10,000 records, or the rows of a DataFrame. All are stored, or none.

        `available` and `candidates` are each one for all the rows, or a list with one for each.
        """
        return self._decide(requests_of(contexts, ids, units, available, candidates), top, record)

    def reward(
        self,
        id: str,
        reward: float,
        event: str | None = None,
        *,
        arm: str | None = None,
        outcomes: Mapping[str, float] | None = None,
    ) -> Outcome:
        """Add a reward to a decision's total. It is `"accepted"`, or after the window `"late"`.

        One with the same `event` as an earlier one, or with none and the same values, is a retry.
        That is `"repeated"`, and adds nothing.

        Args:
            arm: Of a ranking, the one that earned it.
            outcomes: Other results, such as `{"cost": 0.004}`. They add up in the same way, and
                one that is never sent counts as 0.
        """
        return self._reward([_sent(id, reward, event, arm, outcomes)])[0]

    def reward_many(
        self,
        ids: Iterable[str],
        rewards: Iterable[float],
        events: Iterable[str | None] | None = None,
        *,
        arms: Iterable[str | None] | None = None,
        outcomes: Iterable[Mapping[str, float] | None] | None = None,
    ) -> list[Outcome]:
        """`reward` for up to 10,000 decisions. All are stored, or none."""
        ids = contexts.batch("ids", ids)
        others = {"rewards": rewards, "events": events, "arms": arms, "outcomes": outcomes}
        columns = (contexts.for_each(name, given, len(ids)) for name, given in others.items())
        return self._reward(contexts.by_row(_sent, ids, *columns))

    def correct(
        self,
        id: str,
        reward: float,
        *,
        arm: str | None = None,
        outcomes: Mapping[str, float] | None = None,
    ) -> None:
        """Set a decision's total reward, and those of any `outcomes`. Later ones add to these."""
        background, sent = self._background, _sent(id, reward, None, arm, outcomes)
        require_in_range("reward", sent.reward, background.policy.agent)
        rewards.correct(background.database, sent, time.time())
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
        if self._background.settings.has_candidates:
            raise UsageError("this service has no arms of its own; send it as a candidate")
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
        self._lifts.expire()

    def log(self) -> Log:
        """The decisions whose windows have closed, for `evaluate` and `fit`."""
        return Log(read_store(self._background.database))

    def status(self) -> dict[str, Any]:
        """Counts, each arm's share, the lift and any trouble, as `GET /status` gives."""
        status = status_of(self)
        return status.summary() | self._lifts.latest(status.background.database, status.settings)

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

    def _decide(self, requests: list[Request], top: int | None, record: bool) -> list[Any]:
        places = 1 if top is None else whole_number("top", top, least=1)
        made = self._decider.decide(self._background, requests, places, record)
        return made if top else [Decision(x.id, x.arms[0], x.propensities[0]) for x in made]

    def _reward(self, sent: list[Sent]) -> list[Outcome]:
        background = self._background
        usable = partial(
            require_in_range, "a decision's total reward", agent=background.policy.agent
        )
        return rewards.add(background.database, sent, time.time(), usable)


def _sent(id: Any, reward: Any, event: Any, arm: Any, outcomes: Any) -> Sent:
    return Sent(
        contexts.name("id", id),
        Inputs.reward(reward),
        None if event is None else contexts.name("event", event),
        None if arm is None else contexts.name("arm", arm),
        {} if outcomes is None else checked_outcomes(outcomes),
    )


def status_of(service: Service) -> Status:
    return Status(service._background)


def require_working(service: Service) -> None:
    settings.require_working(service._background.database)


def warm_up(service: Service) -> None:
    """Load or compile the kernels now, so that no request waits for them."""
    background = service._background
    start = Start.read(background.database)
    policy = start.policy(background.settings, start.encoders)
    sides = [encoder.transform_requests([{}]) for encoder in policy.encoders]
    if background.settings.has_candidates:
        access.compile_kernels(policy.agent, {"context": sides[0][0], "arms": sides[1]})
        policy.rankings({}, ["a", "b"], {"a": {}, "b": {}}, 1, 0.0)
    else:
        access.compile_kernels(policy.agent, sides[0][0])
        policy.chances([{}], list(policy.arms), np.ones((1, len(policy.arms)), bool), 0.0)
