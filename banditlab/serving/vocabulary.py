"""Features for records that have no schema. Fields and categories gain them as they are seen."""

import statistics
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from banditlab.data.encoding.bags import bucket, items, text_features
from banditlab.data.encoding.encoder import Encoder
from banditlab.data.encoding.features import CategoryColumn, FittedColumn, NumberColumn
from banditlab.data.reading.cells import level_key
from banditlab.data.reading.records import MOST_FIELDS, fields
from banditlab.data.reading.vectors import vector_name
from banditlab.limits import LARGEST, MOST_FEATURES

_SIGHTINGS = 3  # before a field is learned from, or any category of it past the first few
_FEW_LEVELS, MOST_LEVELS = 20, 128  # past the second, a field's categories share features
_MOST_WATCHED = 50_000
_FARTHEST = 1e5  # from its centre, in its scales; an agent that takes raw features would overflow
_LEVEL, _NUMBER, _WORDS, _MISSING = "level", "number", "words", "missing"


class Key(NamedTuple):
    field: str
    kind: str
    part: str = ""


class Feature(NamedTuple):
    """A number is standardised by its first values. Then 0, which stands for a gap, is typical."""

    key: Key
    centre: float = 0.0
    scale: float = 1.0


class Vocabulary:
    """It never changes. Its features follow those of the `encoder` of a saved agent, if any."""

    def __init__(
        self, encoder: Encoder | None, text: Iterable[str], features: Iterable[Feature] = ()
    ) -> None:
        self.encoder, self.text, self.features = encoder, frozenset(text), list(features)
        self._first = len(encoder.feature_names) if encoder else 0
        self.width = self._first + len(self.features)
        self.slots = {
            x.key: (at, x.centre, x.scale) for at, x in enumerate(self.features, self._first)
        }
        self.levels: dict[str, list[int]] = {}
        for key, (slot, _, _) in self.slots.items():
            self.levels.setdefault(key.field, []).extend([slot] * (key.kind == _LEVEL))
        self._numeric = {key.field for key in self.slots if key.kind == _NUMBER}

    @property
    def is_full(self) -> bool:
        return self.width >= MOST_FEATURES or len(self.levels) >= MOST_FIELDS

    def encode(self, context: Mapping[str, Any], width: int) -> np.ndarray:
        row, record = np.zeros(width), dict(fields(context))
        if self.encoder:
            row[: self._first] = self.encoder.transform(self._as_fitted(record))[0]
        for key, value in self.values(record):
            if known := self.slots.get(key):
                slot, centre, scale = known
                row[slot] = min(max((value - centre) / scale, -_FARTHEST), _FARTHEST)
            elif (
                key.kind == _LEVEL and len(shared := self.levels.get(key.field, ())) >= MOST_LEVELS
            ):
                row[shared[bucket(key.part, len(shared))]] = 1
        return row.astype(np.float32)

    def values(self, record: dict[str, Any]) -> Iterator[tuple[Key, float]]:
        """All that a flat record says, apart from what the encoder reads."""
        for field, cell in record.items():
            if cell is not None and (fitted := self._fitted.get(field, ())) is not None:
                for kind, part, value in self._parts(field, cell):
                    if part not in fitted:
                        yield Key(field, kind, part), value
        for field in self._numeric:
            if record.get(field) is None:
                yield Key(field, _MISSING), 1.0

    def _parts(self, field: str, cell: Any) -> Iterator[tuple[str, str, float]]:
        if field in self.text:
            *words, length = text_features(" ".join(item for item, _ in items(cell))).tolist()
            yield from ((_WORDS, str(at), 1.0) for at, is_there in enumerate(words) if is_there)
            yield _NUMBER, "length", length
        elif isinstance(cell, str | bool):
            yield _LEVEL, _level(str(cell)), 1.0
        elif not isinstance(cell, list):
            yield _NUMBER, "", cell
        elif all(type(item) in (int, float, type(None)) for item in cell):  # as an embedding is
            yield from ((_NUMBER, str(at), x) for at, x in enumerate(cell) if x is not None)
        else:
            yield from ((_LEVEL, _level(item), size) for item, size in items(cell))

    def _as_fitted(self, record: dict[str, Any]) -> dict[str, Any]:
        """A cell for each of the encoder's columns."""
        assert self.encoder
        for field in self._fitted:
            if isinstance(cell := record.get(field), list):
                record = record | {f"{field}[{at}]": item for at, item in enumerate(cell)}
        return {x.name: _readable(x, record.get(x.name)) for x in self.encoder.columns}

    @cached_property
    def _fitted(self) -> dict[str, set[str] | None]:
        """The encoder's fields. One of categories has those that it knows, and may gain more."""
        return {
            vector_name(column.name): {_level(level) for level in column.levels if level}
            if isinstance(column, CategoryColumn)
            else None
            for column in (self.encoder.columns if self.encoder else ())
        }


class Sightings:
    """What has been seen and has no feature yet. It is bounded, whatever the records hold."""

    def __init__(self) -> None:
        self._names: Counter[str] = Counter()
        self._values: dict[Key, list[float]] = {}

    def extended(self, known: Vocabulary, contexts: Iterable[Mapping[str, Any]]) -> Vocabulary:
        """With a feature for each thing that has now been seen often enough."""
        if len(self._names) + len(self._values) > _MOST_WATCHED:
            self._names.clear()
            self._values.clear()
        new: dict[Key, Feature] = {}
        levels = Counter({name: len(slots) for name, slots in known.levels.items()})
        for record in map(dict, map(fields, contexts)):
            self._names.update(name for name in record if name not in levels)
            for key, value in known.values(record):
                if key in known.slots or key in new or known.width + len(new) >= MOST_FEATURES:
                    continue
                if key.kind == _LEVEL and levels[key.field] >= MOST_LEVELS:
                    continue
                (seen := self._values.setdefault(key, [])).append(value)
                has_room = self._names[key.field] >= _SIGHTINGS and len(levels) < MOST_FIELDS
                if key.field not in levels and not has_room:
                    del seen[:-_SIGHTINGS]
                    continue
                is_common = key.kind != _NUMBER and levels[key.field] < _FEW_LEVELS
                if is_common or len(seen) >= _SIGHTINGS:
                    new[key] = _feature(key, self._values.pop(key))
                    levels[key.field] += key.kind == _LEVEL
        if not new:
            return known
        return Vocabulary(known.encoder, known.text, [*known.features, *new.values()])


def _readable(column: FittedColumn, cell: Any) -> Any:
    """A cell of the wrong kind counts as missing, as it does in the store's log."""
    if isinstance(column, NumberColumn):
        try:
            return value if abs(value := float(cell)) <= LARGEST else None
        except (TypeError, ValueError):
            return None
    return None if isinstance(column, CategoryColumn) and isinstance(cell, list) else cell


def _feature(key: Key, values: list[float]) -> Feature:
    if key.kind != _NUMBER:
        return Feature(key)
    centre, spread = statistics.median(values), max(values) - min(values)
    return Feature(key, centre, spread or abs(centre) or 1.0)


def _level(text: str) -> str:
    """Short, so that no category takes much memory."""
    return level_key(text) if len(text) <= 100 else f"{text[:80]}…{bucket(text, 2**32)}"
