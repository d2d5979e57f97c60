"""Matching the columns of a DataFrame of contexts by name."""

from dataclasses import dataclass, field
from typing import Any

from banditlab.errors import UsageError


@dataclass
class ColumnNames:
    """Those of the first DataFrame or Series that an agent learned from, or else its encoder's."""

    learned: list[str] = field(default_factory=list)
    encoded: list[str] | None = None

    def note(self, contexts: Any) -> None:
        if not self.learned and hasattr(contexts, "iloc"):
            labels = list(contexts.axes[-1])
            if all(isinstance(label, str) for label in labels) and len(set(labels)) == len(labels):
                self.learned = self._known(labels) or labels

    def in_order(self, frame: Any) -> Any:
        """Columns that share no name with the known ones are taken by position."""
        labels = list(frame.columns)
        known = self._known(labels)
        if known and len(labels) == len(known):
            if set(labels) == set(known):
                frame = frame[known]
            elif any(
                label in known and label != own for label, own in zip(labels, known, strict=True)
            ):
                raise UsageError(f"the contexts' columns must be {known}, not {labels}")
        if (gaps := frame.isna().to_numpy()).any():
            row, column = divmod(int(gaps.argmax()), gaps.shape[1])
            raise UsageError(
                f"context {row} of the batch has a gap in the column {frame.columns[column]!r}; "
                "fill it in, or use a table's encoder"
            )
        return frame

    def _known(self, labels: list[Any]) -> list[str] | None:
        return self.learned or (self.encoded if set(self.encoded or ()) & set(labels) else None)
