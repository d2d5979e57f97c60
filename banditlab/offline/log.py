"""A log: for each row a context, the one action taken, its propensity and the reward."""

import warnings
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from banditlab.errors import UsageError
from banditlab.files import is_database
from banditlab.offline.logged import Logged
from banditlab.offline.options import LogOptions
from banditlab.offline.reading import read


class Log:
    """What `read_log` returns. The constructor is not public.

    Attributes:
        arm_names: Sorted: numbers by value, text by letter.
        actions: Each row's index into `arm_names`.
        rewards: Each row's reward.
        outcomes: For each that was named, each row's value.
        encoder: From the log's columns to an agent's features.
    """

    def __init__(self, logged: Logged) -> None:
        self._logged, self.encoder, self.arm_names = logged, logged.encoder, logged.arm_names
        self.actions, self.rewards, self.outcomes = logged.actions, logged.rewards, logged.outcomes
        self.observation_space, self.action_space = logged.observation_space, logged.action_space

    def __len__(self) -> int:
        return len(self.actions)

    @property
    def contexts(self) -> Any:
        """Rows × features. With arm features, an observation for each row."""
        return self._logged.contexts(slice(None))

    @property
    def propensities(self) -> np.ndarray:
        """The chance that each row's action had: as given, or else estimated."""
        return self._logged.propensities

    def describe(self) -> str:
        """What was understood of the table."""
        return self._logged.describe()

    def __repr__(self) -> str:
        return self.describe()


def contents(log: object) -> Logged:
    if not isinstance(log, Log):
        raise UsageError(f"expected a log from banditlab.read_log, not a {type(log).__name__}")
    return log._logged


def read_any(table: object, options: LogOptions) -> Logged:
    if not is_database(table):
        return read(table, options)
    from banditlab.offline.stores import read_store  # late, since SQLAlchemy is slow to load
    from banditlab.store.connecting import connect

    with closing(connect(table)) as database:
        return read_store(database, options)


def read_log(
    table: pd.DataFrame | str | Path,
    *,
    action: str = "action",
    reward: str = "reward",
    propensity: str | float | None = None,
    unit: str | list[str] | None = None,
    time: str | None = None,
    available: str | None = None,
    weight: str | None = None,
    format: str | None = None,
    **options: Any,
) -> Log:
    """Read a file or a DataFrame with a row for each decision. Its other columns are the context.

    The store of a `Service` is a log too, by its file or its URL, and needs no other argument.

    Args:
        action: The column of the actions that were taken.
        reward: The column of their rewards.
        propensity: The column of each action's chance, or one number for all. Without it, a
            column that plainly holds it is used; or else it is estimated, with a warning.
        unit: The column of whatever rows share, such as a user or a store; or several.
        time: The column of when each row happened.
        available: The column that lists each row's allowed arms.
        weight: The column of how many rows each stands for.
        format: `"vw"` or `"dsjson"`, for Vowpal Wabbit's logs.
        options: Those of any table, such as `drop` and `text`; `keep`, `success` and `cost`;
            `outcomes`, the columns of other results, such as a price;
            `arms`, which lists every arm; and `arm_features`, a table with a row for each arm.
    """
    named: dict[str, Any] = {
        "action": action,
        "reward": reward,
        "propensity": propensity,
        "format": format,
    }
    named |= {"unit": unit, "time": time, "available": available, "weight": weight}
    logged = read_any(table, LogOptions.parse(named | options))
    for caution in logged.cautions:
        warnings.warn(caution, stacklevel=2)
    return Log(logged)
