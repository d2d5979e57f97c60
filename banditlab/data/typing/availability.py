"""A column that lists the arms which each row could have had."""

import ast
from collections.abc import Collection
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from banditlab.data.reading.cells import Column, as_text
from banditlab.data.reading.records import LISTS, holds
from banditlab.data.typing.targets import class_for, class_indices
from banditlab.errors import UsageError, unknown

_LONGEST_CELL = 100_000


class Offers(NamedTuple):
    column: str
    lists: list[list[str]]
    """The different ones."""
    codes: np.ndarray
    """Each row's."""

    @classmethod
    def read(cls, name: str, column: Column, arms: Collection[str]) -> "Offers":
        """`arms` are those known so far, whose names may hold what would else be a separator."""
        if isinstance(column, pd.Series) and holds(column, (*LISTS, set)):
            cells = column.map(lambda x: tuple(x) if isinstance(x, (*LISTS, set)) else x)
        else:
            cells = as_text(column, [""]).to_pandas()
        codes, distinct = pd.factorize(cells, use_na_sentinel=False)
        found = cls(name, [_listed(cell, arms) for cell in distinct], codes)
        if [] in found.lists:
            raise UsageError(
                f"{name!r} lists no arm in data row {found._row(found.lists.index([]))}"
            )
        return found

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(name for listed in self.lists for name in listed))

    def masks(self, arms: list[str]) -> np.ndarray:
        """Rows × arms."""
        index = dict(zip(self.names, class_indices(self.names, arms).tolist(), strict=True))
        masks = np.zeros((len(self.lists), len(arms)), bool)
        for code, listed in enumerate(self.lists):
            for name in listed:
                if index[name] < 0:
                    problem = unknown("arm", name, arms)
                    raise UsageError(
                        f"{self.column!r} has, in data row {self._row(code)}, the {problem}"
                    )
                masks[code, index[name]] = True
        return masks[self.codes]

    def _row(self, code: int) -> int:
        return int((self.codes == code).argmax()) + 1


def _listed(cell: Any, arms: Collection[str]) -> list[str]:
    """From a list, one written as JSON or by Python, or names with | ; , or spaces between them."""
    if isinstance(cell, tuple):
        return [str(name).strip() for name in cell]
    if pd.isna(cell):
        return []
    if class_for(text := str(cell), arms):
        return [text]
    if text[:1] + text[-1:] in ("[]", "()", "{}"):
        text = text[1:-1].strip()
        with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            if "," in text and len(text) < _LONGEST_CELL:
                return _listed(tuple(ast.literal_eval(f"[{text}]")), arms)
        if text[:1] in ("'", '"') and "," not in text:  # as NumPy prints an array
            return [name for name in text.split(text[0]) if name.strip()]
    mark = next((mark for mark in "|;," if mark in text), None)
    names = [text] if mark is None and not _are_arms(text.split(), arms) else text.split(mark)
    return [name.strip() for name in names if name.strip()]


def _are_arms(words: list[str], arms: Collection[str]) -> bool:
    return any(class_for(word, arms) for word in words)
