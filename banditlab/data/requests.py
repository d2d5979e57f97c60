"""The contexts that a service was sent, as a table. Nobody can correct them, so none is refused."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from banditlab.data.encoding.encoder import Encoder
from banditlab.data.encoding.features import CategoryColumn
from banditlab.data.reading.cells import MISSING, level_key, match_level, simplified
from banditlab.data.reading.options import ReadingOptions
from banditlab.data.reading.records import vector_name
from banditlab.data.reading.selection import Selection
from banditlab.data.reading.sources import RecordSource
from banditlab.data.typing.encoded import AS_ASKED, NO_ROOM
from banditlab.data.typing.inference import infer_features
from banditlab.limits import MOST_FEATURES

_NARROWER, _FEWEST_USES, _COMMON = 0.8, 3, 0.05


class RequestSource(RecordSource):
    is_strict = False

    def __init__(self, contexts: Iterable[Mapping], text: Collection[str]) -> None:
        super().__init__(contexts, list(text))
        self.optional, self.has_types = set(self.names), True
        self.left_out |= {name: "it has no name" for name in self.names if not name}
        free = set(map(simplified, text))
        self._text = [name for name in self.names if simplified(name) in free]

    def completed(self, options: ReadingOptions) -> dict[str, object]:
        """What these options must say, besides."""
        return {"text": (*self._text, *options.text), "decimal": options.decimal or "."}

    def add_own(self, role: str, values: object) -> str:
        """Add a column that is no part of the contexts, and return the name that it has."""
        taken, name = set(map(simplified, self.names)), role
        while simplified(name) in taken:
            name = f"logged {name}"
        self.add(name, values)
        return name


def features_of(id: str, record: dict) -> dict:
    """A candidate that has none is known by its id, which must not pass for a date or a number."""
    return record or {"id": f"#{id}"}


def extended(
    known: Encoder, contexts: Sequence[Mapping], text: Collection[str], most: int = MOST_FEATURES
) -> tuple[Encoder, dict[str, str]]:
    """`known`, followed by the columns that a log of these requests would have and it lacks; and
    why some fields have none."""
    source, own = RequestSource(contexts, text), {simplified(x.name): x for x in known.columns}
    shared = {name: own[simplified(name)] for name in source.names if simplified(name) in own}
    categories = [name for name, column in shared.items() if isinstance(column, CategoryColumn)]
    wholes = {simplified(vector_name(x.name)) for x in known.columns} | own.keys()
    taken = [x for x in source.names if simplified(x) in wholes and x not in categories]
    options = ReadingOptions(
        categories=tuple(categories),
        drop=tuple(taken),
        missing=tuple(known.missing),
        not_missing=tuple(MISSING.difference(known.missing)),
        decimal=known.decimal,
    )
    anchor = source.add_own("reward", np.zeros(source.rows))
    table = Selection(source, options.model_copy(update=source.completed(options)), [anchor])
    found, _ = infer_features(table)
    columns, room = list(known.columns), most - len(known.feature_names)
    left_out = {name: why for name, why in found.dropped.items() if why != AS_ASKED}
    for column in found.encoder.columns:
        if isinstance(column, CategoryColumn) and column.name in categories:
            column = _new_levels(column, shared[column.name])
        if len(column.feature_names) > room and (known.columns or most < MOST_FEATURES):
            left_out[column.name] = NO_ROOM
        elif column.feature_names:
            columns.append(column)
            room -= len(column.feature_names)
    return replace(known, columns=tuple(columns)), left_out


def gains(new: Encoder, old: Encoder, contexts: Sequence[Mapping]) -> bool:
    """Whether `new` is worth learning again for: it is much narrower, or has a feature that these
    contexts use. Among more levels than have features, one must be common to count."""
    names, had = new.feature_names, set(old.feature_names)
    if len(names) < _NARROWER * len(had):
        return True
    if not new.columns or had.issuperset(names):
        return False
    are_full = {x.name for x in old.columns if getattr(x, "has_other", getattr(x, "buckets", 0))}
    owners = [column.name for column in new.columns for _ in column.feature_names]
    uses = np.count_nonzero(new.transform_requests(contexts), axis=0)
    return any(
        name not in had
        and times >= max(_FEWEST_USES, (owner in are_full) * _COMMON * len(contexts))
        for name, owner, times in zip(names, owners, uses, strict=True)
    )


def _new_levels(found: CategoryColumn, known: Any) -> CategoryColumn:
    seen = [level for level in known.levels if level]
    keys = {level_key(level).casefold() for level in seen}
    new = (x for x in found.levels if x and level_key(match_level(x, seen)).casefold() not in keys)
    return CategoryColumn(known.name, tuple(new), False)
