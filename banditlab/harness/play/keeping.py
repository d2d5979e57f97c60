"""Playing so as to leave a log: with exact propensities, and with each round's context."""

from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
import pandas as pd

from banditlab.agents.access import budget_of
from banditlab.agents.inputs import Inputs
from banditlab.envs.grouped import GroupedTableEnv
from banditlab.errors import UsageError
from banditlab.harness.play.table import own_table
from banditlab.harness.play.tally import OUTCOME, named

COLUMNS = ("action", "reward", "propensity")


class Deciding:
    """Stands in for an agent, and acts through its `decide`."""

    def __init__(self, agent: Any, floor: float) -> None:
        if not callable(getattr(agent, "decide", None)):
            raise UsageError(
                "to keep a log, the agent needs decide(contexts, masks, floor), which returns "
                "actions and their propensities"
            )
        self.agent, self.floor, self.update = agent, floor, agent.update
        self.budget, self._propensity = budget_of(agent), np.nan

    def act(self, context: Any, mask: np.ndarray | None = None) -> int:
        made = self.agent.decide([context], None if mask is None else mask[None], self.floor)
        self._propensity = made.propensities[0]
        return made.actions[0]

    def diagnostics(self) -> Mapping[str, float]:
        return {"propensity": self._propensity}


class ContextRecorder:
    def __init__(self, env: gymnasium.Env, steps: int) -> None:
        self._inputs, self._table = Inputs(env.observation_space, env.action_space), own_table(env)
        self._contexts = np.empty((steps, self._inputs.features), np.float32)

    def __call__(self, step: int, context: Any) -> None:
        self._contexts[step] = self._inputs.context(context)

    def log(self, rounds: pd.DataFrame) -> pd.DataFrame:
        """A table for `read_log`. A table's features and arms keep their names."""
        names = [f"x{index}" for index in range(self._inputs.features)]
        outcomes = named(OUTCOME, rounds.columns)
        made = rounds[[*COLUMNS, *outcomes.values()]]
        if self._table and not isinstance(self._table, GroupedTableEnv):
            made = made.assign(action=np.array(self._table.arm_names)[made["action"]])
            own = self._table.feature_names
            names = own if len({*own, *COLUMNS}) == len(own) + len(COLUMNS) else names
        return pd.DataFrame(self._contexts, columns=names, copy=False).join(made)
