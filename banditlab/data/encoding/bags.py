"""Cells that hold many things at once: the words of a text, or the items of a list."""

import math
import re
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from numbers import Real
from typing import Any, Self

import numpy as np

from banditlab.data.reading.records import LISTS, fields
from banditlab.limits import LARGEST

TEXT_BUCKETS = 128
_MOST_ITEMS, _ITEM_BUCKETS, _FEATURES_FOR_A_ROW = 200, 56, 2
# Chinese and Japanese have no spaces, so there a sign is a word.
_WORD = re.compile(r"[\u3040-\u9fff]|\d+|[^\W\d\u3040-\u9fff]+|[^\w\s]")


def bucket(token: str, buckets: int) -> int:
    """Feature hashing (Weinberger et al. 2009), the same in every process."""
    return zlib.crc32(token.encode(errors="surrogatepass")) % buckets


def text_features(text: str, buckets: int = TEXT_BUCKETS) -> np.ndarray:
    """Whether each bucket has a word, and last the logarithm of the number of words."""
    features, words = np.zeros(buckets + 1, np.float32), _WORD.findall(text.casefold())
    features[[bucket("0" if word.isdigit() else word, buckets) for word in set(words)]] = 1
    features[-1] = math.log1p(len(words))
    return features


def items(cell: Any) -> Iterator[tuple[str, float]]:
    """What a list holds, each with its size. A pair is a key and its value, as in a Parquet map."""
    if isinstance(cell, tuple) and len(cell) == 2 and isinstance(cell[0], str):
        key: str = cell[0]
        value: Any = cell[1]
        if type(value) in (int, float) and abs(value) <= LARGEST:
            yield key, float(value)
        else:
            yield from ((f"{key}={item}", size) for item, size in items(value))
    elif isinstance(cell, (*LISTS, Mapping)):
        for part in fields(cell) if isinstance(cell, Mapping) else cell:
            yield from items(part)
    elif isinstance(cell, str | int):
        yield str(cell), 1.0
    elif isinstance(cell, Real) and not math.isnan(cell):
        yield f"{cell:.15g}", 1.0


def _listed(cell: Any) -> Any:
    return list(cell) if isinstance(cell, tuple) else cell


@dataclass(frozen=True)
class TextColumn:
    name: str
    buckets: int = TEXT_BUCKETS

    @property
    def feature_names(self) -> list[str]:
        hashed = [f"{self.name} has a word of group {index}" for index in range(self.buckets)]
        return [*hashed, f"log length of {self.name}"]

    def features(self, cell: Any) -> np.ndarray:
        text = cell if isinstance(cell, str) else " ".join(x for x, _ in items(_listed(cell)))
        return text_features(text, self.buckets)


@dataclass(frozen=True)
class ListColumn:
    """A feature for each common item. If there were others, they share `buckets` more."""

    name: str
    items: tuple[str, ...]
    buckets: int

    @classmethod
    def fit(cls, name: str, cells: Iterable[Any]) -> Self:
        """A list that most rows lack earns a few features for each row that has it."""
        found = [[item for item, _ in items(_listed(cell))] for cell in cells]
        counts, filled = Counter(chain.from_iterable(found)), sum(map(bool, found))
        room = _FEATURES_FOR_A_ROW * filled if 2 * filled < len(found) else _MOST_ITEMS
        commonest = sorted(counts, key=lambda item: (-counts[item], item))[: min(room, _MOST_ITEMS)]
        buckets = min(room, _ITEM_BUCKETS) * (len(counts) > len(commonest))
        return cls(name, tuple(sorted(commonest)), buckets)

    @property
    def feature_names(self) -> list[str]:
        hashed = [f"{self.name} has a rare item of group {index}" for index in range(self.buckets)]
        return [f"{self.name} has {item}" for item in self.items] + hashed

    def features(self, cell: Any) -> np.ndarray:
        features = np.zeros(len(self.items) + self.buckets, np.float32)
        for item, size in items(_listed(cell)):
            if item in self._positions:
                features[self._positions[item]] += size
            elif self.buckets:
                features[len(self.items) + bucket(item, self.buckets)] += size
        return features.clip(-LARGEST, LARGEST)

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {item: position for position, item in enumerate(self.items)}


def encode_cells(column: TextColumn | ListColumn, cells: Any) -> np.ndarray:
    """Rows × the column's features."""
    features = np.empty((len(cells), len(column.feature_names)), np.float32)
    for row, cell in zip(features, cells, strict=True):
        row[:] = column.features(cell)
    return features
