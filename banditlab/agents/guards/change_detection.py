"""Noticing that every arm's rewards have left their old level far behind.

An arm that was last played at the old level would otherwise be compared with one played at the new.
"""

from dataclasses import dataclass

import numpy as np

from banditlab.agents.guards.guard import Guard
from banditlab.agents.memory import History
from banditlab.agents.rewards import RewardSummary

_FEWEST_PLAYS, _SHORTEST_STRETCH = 6, 12


@dataclass
class ChangeDetection(Guard):
    first: int = 0
    """The rounds before this one are forgotten."""
    until_review: int = 0

    def update(self, history: History, count: int, rng: np.random.Generator) -> np.ndarray:
        history = history[self.first - history.memory.added :]
        self.until_review -= count
        # With one model for all candidates, better play would look like a change.
        if self.until_review <= 0 and not self.config.has_candidates:
            self.until_review = len(history) // 4
            if outdated := outdated_rounds(history[:-count]):
                history = history[outdated:]
                self.first = history.memory.added - len(history)
                self.inner.refit_soon()
        return self.inner.update(history, count, rng)


def outdated_rounds(history: History) -> int:
    """How many of the rounds are from before such a change.

    Better play does not count as one, since the old rounds of some arm still look like its new
    ones. Nor does a change that the contexts made too, since the model can learn that.
    """
    end = len(history) * 3 // 4
    recent = history[end:]
    while (start := end * 3 // 4) <= end - _SHORTEST_STRETCH:
        if _rewards_moved(history[start:end], recent) and not _moved(history[start:end], recent):
            return end
        end = start
    return 0


def _rewards_moved(*stretches: History) -> bool:
    empty = RewardSummary.empty(stretches[0].memory.arm_count)
    then, now = (empty.added(rounds.arms, rounds.rewards, rounds.weights) for rounds in stretches)
    plays = np.minimum(then.plays, now.plays)
    if plays.max() < _FEWEST_PLAYS or (then.is_two_valued or now.is_two_valued):
        return False
    before, after = then.moments[:, plays > 0], now.moments[:, plays > 0]
    shifts, spreads = after[1] - before[1], sum(np.sqrt(m[2] / m[0]) for m in (before, after))
    return bool((shifts > 2 * spreads).all() or (shifts < -2 * spreads).all())


def _moved(*stretches: History) -> bool:
    then, now = (rounds[:: 1 + len(rounds) // 256].contexts for rounds in stretches)
    return bool((abs(now.mean(axis=0) - then.mean(axis=0)) > then.std(0) + now.std(0)).any())
