"""The thread beside a service. In one server it learns, and in others it fetches snapshots."""

import logging
import threading
import time

from banditlab.errors import StoreUnavailable
from banditlab.serving.learner import Learner
from banditlab.serving.policy import Policy
from banditlab.serving.start import Start
from banditlab.store import agents, decisions, settings
from banditlab.store.database import Database

_IDLE_SECONDS, _SECONDS_AFTER_FAILURE = 0.2, 1.0
_LOGGER = logging.getLogger("banditlab")


class Background:
    """Requests read `policy` and `settings` without a lock. Each is only ever replaced."""

    def __init__(self, database: Database) -> None:
        self.database, self.settings = database, settings.read(database)
        _, saved = agents.read(database, "start") or (0, b"")
        self.start = Start.of(saved, self.settings.text)
        self.policy = self._checkpoint()
        self.failure: Exception | None = None
        """What stopped its latest step, if anything did."""
        self._learner = Learner(database, self.start, self.policy) if database.lead() else None
        self._stamp, self._steps, self._is_stopping = 0, 0, False
        self._woken, self._stepped, self._refreshing = (
            threading.Event(),
            threading.Condition(),
            threading.Lock(),
        )
        self._thread = threading.Thread(target=self._run, name="banditlab learner", daemon=True)
        self._thread.start()

    @property
    def is_learner(self) -> bool:
        return self._learner is not None

    def refresh(self) -> settings.Settings:
        with self._refreshing:  # or an older reading could replace a newer one
            self.settings = settings.read(self.database)
            return self.settings

    def wait_for(self, position: int, arms: int) -> None:
        with self._stepped:
            first = self._steps
            while self.policy.position < position or self.policy.arms < arms:
                if self._is_stopping:
                    raise StoreUnavailable("the service was closed")
                if self.failure and self._steps > first + 1:
                    raise self.failure
                self._woken.set()
                self._stepped.wait()

    def stop(self) -> None:
        self._is_stopping = True
        self._woken.set()
        with self._stepped:
            self._stepped.notify_all()
        self._thread.join()

    def _run(self) -> None:
        while not self._is_stopping:
            self._woken.clear()
            pause = self._step()
            with self._stepped:
                self._steps += 1
                self._stepped.notify_all()
            if not self._is_stopping:
                self._woken.wait(pause)
        try:
            if self._learner and not self._learner.is_replaying:
                self._learner.save()
        except StoreUnavailable as error:
            _LOGGER.warning(
                "no checkpoint was saved, so the next start learns more again: %s", error
            )

    def _step(self) -> float:
        """Return how long to pause."""
        try:
            is_busy = self._learn() if self.database.lead() else self._follow()
        except Exception as error:
            if repr(error) != repr(self.failure):
                is_fault = not isinstance(error, StoreUnavailable)
                _LOGGER.error("learning has paused: %s", error, exc_info=is_fault)
            # The store may come back as an older copy, or with another learner.
            self.failure, self._learner = error, None
            self.database.resign()
            time.sleep(_SECONDS_AFTER_FAILURE)
            return 0.0
        self.failure = None
        return 0.0 if is_busy else _IDLE_SECONDS

    def _learn(self) -> bool:
        learner = self._learner = self._learner or Learner(
            self.database, self.start, self._checkpoint()
        )
        has_backlog = decisions.close_some(self.database, time.time())
        known = self.refresh()
        learner.learn_some(list(known.arms), known.closed)
        is_behind = learner.policy.position < known.closed
        if not learner.is_replaying:
            if not is_behind or learner.policy.position >= self.policy.position:
                self.policy = learner.policy
            learner.save_if_due()
        return is_behind or has_backlog

    def _follow(self) -> bool:
        if found := agents.read(self.database, "snapshot", after=self._stamp):
            self._stamp, policy = found[0], Policy.from_bytes(found[1], self.start.vocabulary)
            if policy.position >= self.policy.position:
                self.policy = policy
        known = self.refresh()
        if self.policy.position < known.closed or self.policy.arms < len(known.arms):
            agents.ask_for_snapshot(self.database)
        time.sleep(_IDLE_SECONDS / 10)  # even if it is woken
        return False

    def _checkpoint(self) -> Policy:
        found = agents.read(self.database, "checkpoint")
        return Policy.from_bytes(found[1], self.start.vocabulary) if found else self.start.policy()
