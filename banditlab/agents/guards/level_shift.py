"""Forgetting the rounds from before all the arms' rewards left their old level far behind.

An arm that was last played at the old level would otherwise be compared with one played at the new.
"""

from dataclasses import dataclass

import numpy as np

from banditlab.agents.guards.guard import Guard
from banditlab.agents.memory import History
from banditlab.agents.rewards import RewardSummary

_FEWEST_PLAYS, _SHORTEST_STRETCH, _SAMPLE_ROWS = 6, 12, 256


@dataclass
class LevelShift(Guard):
    start: int = 0
    """The first round that still counts."""
    until_review: int = 0

    def update(self, history: History, count: int, rng: np.random.Generator) -> np.ndarray:
        added, self.until_review = history.memory.added, self.until_review - count
        if self.start:
            history = history[self.start - added :]
        # With one model for all candidates, better play would look like a shift.
        if self.until_review <= 0 and not (
            self.rewards.is_two_valued or self.config.has_candidates
        ):
            self.until_review = len(history) // 4
            if outdated := min(_outdated_rounds(history), len(history) - count):
                history = history[outdated:]
                self.start = added - len(history)
                self.refit_soon()
        return self.inner.update(history, count, rng)


def _outdated_rounds(history: History) -> int:
    """How many of the oldest rounds are from before a shift.

    Better play is no shift, since the old rounds of some arm still look like its new ones.
    Nor is a movement that the contexts made too, since the model can learn that.
    """
    end = len(history) * 3 // 4
    recent = history[end:]
    now = _moments(recent)
    while (start := end * 3 // 4) <= end - _SHORTEST_STRETCH:
        earlier = history[start:end]
        if _rewards_moved(_moments(earlier), now) and not _contexts_moved(earlier, recent):
            return end
        end = start
    return 0


def _moments(rounds: History) -> np.ndarray:
    empty = RewardSummary.empty(rounds.memory.arm_count)
    return empty.added(rounds.arms, rounds.rewards, np.ones(len(rounds))).moments


def _rewards_moved(then: np.ndarray, now: np.ndarray) -> bool:
    plays = np.minimum(then[0], now[0])
    if plays.max() < _FEWEST_PLAYS:
        return False
    then, now = then[:, plays > 0], now[:, plays > 0]
    shifts, spreads = now[1] - then[1], np.sqrt(then[2] / then[0]) + np.sqrt(now[2] / now[0])
    return bool((shifts > 2 * spreads).all() or (shifts < -2 * spreads).all())


def _contexts_moved(*stretches: History) -> bool:
    then, now = (x[:: 1 + len(x) // _SAMPLE_ROWS].contexts.astype(float) for x in stretches)
    shifts = np.abs(now.mean(axis=0) - then.mean(axis=0))
    return bool((shifts > then.std(axis=0) + now.std(axis=0)).any())
