"""A log as an environment, by rejection sampling (Li, Chu, Langford and Wang 2011)."""

from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import pandas as pd

from banditlab.arm_features import ArmFeatures
from banditlab.envs.base import require_action
from banditlab.envs.rows import bounded_space, fingerprint
from banditlab.envs.table import with_source
from banditlab.errors import UsageError
from banditlab.offline.log import Log, LogOptions

_MOST_REJECTED = 100  # passes through the log with no row accepted


class ReplayOptions(LogOptions):
    path: Path | None = None
    """The log's file."""
    data: Any = None
    """In place of path: a DataFrame, or what read_log returned."""


class LogEnv(gymnasium.Env):
    """Your own log, replayed: a round counts only if the agent takes the logged action.

    Observation: a row's context. Rows are shuffled, and thinned so that every arm is as likely.
    Actions: the log's arms; see `arm_names`.
    Rewards: the logged one. For another action, 0 and `info["discard_round"]`: learn nothing.
    """

    options_type = ReplayOptions

    def __init__(
        self, source: Log | pd.DataFrame | str | Path | None = None, **options: Any
    ) -> None:
        chosen = ReplayOptions.parse(with_source(source, options))
        if (chosen.path is None) == (chosen.data is None):
            raise UsageError("give either path=FILE or, from Python, a log or a DataFrame")
        log = (
            chosen.data if isinstance(chosen.data, Log) else Log(chosen.path or chosen.data, chosen)
        )
        if not log._counts.all():
            unplayed = log.arm_names[log._counts.argmin()]
            raise UsageError(f"the log never played the arm {unplayed!r}, so it cannot be replayed")
        self.encoder, self.arm_names = log.encoder, log.arm_names
        self.feature_names = log._features.encoder.feature_names
        self.observation_space = bounded_space(*log._features.rows.bounds())
        if arms := log._arm_table:
            sides = self.observation_space, bounded_space(*arms.features.rows.bounds())
            self.observation_space = ArmFeatures(*sides, len(arms.names))
        self.action_space = gymnasium.spaces.Discrete(len(log.arm_names))
        self._log, self._least = log, log.propensities.min()
        self._rows: list[int] = []
        self._row, self._rejected = -1, 0

    def describe(self) -> str:
        """What was understood of the log, and how many of its rows survive."""
        return f"{self._log.describe()}\n  about {self._survivors:,.0f} rows survive each pass"

    def caution(self, steps: int) -> str | None:
        doubts = self._log._all_cautions()
        if steps > self._survivors:
            doubts.append(
                f"only about {self._survivors:,.0f} of its {len(self._log):,} rows survive, "
                f"so in {steps:,} rounds they repeat, and an agent is rewarded for "
                "memorising them. Use fewer steps, or banditlab evaluate, which uses every row"
            )
        return "; ".join(doubts) or None

    def data_fingerprint(self) -> str:
        log = self._log
        arms = [log.encoder.lasting] if log._arm_table else []
        rounds = log.actions, log.rewards, log.propensities
        return fingerprint(*log._features.rows.arrays(), *rounds, *arms)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self._rows, self._rejected = [], 0
        return self._next_context(), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        if self._row < 0:
            raise gymnasium.error.ResetNeeded("call reset() before step()")
        require_action(action, len(self.arm_names))
        is_rejected = bool(action != self._log.actions[self._row])
        reward = 0.0 if is_rejected else float(self._log.rewards[self._row])
        self._rejected = self._rejected + 1 if is_rejected else 0
        if self._rejected > _MOST_REJECTED * max(self._survivors, 1) * len(self.arm_names):
            raise UsageError("the agent never takes a logged action, so the log is too short")
        return self._next_context(), reward, False, False, {"discard_round": is_rejected}

    @property
    def _survivors(self) -> float:
        return len(self._log) * self._least

    def _next_context(self) -> Any:
        if not self._rows:
            rng, propensities = self.np_random, self._log.propensities
            kept = np.flatnonzero(rng.random(len(propensities)) * propensities < self._least)
            self._rows = rng.permutation(kept).tolist()
        self._row = self._rows.pop()
        context = self._log._features.rows[self._row]
        if self._log._arm_table:
            return {"context": context, "arms": self.encoder.lasting.copy()}
        return context
