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
from banditlab.offline.log import Log, contents, read_any
from banditlab.offline.options import LogOptions

_MOST_REJECTED = 100  # passes through the log with no row accepted


class ReplayOptions(LogOptions):
    path: Path | None = None
    """The log's file."""
    data: Any = None
    """In place of path: a DataFrame, or what read_log returned."""


class LogEnv(gymnasium.Env):
    """Your own log, replayed: a round counts only if the agent takes the logged action.

    Observation: a row's context. Rows are shuffled, and thinned so that every arm is as likely.
    Actions: the log's arms; see `arm_names`. A row's available ones are in `action_mask`.
    Rewards: the logged one. For another action, 0 and `info["discard_round"]`: learn nothing.
    """

    options_type = ReplayOptions

    def __init__(
        self, source: Log | pd.DataFrame | str | Path | None = None, **options: Any
    ) -> None:
        chosen = ReplayOptions.parse(with_source(source, options))
        if (chosen.path is None) == (chosen.data is None):
            raise UsageError("give either path=FILE or, from Python, a log or a DataFrame")
        is_read = isinstance(chosen.data, Log)
        log = contents(chosen.data) if is_read else read_any(chosen.path or chosen.data, chosen)
        if not (log.counts.all() or log.available is not None):
            unplayed = log.arm_names[log.counts.argmin()]
            raise UsageError(f"the log never played the arm {unplayed!r}, so it cannot be replayed")
        self.encoder, self.arm_names = log.encoder, log.arm_names
        self.feature_names = log.features.encoder.feature_names
        self.observation_space = bounded_space(*log.features.rows.bounds())
        if arms := log.arm_table:
            sides = self.observation_space, bounded_space(*arms.features.rows.bounds())
            self.observation_space = ArmFeatures(*sides, len(arms.names))
        self.action_space = gymnasium.spaces.Discrete(len(log.arm_names))
        weights = (1 if log.weights is None else log.weights) / log.propensities
        self._log, self._chances = log, weights / weights.max()
        self._rows: list[int] = []
        self._row, self._rejected = -1, 0

    def describe(self) -> str:
        """What was understood of the log, and how many of its rows survive."""
        return f"{self._log.describe()}\n  about {self._survivors:,.0f} rows survive each pass"

    def caution(self, steps: int) -> str | None:
        from banditlab.offline import diagnosis, wording

        log, doubts = self._log, list(self._log.cautions)
        if found := diagnosis.misfit(log):
            doubts.append(wording.misfit(found))
        if found := diagnosis.withheld(log):
            doubts.append(wording.withheld(found))
        if steps > self._survivors:
            doubts.append(
                f"only about {self._survivors:,.0f} of its {len(self._log):,} rows survive, "
                f"so in {steps:,} rounds they repeat, and an agent is rewarded for "
                "memorising them. Use fewer steps, or banditlab evaluate, which uses every row"
            )
        return "; ".join(doubts) or None

    def data_fingerprint(self) -> str:
        log = self._log
        arms = [log.encoder.lasting] if log.arm_table else []
        if log.arm_table and log.candidates_change:
            arms = [log.arm_table.order, *log.arm_table.features.rows.arrays()]
        given = [x for x in (log.available, log.weights) if x is not None]
        rounds = log.actions, log.rewards, log.propensities, *given, *log.outcomes.values()
        return fingerprint(*log.features.rows.arrays(), *rounds, *arms)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self._rows, self._rejected = [], 0
        return self._next_context(), self._info()

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        if self._row < 0:
            raise gymnasium.error.ResetNeeded("call reset() before step()")
        require_action(action, len(self.arm_names))
        is_rejected = bool(action != self._log.actions[self._row])
        reward = 0.0 if is_rejected else float(self._log.rewards[self._row])
        self._rejected = self._rejected + 1 if is_rejected else 0
        if self._rejected > _MOST_REJECTED * max(self._survivors, 1) * len(self.arm_names):
            raise UsageError("the agent never takes a logged action, so the log is too short")
        told: dict[str, Any] = {"discard_round": is_rejected}
        if self._log.outcomes and not is_rejected:
            told["outcomes"] = {name: x.item(self._row) for name, x in self._log.outcomes.items()}
        return self._next_context(), reward, False, False, self._info() | told

    def _info(self) -> dict[str, Any]:
        if self._log.available is None:
            return {}
        return {"action_mask": self._log.playable[self._row].astype(np.int8)}

    @property
    def _survivors(self) -> float:
        return float(self._chances @ self._log.propensities)

    def _next_context(self) -> Any:
        if not self._rows:
            kept = np.flatnonzero(self.np_random.random(len(self._chances)) < self._chances)
            self._rows = self.np_random.permutation(kept).tolist()
        self._row = self._rows.pop()
        context = self._log.features.rows[self._row]
        if self._log.candidates_change:
            return self._log.contexts(np.array([self._row]))[0]
        if self._log.arm_table:
            return {"context": context, "arms": self.encoder.lasting.copy()}
        return context
