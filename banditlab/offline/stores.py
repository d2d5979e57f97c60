"""A service's store as a log."""

import json
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import sqlalchemy as sa

from banditlab.data.candidates import ArmTable
from banditlab.data.encoding.encoder import Encoder
from banditlab.data.encoding.features import EncodedRows
from banditlab.data.reading.cells import MISSING
from banditlab.data.reading.selection import Selection
from banditlab.data.requests import RequestSource, features_of
from banditlab.data.typing.encoded import Features
from banditlab.errors import UsageError
from banditlab.offline.logged import Logged
from banditlab.offline.options import LogOptions
from banditlab.offline.reading import read_source
from banditlab.offline.samples import numbered_units
from banditlab.store import history, settings, tables
from banditlab.store.database import Database

_FEWEST_TIMES = 20  # to tell a past from what follows
_OPEN_REQUESTS = 10_000  # that may be stored between a ranking's rows
_REPEATS = 5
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
    offers = _Offers()

    def contexts() -> Iterator[dict]:
        for row in history.finished(database, time.time()):
            choice = offers.add(row) if row.get("item") else (row["arm"], row["available"])
            if choice is None:
                continue
            reward = known["default_reward"] if row["reward"] is None else row["reward"]
            ranking = row.get("parent") or (row["id"] if (row.get("places") or 1) > 1 else None)
            made = choice[0], reward, row["propensity"], choice[1], row["made_at"]
            played.append((*made, row.get("unit") or ranking, row.get("outcomes")))
            yield json.loads(row["context"])

    source = RequestSource(contexts(), text := json.loads(known["text"]))
    with database.reading() as connection:
        arms = _sorted(list(settings.arms_in(connection))) or offers.positions
    if not played:
        return _empty(database.name, arms)
    own = pd.DataFrame(played, columns=[*_OWN, "unit", "outcomes"])
    sent: list[dict] = [json.loads(x) if isinstance(x, str) else {} for x in own.pop("outcomes")]
    outcomes = {
        name: np.array([x.get(name, 0.0) for x in sent]) for name in sorted(set().union(*sent))
    }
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
    table = offers.table(text, options) if known.get("has_candidates") else None
    logged = read_source(source, options.model_copy(update=chosen))
    found: Any = {"source": database.name, "store": known.get("store_id", "?")}
    found |= {"arm_table": table, "outcomes": logged.outcomes | outcomes}
    return replace(logged, outcome="reward", arm_names=arms, **found)


class _Offers:
    """The candidates of a store's decisions. An arm is a position in a request's list of them."""

    def __init__(self) -> None:
        self._records: dict[str, int] = {}
        """Each distinct one, as JSON, and its number."""
        self._requests: dict[str, tuple[dict[str, int], np.ndarray]] = {}
        self._offered: list[np.ndarray] = []

    @property
    def positions(self) -> list[str]:
        return [str(at + 1) for at in range(max([2, *map(len, self._offered)]))]

    def add(self, row: Any) -> tuple[str, str] | None:
        """Return its action and available arms; or None, if its first place is being erased."""
        if row["parent"] is None:
            listed = json.loads(row["available"])
            texts = (json.dumps(features_of(*candidate)) for candidate in listed.items())
            numbers = [self._records.setdefault(x, len(self._records)) for x in texts]
            self._requests[row["id"]] = {x: at for at, x in enumerate(listed, 1)}, np.array(numbers)
            if len(self._requests) > _OPEN_REQUESTS:
                del self._requests[next(iter(self._requests))]
        if (request := self._requests.get(row["parent"] or row["id"])) is None:
            return None
        self._offered.append(request[1])
        return str(request[0][row["arm"]]), _first(len(request[1]))

    def table(self, text: list[str], options: LogOptions) -> ArmTable:
        sizes, names = np.array(list(map(len, self._offered))), self.positions
        order = np.full((len(sizes), len(names)), -1)
        order[np.arange(len(names)) < sizes[:, None]] = np.concatenate(self._offered)
        # A record counts up to a few times, so that what recurs is not taken for an id.
        times = np.bincount(order[order >= 0]).clip(max=_REPEATS)
        records = list(map(json.loads, self._records))
        source = RequestSource([*records, *np.repeat(np.array(records), times - 1)], text)
        anchor, own = (
            source.add_own("reward", np.zeros(source.rows)),
            options.for_columns(source.names),
        )
        return ArmTable.inferred(
            Selection(source, own.model_copy(update=source.completed(own)), [anchor]), names, order
        )


@cache
def _first(count: int) -> str:
    return json.dumps([str(at + 1) for at in range(count)])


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
