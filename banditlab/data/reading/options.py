"""The options with which any table is read."""

from collections.abc import Callable, Collection
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field

from banditlab.data.reading.cells import simplified
from banditlab.data.reading.records import known_names
from banditlab.options import Options, as_list

Name = Annotated[str, BeforeValidator(lambda given: str(given))]
Names = Annotated[tuple[Name, ...], BeforeValidator(as_list)]


class ReadingOptions(Options):
    drop: Names = ()
    """Columns to leave out."""
    categories: Names = ()
    """Columns to keep as categories, whatever they look like."""
    numbers: Names = ()
    """Columns to keep as numbers, whatever they look like."""
    text: Names = ()
    """Columns of free text, whose words become features."""
    missing: Names = ()
    """Further spellings of a missing value."""
    not_missing: Names = ()
    """Spellings, such as NA, that are real values in this table."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, where the table leaves it in doubt."""
    separator: str | None = Field(None, pattern="^[\t -~]$")
    """The character between cells, where it cannot be worked out."""
    header: bool | None = None
    """False for a file with none: its columns are then named 0, 1, 2..."""
    encoding: str | None = None
    """The text encoding, where it is not Unicode or Windows-1252."""

    def for_columns(self, names: Collection[str]) -> Self:
        """With only those columns in its lists that are among `names`."""
        known = known_names(names)
        return self.keeping(lambda name: simplified(name) in known)

    def keeping(self, is_kept: Callable[[str], bool]) -> Self:
        lists = {key: getattr(self, key) for key in ("drop", "categories", "numbers", "text")}
        return self.model_copy(update={key: tuple(filter(is_kept, x)) for key, x in lists.items()})

    def spellings(self, usual: frozenset[str]) -> frozenset[str]:
        """Of a missing value."""
        extra, real = ({t.strip().lower() for t in g} for g in (self.missing, self.not_missing))
        return (usual | extra) - real
