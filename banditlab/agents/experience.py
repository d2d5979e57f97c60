"""What most agents know: the rounds in memory, and the learner that is fitted to them.

After an alarm there is a second learner for a while, the challenger, which has forgotten the
rounds from before the suspected change. The better predictor acts.
"""

import copy
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from banditlab.agents import tuned
from banditlab.agents.batches import round_hashes
from banditlab.agents.change import Change, Detector, Judge
from banditlab.agents.extremes import WithExtremes
from banditlab.agents.knowledge import Advance, Knowledge, Snapshot
from banditlab.agents.learner import Learner
from banditlab.agents.memory import History, Memory, Observations
from banditlab.agents.policies.floor import FloorConfig
from banditlab.agents.policies.policy import Policy
from banditlab.agents.state import GROWING, REPEATED, fields_from_plain, from_plain
from banditlab.threads import one_thread

LAYOUT = 1
"""Of the fitted fields in a saved agent. Raise it when a part's fields change."""


class ExperienceConfig(NamedTuple):
    policy: Policy
    floor: FloorConfig | None
    reward_range: tuple[float, float] | None
    forgets: bool
    has_bounds: bool
    batches: bool
    """Whether rounds wait to be learned together. That saves most of the time, and a wait so short
    beside the agent's experience costs no regret."""


