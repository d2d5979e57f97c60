"""A table's features, and what was understood of it."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

from banditlab.data.encoding.bags import ListColumn, TextColumn
from banditlab.data.encoding.encoder import Encoder
from banditlab.data.encoding.features import CategoryColumn, EncodedRows, NumberColumn

AS_ASKED = "as asked"
NO_ROOM = "past the limit on features"
DATES = "dates; derive numbers from them"


@dataclass(frozen=True)
class Features:
    encoder: Encoder
    rows: EncodedRows
    dropped: dict[str, str]
    """Why each column was left out."""
    notes: list[str]
    cautions: list[str]

    def without(self, reasons: dict[str, str]) -> "Features":
        """Without these columns, for these reasons."""
        old, dropped = self.encoder, self.dropped | reasons
        if all(is_kept := [column.name not in reasons for column in old.columns]):
            return replace(self, dropped=dropped)
        optional = tuple(name for name in old.optional if name not in reasons)
        encoder = replace(old, columns=tuple(compress(old.columns, is_kept)), optional=optional)
        return replace(
            self, encoder=encoder, rows=self.rows.only(old.columns, is_kept), dropped=dropped
        )

    def describe(
        self, arm_names: Sequence[str], notes: Sequence[str] = (), choices: str = ""
    ) -> str:
        numbers = [c.name for c in self.encoder.columns if isinstance(c, NumberColumn)]
        categories = [
            f"{c.name} ({len(c.levels)} levels{' and the rest as one' if c.has_other else ''})"
            for c in self.encoder.columns
            if isinstance(c, CategoryColumn)
        ]
        columns = self.encoder.columns
        lists = {
            "arms": arm_names,
            "numbers": numbers,
            "categories": categories,
            "lists": [c.name for c in columns if isinstance(c, ListColumn)],
            "text": [c.name for c in columns if isinstance(c, TextColumn)],
            "dropped": [f"{name} ({reason})" for name, reason in self.dropped.items()],
        }
        lines = [f"{title}: {', '.join(items)}" for title, items in lists.items() if items]
        width = f"{self.rows.width} features" if self.encoder.columns else "no context"
        size = f"{len(self.rows):,} rows, {choices or f'{len(arm_names)} arms'}, {width}"
        indents: Any = {"initial_indent": "  ", "subsequent_indent": "    "}
        lines += [*notes, *self.notes]
        return "\n".join([size, *(textwrap.fill(x, 100, max_lines=8, **indents) for x in lines)])
