"""How a service is doing, from the store's tallies."""

import math
from datetime import UTC, datetime
from typing import Any

import pandas as pd
from scipy.special import ndtri

from banditlab.offline.intervals import MISS, Interval, sequential_tail
from banditlab.serving.background import Background
from banditlab.store import tallies
from banditlab.store.tables import COUNTS, SUMS

_PERIODS = 60


class Status:
    def __init__(self, background: Background) -> None:
        self.background, self.policy = background, background.policy
        self.settings = background.refresh()
        table = tallies.over_time(background.database, _PERIODS)
        self.minutes = int(table["minutes"].max()) if len(table) else 1
        self.table = table.assign(
            time=pd.to_datetime(table["period"] * self.minutes, unit="m"),
            decisions=table["open"] + table["closed"],
        )
        self.totals = self.table[[*SUMS, "open", "decisions"]].sum()

    def summary(self) -> dict[str, Any]:
        totals, lift, failure = self.totals, self.lift(), self.background.failure
        by_arm = self.table.groupby("arm")[["decisions", "closed", "reward"]].sum()
        by_arm = by_arm.reindex(list(self.settings.arms), fill_value=0)
        return {
            **{name: int(totals[name]) for name in ("decisions", "open", *COUNTS)},
            "learned": self.policy.position,
            "mean_reward": _ratio(totals["reward"], totals["closed"]),
            "lift": lift and lift._asdict(),
            "arms": [
                {
                    "name": name,
                    "is_retired": not self.settings.arms[name],
                    "decisions": int(row["decisions"]),
                    "share": _ratio(row["decisions"], totals["decisions"]),
                    "mean_reward": _ratio(row["reward"], row["closed"]),
                }
                for name, row in by_arm.iterrows()
            ],
            "changes": [
                {
                    "time": datetime.fromtimestamp(time, UTC).isoformat(timespec="seconds"),
                    "arm": arm,
                }
                for time, arm in self.policy.changes
            ],
            "features": self.policy.vocabulary.width,
            "is_learner": self.background.is_learner,
            "failure": failure and str(failure),
        }

    def lift(self) -> Interval | None:
        """Over uniform play, with an interval that holds however often it is looked at.

        As in `evaluate`, it allows for one more decision with the largest weight and the most
        extreme reward, since so rare a decision may not have been seen yet.
        """
        span = self.table["highest"].max() + self.table["minus_lowest"].max()
        if (count := self.totals["closed"]) < 2 or span <= 0:
            return None
        mean = self.totals["lift"] / count
        variance = max(self.totals["lift_squares"] / count - mean**2, 0) / (count - 1)
        unseen = (max(1 / self.settings.floor, self.table["weight"].max()) - 1) * span / count
        reach = -ndtri(sequential_tail(count, MISS)) * math.sqrt(variance + unseen**2)
        ends = (min(max(x, -span), span) for x in (mean, mean - reach, mean + reach))
        return Interval(*map(float, ends))


def _ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None
