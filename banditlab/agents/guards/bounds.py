"""Keeping predictions where a mean reward can lie."""

from banditlab.agents.guards.guard import Guard
from banditlab.agents.learner import Snapshot


class Bounds(Guard):
    """That is between the rewards' two values, or above 0 if that is the lowest."""

    def snapshot(self) -> Snapshot:
        snapshot = self.inner.snapshot()
        rewards = snapshot.rewards
        if snapshot.bounds or not (rewards.is_two_valued or rewards.low == 0 < rewards.high):
            return snapshot
        high = rewards.high if rewards.is_two_valued else 1e4 * rewards.high  # in effect, none
        return snapshot._replace(bounds=(rewards.low, high))