@dataclass
class Experience(Knowledge):
    config: ExperienceConfig
    memory: Memory
    learners: list[Learner] = field(metadata=REPEATED)
    """The incumbent, and during a trial the challenger."""
    detector: Detector
    judge: Judge
    alarms: np.ndarray = field(metadata=GROWING)
    """A row for each `Change` that was adopted, and then for any on trial. None is -1."""
    adopted: int = 0
    waiting: int = 0

    def __post_init__(self) -> None:
        if not (0 <= self.waiting <= len(self.memory)):
            raise ValueError("its memory is inconsistent")
        self._cautions: list[str] = []
        self._set_patience()

    @property
    def acting(self) -> Learner:
        return self.learners[-1 if self.judge.favours_challenger else 0]

    @property
    def changes(self) -> list[Change]:
        return list(map(_as_change, self.alarms[: self.adopted]))

    @property
    def room(self) -> int:
        return max(self._patience - self.waiting, 1)

    def hold(self, count: int, contexts: np.ndarray, arms: Any, rewards: Any) -> bool:
        if self.waiting + count >= self._patience:
            return False
        if stated := self.config.reward_range:
            rewards = np.clip(rewards, *stated)
        self.memory.add(count, contexts, arms, rewards, 1.0)
        self.waiting += count
        return True

    def learn(self, rounds: Observations, rng: np.random.Generator, advance: Advance) -> None:
        if stated := self.config.reward_range:
            rounds = rounds._replace(rewards=rounds.rewards.clip(*stated))
        self.memory.add(len(rounds.arms), *rounds)
        self._update(self.waiting + len(rounds.arms), rng, advance)

    def snapshot(self) -> Snapshot:
        config, learner = self.config, self.acting
        posterior, rewards, bounds = learner.model.posterior(), learner.rewards, config.reward_range
        if (extremes := learner.extremes).are_present and extremes.are_counted:
            posterior = WithExtremes(posterior, extremes, rewards.plays)
        elif config.has_bounds:
            bounds = bounds or rewards.bounds
        policy = config.policy
        if config.floor:
            policy = config.floor.under(policy, rewards, self.detector.doubts)
        return Snapshot(posterior, policy, rewards, learner.scaler, bounds)

    def remembered(self) -> np.ndarray:
        kept = self.memory.state
        return round_hashes(kept.contexts, kept.arms, kept.rewards)

    def recent(self, count: int) -> np.ndarray:
        latest = self.memory.history()[-5 * count :]
        return latest[:: 1 + (len(latest) - 1) // count].contexts

    def refit_soon(self) -> None:
        for learner in self.learners:
            learner.refit_soon()
        self._set_patience()

    def refit(self, rng: np.random.Generator) -> None:
        """At once. A refit needs a round to follow, so the last may be shown again."""
        if len(self.memory):
            self.refit_soon()
            self._update(self.waiting or 1, rng, int)

    def cautions(self) -> list[str]:
        found, self._cautions = self._cautions, []
        return found

    def as_saved(self, fields: dict[str, Any]) -> dict[str, Any]:
        """What it knows, and beside that the fields that were fitted to it."""
        incumbent = self.learners[0]
        return {
            "memory": fields.pop("memory"),
            "starts": incumbent.starts,
            "units": incumbent.units,
            "changes": self.alarms[: self.adopted],
            "weights": incumbent.model.trainer and incumbent.model.trainer.network.tensors,
            "fitted": fields | {"layout": LAYOUT},
        }

    def restored(self, plain: dict[str, Any]) -> Self:
        """It carries on exactly if the fields have today's layout. If not, it is fitted again."""
        learner, fitted = self.learners[0], plain["fitted"]
        if plain["weights"] and learner.model.trainer:
            learner.model.trainer.start_from(plain["weights"])
        if fitted and fitted["layout"] == LAYOUT:
            return fields_from_plain(self, fitted | {"memory": plain["memory"]})
        self.memory = from_plain(self.memory, plain["memory"])
        self.alarms = from_plain(self.alarms, plain["changes"], grows=True)
        self.adopted = len(self.alarms)
        learner.starts = from_plain(learner.starts, plain["starts"])
        learner.units = from_plain(learner.units, plain["units"], grows=True)
        if len(self.memory):
            with one_thread():
                learner.replay(self.memory.history(), np.random.default_rng(0))
        self._set_patience()
        return self

    @property
    def _is_on_trial(self) -> bool:
        return len(self.learners) > 1

    def _update(self, count: int, rng: np.random.Generator, advance: Advance) -> None:
        history, count, self.waiting = self.memory.history(), min(count, len(self.memory)), 0
        incumbent, latest = self.learners[0], self.learners[-1]
        held, new = incumbent.extremes.held, history[-count:]
        expected = by_incumbent = incumbent.update(replace(history, advance=advance), count, rng)
        if len(incumbent.extremes.held):
            self._cautions += map(_caution, np.setdiff1d(incumbent.extremes.held, held))
        if self._is_on_trial:
            expected = self._try_challenger(history, by_incumbent, rng)
        else:
            self.judge.follow(new, self._errors(new, by_incumbent), incumbent.rewards)
        alarm = self.detector.alarm(
            latest.as_seen(new).through(latest.scaler, latest.rewards), expected
        )
        if alarm and self.config.forgets:
            self._challenge(alarm, history, by_incumbent, rng)
        if self._is_on_trial and (has_won := self.judge.verdict) is not None:
            self._end_trial(has_won)
        self._set_patience()

    def _challenge(
        self, alarm: Change, history: History, by_incumbent: np.ndarray, rng: np.random.Generator
    ) -> None:
        self.detector.dismiss(alarm)
        now, count, latest = self.memory.added, len(by_incumbent), self.learners[-1]
        began = _likely_start(alarm, count, latest.starts)
        if began <= history.first:
            return
        since, before = history[began - now :], history[: alarm.began - now]
        if alarm.arm is not None and len(before) and since.rewards.min() > before.rewards.max():
            # The others may have risen too, and would never show it.
            alarm = alarm._replace(arm=None)
        starts = latest.starts.clip(began * _doubted_arms(alarm, latest, since))
        if alarm.feature is None and (starts == latest.starts).all():
            return
        challenger = latest if self._is_on_trial else copy.deepcopy(latest)
        self.learners, challenger.starts = [self.learners[0], challenger], starts
        if alarm.feature is not None:
            challenger.convert(history, alarm.feature, began)
        row = [-1 if x is None else x for x in alarm._replace(began=began)]
        self.alarms = np.vstack([self.alarms, row])
        self.judge.renew()
        # It is fitted up to the middle of the rounds since the change, and tried on the rest.
        unseen = min(count, (now - began) // 2)
        challenger.fit(history[: len(history) - unseen], rng)
        if unseen:
            self._try_challenger(history, by_incumbent[-unseen:], rng)

    def _try_challenger(
        self, history: History, by_incumbent: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        challenger, new = self.learners[1], history[-len(by_incumbent) :]
        expected = challenger.update(history, len(new), rng)
        # By its own scale, a challenger that forgot the large rewards would win on the small.
        rewards = max((learner.rewards for learner in self.learners), key=lambda x: x.scale)
        self.judge.score(new, self._errors(new, by_incumbent, expected), rewards)
        return expected

    def _errors(self, new: History, *expected: np.ndarray) -> np.ndarray:
        """A row for each learner. A reward is clipped only as far as all of them clip it."""
        extremes, arms = [learner.extremes for learner in self.learners], new.arms
        if not any(x.are_present for x in extremes):
            return np.array(expected) - new.rewards
        lows, highs = np.array([x.limits[:, arms] for x in extremes]).transpose(1, 0, 2)
        stretched = [
            x.low + x.stretch[arms] * (y - x.low) if x.are_present else y
            for x, y in zip(extremes, expected, strict=True)
        ]
        return np.array(stretched) - new.rewards.clip(lows.min(axis=0), highs.max(axis=0))

    def _end_trial(self, has_won: bool) -> None:
        if has_won:
            for row in self.alarms[self.adopted :]:
                self.detector.note_adopted(_as_change(row))
            self.adopted = len(self.alarms)
        self.alarms = self.alarms[: self.adopted]
        self.learners, self.judge = [self.learners[has_won]], self.judge.after(has_won)

    def _set_patience(self) -> None:
        """By the rounds in the shortest window, which after an alarm are few."""
        learner, memory = self.learners[-1], self.memory
        known = min(learner.rewards.plays.sum(), memory.added - self.waiting, memory.capacity)
        longest = min(tuned.LONGEST_WAIT, learner.until_refit) * self.config.batches
        self._patience = min(int(known) // tuned.ROUNDS_FOR_A_WAIT, longest)


def _likely_start(alarm: Change, count: int, starts: np.ndarray) -> int:
    """The first round of the new world; 0 for none. `count` rounds raised the alarm, against a
    learner that knows each arm from its round in `starts`."""
    began, since = alarm.began, alarm.noticed - alarm.began
    if count > tuned.LONGEST_WAIT:  # such a batch has no order, so no change lies within it
        return alarm.noticed - count
    if alarm.feature is not None:
        return began
    before = began - (starts.min() if alarm.arm is None else starts[alarm.arm])
    if before < tuned.LEAST_BEFORE * since:  # errors that were there all along show a poor fit
        return 0
    # A few old rounds would spoil the challenger, and a few too few cost it little.
    return min(began + max(int(tuned.LATE_START * since), tuned.LEAST_LATE), alarm.noticed - 1)


def _doubted_arms(alarm: Change, learner: Learner, since: History) -> np.ndarray:
    """Whether the challenger is to forget each arm's earlier rounds."""
    if alarm.arm is not None or alarm.feature is not None:
        return np.arange(len(learner.starts)) == alarm.arm
    # A trial could not test a rare loss that is not seen again.
    doubted = learner.extremes.excess[0] >= 0
    doubted[since.arms[since.rewards != learner.as_seen(since).rewards]] = True
    return doubted


def _as_change(row: np.ndarray) -> Change:
    began, noticed, *causes = row.tolist()
    return Change(began, noticed, *(None if x < 0 else x for x in causes))


def _caution(reward: float) -> str:
    return (
        f"the reward {reward:.10g} lies far beyond all the others, so it is held aside as a "
        "possible glitch. If that arm pays another like it, both will count in full"
    )
