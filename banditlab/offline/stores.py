"""A service's store as a log."""

import json
import time
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from banditlab.data.encoding.bags import TEXT_BUCKETS, ListColumn
from banditlab.data.encoding.encoder import Encoder
from banditlab.data.encoding.features import MOST_LEVELS, EncodedRows
from banditlab.data.reading.cells import MISSING, as_text, simplified
from banditlab.data.reading.records import LISTS, MOST_FIELDS, fields, frame_of, holds
from banditlab.data.reading.sources import FrameSource
from banditlab.data.typing.columns import why_useless_text
from banditlab.data.typing.encoded import Features
from banditlab.errors import UsageError
from banditlab.limits import MOST_FEATURES
from banditlab.offline.logged import Logged
from banditlab.offline.options import LogOptions
from banditlab.offline.reading import read_source
from banditlab.store import decisions, settings
from banditlab.store.database import Database

_FEWEST_TIMES = 20  # to tell a past from what follows
_USUAL = LogOptions()
_OWN = ("action", "reward", "propensity", "available", "time")


def read_store(database: Database, options: LogOptions = _USUAL) -> Logged:
    """The decisions whose windows have closed, with a column for each field of their contexts."""
    for name in (*_OWN, "arms", "arm_features"):
        if getattr(options, name) not in (getattr(_USUAL, name), name):
            raise UsageError(f"a service's store has its own {name}; leave that option out")
    settings.require_readable(database)
    known, records, played = settings.read(database), [], []
    for row in decisions.finished(database, time.time()):
        records.append(_flat(json.loads(row.context)))
        reward = known.default_reward if row.reward is None else row.reward
        played.append((row.arm, reward, row.propensity, row.available, row.made_at))
    arms = _sorted(list(settings.read(database).arms))
    if not records:
        return _empty(database.name, arms)
    own = pd.DataFrame(played, columns=_OWN)
    # Arms go by number, since any name at all may be an arm's.
    numbers = {name: str(number) for number, name in enumerate(arms)}
    lists = {x: "|".join(numbers[name] for name in json.loads(x)) for x in set(own["available"])}
    own["action"], own["available"] = own["action"].map(numbers), own["available"].map(lists)
    own["time"] = pd.to_datetime(own["time"], unit="s")
    if own["time"].nunique() < _FEWEST_TIMES:
        del own["time"]
    frame = _columns(records)
    names = {role: _free_name(role, frame) for role in own}
    text = [name for name in dict.fromkeys([*known.text, *options.text]) if name in frame]
    settled = {*text, *options.numbers, *options.drop}
    categories, left_out = _settle_kinds(frame, [name for name in frame if name not in settled])
    left_out |= _past_the_limit(frame, text, categories, {*left_out, *options.drop})
    categories = [name for name in categories if name not in left_out]
    source = FrameSource(pd.concat([frame, own.rename(columns=names)], axis=1))
    source.optional, source.left_out = set(frame), source.left_out | left_out
    chosen = {"arms": tuple(numbers.values()), "text": tuple(text)}
    chosen["categories"] = (*categories, *options.categories)
    logged = read_source(source, options.model_copy(update=names | chosen))
    return replace(logged, source=database.name, outcome="reward", arm_names=arms)


def _flat(context: dict[str, Any]) -> dict[str, Any]:
    """A list of numbers has a field for each, since its length may vary."""
    record: dict[str, Any] = {}
    for name, cell in fields(context):
        if isinstance(cell, list) and all(type(x) in (int, float, type(None)) for x in cell):
            record |= {f"{name}[{at}]": item for at, item in enumerate(cell)}
        else:
            record[name or "unnamed"] = cell
    return record


def _columns(records: list[dict[str, Any]]) -> pd.DataFrame:
    """Of fields that were seen only once or twice, a store may hold any number."""
    counts = Counter(name for record in records for name in record)
    if len(counts) > MOST_FIELDS:
        records = [{x: y for x, y in record.items() if counts[x] > 2} for record in records]
    return frame_of(records)


def _settle_kinds(frame: pd.DataFrame, names: list[str]) -> tuple[list[str], dict[str, str]]:
    """The categories, and why some are left out. JSON has types, so text is never a number."""
    categories, left_out = [], {}
    for name in names:
        column = frame[name]
        types = column.dropna().astype(object).map(type)
        if (is_number := types.isin([int, float])).mean() > 0.5:
            frame[name] = (
                column if is_number.all() else column[is_number.index[is_number]].astype(float)
            )
        elif len(types) and not types.isin([list]).any():
            if reason := why_useless_text(as_text(column, MISSING)):
                left_out[name] = reason
            else:
                categories.append(name)
    return categories, left_out


def _past_the_limit(
    frame: pd.DataFrame, text: list[str], categories: list[str], unused: set[str]
) -> dict[str, str]:
    """A log has room for only so many features, so the rarest fields are left out."""
    room, left_out = MOST_FEATURES - len(text) * (TEXT_BUCKETS + 1), {}
    for name in frame.count().sort_values(ascending=False, kind="stable").index:
        if name not in unused and name not in text:
            if name in categories:
                room -= min(frame[name].astype(str).nunique(), MOST_LEVELS) + 2
            elif holds(frame[name], LISTS):
                room -= len(ListColumn.fit(name, frame[name]).feature_names)
            else:
                room -= 1 + frame[name].hasnans
            if room < 0:
                left_out[name] = "past the limit on features"
    return left_out


def _free_name(name: str, frame: pd.DataFrame) -> str:
    taken = set(map(simplified, frame))
    return _free_name(f"logged {name}", frame) if simplified(name) in taken else name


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
