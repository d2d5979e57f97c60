"""How a service is doing, from the store's tallies."""

import math
from datetime import UTC, datetime
from itertools import pairwise
from typing import Any

import pandas as pd

from banditlab.agents import access
from banditlab.serving.background import Background
from banditlab.store import lease, tallies
from banditlab.store.tables import COUNTS, SUMS

_FAR = 100.0  # times the next largest reward
_PERIODS = 60


class Status:
    def __init__(self, background: Background) -> None:
        self.background, self.policy = background, background.policy
        table, self._last = tallies.over_time(background.database, _PERIODS)
        self.settings = background.refresh()
        self.minutes = int(table["minutes"].max()) if len(table) else 1
        self.table = table.assign(
            time=pd.to_datetime(table["period"] * self.minutes, unit="m"),
            decisions=table["open"] + table["closed"],
        )
        self.totals = self.table[[*SUMS, "open", "decisions"]].sum()

    def summary(self) -> dict[str, Any]:
        totals, failure = self.totals, self.background.failure
        backlog = self._last - self.policy.position
        by_arm = self.table.groupby("arm")[["decisions", "closed", "reward"]].sum()
        by_arm = by_arm.reindex(list(self.settings.arms), fill_value=0)
        return {
            **{name: int(totals[name]) for name in ("decisions", "open", *COUNTS)},
            "learned": max(int(totals["closed"]) - backlog, 0),
            "mean_reward": _ratio(totals["reward"], totals["closed"]),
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
            "agent": self.settings.agent,
            "features": sum(len(x.columns and x.feature_names) for x in self.policy.encoders),
            "spending": {
                name: {key: None if math.isnan(x) else x for key, x in own.items()}
                for name, own in self.policy.agent.spending().items()
            },
            "budget_troubles": self._budget_troubles(),
            "left_out": self.policy.left_out,
            "unreadable": self.policy.unreadable,
            "extreme_rewards": self._extreme_rewards(),
            "is_learner": self.background.is_learner,
            "is_relearning": self.background.is_relearning,
            "is_stalled": self.background.lease.silence(self.settings) > 2 * lease.SECONDS,
            "failure": failure and str(failure),
        }

    def _budget_troubles(self) -> list[str]:
        policy = self.policy
        return access.impossible_budgets(policy.agent) + [
            f"no reward has come with the outcome {name!r}, so its budget limits nothing"
            for name in policy.outcomes
            if name not in policy.reported and policy.position
        ]

    def _extreme_rewards(self) -> list[dict[str, Any]]:
        largest = self.policy.largest
        for count, ((larger, _), (smaller, _)) in enumerate(pairwise(largest), 1):
            if 0 < _FAR * abs(smaller) < abs(larger):
                return [{"id": id, "reward": reward} for reward, id in largest[:count]]
        return []


def _ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None
