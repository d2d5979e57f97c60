"""The thread beside a service. In one server it learns, and in others it fetches snapshots."""

import logging
import math
import threading
import time
from contextlib import suppress

from banditlab.errors import StoreUnavailable
from banditlab.serving.learner import Learner
from banditlab.serving.policy import Policy
from banditlab.serving.saving import Saver
from banditlab.serving.start import Start
from banditlab.store import agents, decisions, lease, removal, settings
from banditlab.store.database import Database

_IDLE_SECONDS, _SECONDS_AFTER_FAILURE = 0.2, 1.0
_EXPIRY_SHARE, _LONGEST_EXPIRY_GAP = 0.1, 86_400.0  # of the retention, between erasures
_LONGEST_STEP = 600.0  # after which the learner counts as stuck
_STEPS_FOR_THE_CLOCK = 25  # between looks for a jump in it
_LOGGER = logging.getLogger("banditlab")


class Background:
    """Requests read `policy` and `settings` without a lock. Each is only ever replaced."""

    def __init__(self, database: Database) -> None:
        self.database, self.settings = database, settings.read(database)
        self.lease, self._refreshing = lease.Lease(database, self.settings), threading.Lock()
        self.failure: Exception | None = None
        """What stopped its latest step, if anything did."""
        self._stamp, self._steps, self._horizon, self._stopping = 0, 0, -math.inf, threading.Event()
        self._woken, self._stepped = threading.Event(), threading.Condition()
        learner, saver = self._resumed()
        if not learner.policy.position:  # with no checkpoint, it would else serve knowing nothing
            with suppress(Exception):  # it will recur in the thread, which reports it
                while learner.step(self.settings):
                    pass
        self.policy = learner.policy
        self._learning = (learner, saver) if self.lease.keep(self.refresh()) else None
        self._step_began = time.monotonic()
        self._threads = [
            threading.Thread(target=work, name=f"banditlab {name}", daemon=True)
            for name, work in {"learner": self._run, "heartbeat": self._beat}.items()
        ]
        for thread in self._threads:
            thread.start()

    @property
    def is_learner(self) -> bool:
        return self._learning is not None

    @property
    def is_relearning(self) -> bool:
        learning = self._learning
        has_successor = learning is not None and learning[0].successor is not None
        return has_successor or self.policy.revision < self.settings.required

    def refresh(self) -> settings.Settings:
        with self._refreshing:  # or an older reading could replace a newer one
            self.settings = settings.read(self.database)
            return self.settings

    def wake(self) -> None:
        self.refresh()
        self._woken.set()

    def wait_for(self, known: settings.Settings) -> None:
        with self._stepped:
            first = self._steps
            while self.policy.lags(known):
                if self._stopping.is_set():
                    raise StoreUnavailable("the service was closed")
                if self.failure and self._steps > first + 1:
                    raise self.failure
                self._woken.set()
                self._stepped.wait()

    def stop(self) -> None:
        self._stopping.set()
        self._woken.set()
        with self._stepped:
            self._stepped.notify_all()
        for thread in self._threads:
            thread.join()

    def _beat(self) -> None:
        """In a thread of its own, since one step may train for longer than the lease lasts."""
        while not self._stopping.wait(lease.SECONDS / 5):
            if self._learning and time.monotonic() < self._step_began + _LONGEST_STEP:
                with suppress(StoreUnavailable):
                    self.lease.renew()

    def _run(self) -> None:
        while not self._stopping.is_set():
            self._woken.clear()
            self._step_began = time.monotonic()
            pause = self._step()
            with self._stepped:
                self._steps += 1
                self._stepped.notify_all()
            if not self._stopping.is_set():
                self._woken.wait(pause)
        try:
            if self._learning:
                self._learning[1].save(self._learning[0].policy)
                self.lease.give_up()
        except StoreUnavailable as error:
            _LOGGER.warning(
                "no checkpoint was saved, so the next start learns more again: %s", error
            )

    def _step(self) -> float:
        """Return how long to pause."""
        try:
            is_busy = self._learn() if self.lease.keep(self.refresh()) else self._follow()
        except Exception as error:
            is_fault = not isinstance(error, StoreUnavailable)
            if repr(error) != repr(self.failure):
                _LOGGER.error("learning has paused: %s", error, exc_info=is_fault)
            # The store may come back as an older copy, or with another learner.
            self.failure, self._learning = error, None
            if is_fault:
                with suppress(StoreUnavailable):
                    self.lease.give_up()
            time.sleep(_SECONDS_AFTER_FAILURE)
            return 0.0
        self.failure = None
        return 0.0 if is_busy else _IDLE_SECONDS

    def _learn(self) -> bool:
        learner, saver = self._learning = self._learning or self._resumed()
        known, now = self.settings, time.time()
        horizon = max(now - known.retention, 0.0)
        gap = min(_EXPIRY_SHARE * known.retention, _LONGEST_EXPIRY_GAP)
        if abs(horizon - self._horizon) > gap:
            self._horizon = horizon
            # It also ends any scrubbing that a crash cut off.
            removal.expire(self.database, horizon)
        if not self._steps % _STEPS_FOR_THE_CLOCK:
            decisions.restart_windows(self.database, now, known.reward_window)
        has_backlog = decisions.close_some(self.database, now)
        is_behind = learner.step(self.refresh())
        if not is_behind or learner.policy.position >= self.policy.position:
            self.policy = learner.policy
        if learner.policy.revision >= self.settings.required:
            saver.save_if_due(learner.policy)
        return is_behind or has_backlog

    def _follow(self) -> bool:
        self._learning = None
        if found := agents.read(self.database, "snapshot", after=self._stamp):
            self._stamp, new = found[0], Policy.from_bytes(found[1])
            if (new.revision, new.position) >= (self.policy.revision, self.policy.position):
                self.policy = new
        if self.policy.lags(known := self.settings) or self.policy.revision < known.revision:
            agents.ask_for_snapshot(self.database)
        time.sleep(_IDLE_SECONDS / 10)  # even if it is woken
        return False

    def _resumed(self) -> tuple[Learner, Saver]:
        if found := agents.read(self.database, "checkpoint"):
            policy = Policy.from_bytes(found[1])
        else:
            start = Start.read(self.database)
            policy = start.policy(self.settings, start.encoders)
        return Learner(self.database, policy), Saver(self.database, policy)
