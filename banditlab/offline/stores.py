"""A service's store as a log."""

import json
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import sqlalchemy as sa

from banditlab.data.encoding.encoder import Encoder
from banditlab.data.encoding.features import EncodedRows
from banditlab.data.reading.cells import MISSING
from banditlab.data.requests import RequestSource
from banditlab.data.typing.encoded import Features
from banditlab.errors import UsageError
from banditlab.offline.logged import Logged
from banditlab.offline.options import LogOptions
from banditlab.offline.reading import read_source
from banditlab.offline.samples import numbered_units
from banditlab.store import history, settings, tables
from banditlab.store.database import Database

_FEWEST_TIMES = 20  # to tell a past from what follows
_USUAL = LogOptions()
_OWN = ("action", "reward", "propensity", "available", "time")


def read_store(database: Database, options: LogOptions = _USUAL) -> Logged:
    """The decisions whose windows have closed, with a column for each field of their contexts."""
    for name in (*_OWN, "arms", "arm_features"):
        if getattr(options, name) not in (getattr(_USUAL, name), name):
            raise UsageError(f"a service's store has its own {name}; leave that option out")
    settings.version_of(database)
    with database.reading() as connection:
        known = connection.execute(sa.text(f"SELECT * FROM {tables.settings}")).mappings().one()
    played: list[tuple] = []

    def contexts() -> Iterator[dict]:
        for row in history.finished(database, time.time()):
            reward = known["default_reward"] if row["reward"] is None else row["reward"]
            made = row["arm"], reward, row["propensity"], row["available"], row["made_at"]
            played.append((*made, row.get("unit")))
            yield json.loads(row["context"])

    source = RequestSource(contexts(), json.loads(known["text"]))
    with database.reading() as connection:
        arms = _sorted(list(settings.arms_in(connection)))
    if not played:
        return _empty(database.name, arms)
    own = pd.DataFrame(played, columns=[*_OWN, "unit"])
    # Arms and units go by number, since any name at all may be theirs.
    numbers = {name: str(number) for number, name in enumerate(arms)}
    lists = {x: "|".join(numbers[name] for name in json.loads(x)) for x in set(own["available"])}
    own["action"], own["available"] = own["action"].map(numbers), own["available"].map(lists)
    own["time"], has_units = pd.to_datetime(own["time"], unit="s"), own["unit"].count() > 0
    own["unit"] = numbered_units(own["unit"])
    if own["time"].nunique() < _FEWEST_TIMES:
        del own["time"]
    if options.unit or not (has_units and own["unit"].any()):
        del own["unit"]
    chosen: Any = {str(role): source.add_own(str(role), column) for role, column in own.items()}
    chosen |= source.completed(options) | {"arms": tuple(numbers.values())}
    chosen["unit"] = (chosen["unit"],) if "unit" in chosen else options.unit
    logged = read_source(source, options.model_copy(update=chosen))
    found = {"source": database.name, "store": known.get("store_id", "?")}
    return replace(logged, outcome="reward", arm_names=arms, **found)


def _sorted(names: list[str]) -> list[str]:
    try:
        return sorted(names, key=float)
    except ValueError:
        return sorted(names)


def _empty(source: str, arms: list[str]) -> Logged:
    features = Features(Encoder((), MISSING, "."), EncodedRows([], [], 0), {}, [], [])
    absent: Any = dict.fromkeys(["arm_table", "available", "weights", "units", "times"])
    return Logged(
        source=source,
        outcome="reward",
        features=features,
        columns=pd.DataFrame(),
        arm_names=arms,
        actions=np.zeros(0, int),
        rewards=np.zeros(0),
        given_propensities=np.zeros(0),
        roles={},
        kept=np.zeros(0, bool),
        **absent,
    )
