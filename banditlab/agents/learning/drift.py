"""Noticing that every arm's rewards have left their old level far behind.

An arm that was last played at the old level would otherwise be compared with one played at the new.
"""

from collections.abc import Callable

import numpy as np

from banditlab.agents.learning.rewards import RewardMoments

_FEWEST_PLAYS = 6
_SHORTEST_STRETCH = 12
_SAMPLE_ROWS = 256


def outdated_rounds(
    played: np.ndarray, rewards: np.ndarray, features: Callable[[np.ndarray], np.ndarray], arms: int
) -> int:
    """How many of these rounds, oldest first, are from before such a change.

    Better play does not count as one, since the old rounds of some arm still look like its new
    ones. Nor does a change that the contexts made too, since the model can learn that.
    """
    end = len(rewards) * 3 // 4
    recent = slice(end, len(rewards))
    now = RewardMoments.of(played[recent], rewards[recent], arms)
    while (start := end * 3 // 4) <= end - _SHORTEST_STRETCH:
        then = RewardMoments.of(played[start:end], rewards[start:end], arms)
        if _all_moved(then, now) and not _any_moved(features, slice(start, end), recent):
            return end
        end = start
    return 0


def _all_moved(then: RewardMoments, now: RewardMoments) -> bool:
    plays = np.minimum(then.counts, now.counts)
    if plays.max() < _FEWEST_PLAYS:
        return False
    known = plays > 0
    shifts = (now.means - then.means)[known]
    spreads = sum(np.sqrt(both.squares[known] / both.counts[known]) for both in (then, now))
    return bool((shifts > 2 * spreads).all() or (shifts < -2 * spreads).all())


def _any_moved(features: Callable[[np.ndarray], np.ndarray], *stretches: slice) -> bool:
    then, now = (
        features(np.linspace(stretch.start, stretch.stop - 1, _SAMPLE_ROWS).astype(int))
        for stretch in stretches
    )
    shifts = np.abs(now.mean(axis=0) - then.mean(axis=0))
    return bool((shifts > then.std(axis=0) + now.std(axis=0) + 1e-3).any())
