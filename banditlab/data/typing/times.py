"""A column that tells when each row happened."""

import warnings

import pandas as pd

from banditlab.data.reading.cells import MISSING, Column, as_text, readings
from banditlab.data.reading.selection import require_named
from banditlab.errors import UsageError

_UNIX = 6e8, 4e9  # seconds from 1970 to 1989, and to 2096


def read_times(name: str, column: Column) -> pd.Series:
    """Dates and times, in UTC if they have a zone; or plain numbers, such as a count of days."""
    text = require_named(f"the time {name!r}", as_text(column, MISSING))
    if isinstance(column, pd.Series) and column.dtype.kind == "M":
        return _plain(pd.to_datetime(column.reset_index(drop=True), utc=True))
    if numbers := readings(text):
        values = pd.Series(next(iter(numbers.values())))
        for unit, factor in (("s", 1), ("ms", 1e3), ("us", 1e6), ("ns", 1e9)):
            if (values / factor).between(*_UNIX).all():
                return pd.to_datetime(values, unit=unit)
        if values.between(1e6, 31129999).all() and (values % 1e4).between(1990, 2099).all():
            raise UsageError(
                f"the time {name!r} seems to end in the year; write dates as in 2024-03-31"
            )
        return values
    cells = text.to_pandas()
    found = pd.to_datetime(cells, format="ISO8601", utc=True, errors="coerce")
    if found.hasnans:
        with warnings.catch_warnings(action="ignore"):
            both = [pd.to_datetime(cells, dayfirst=x, utc=True, errors="coerce") for x in (1, 0)]
        found = min([found, *both], key=lambda times: times.isna().sum())
        if not (both[0].hasnans or both[1].hasnans or both[0].equals(both[1])):
            row = int((both[0] != both[1]).argmax())
            raise UsageError(
                f"the time {name!r} has {cells[row]!r} in data row {row + 1}, where either number "
                "may be the month. Write dates as in 2024-03-31"
            )
    # With no year, or with 24-01-31, the order would be a guess.
    is_unclear = found.isna() | (found.dt.year < 1000) | cells.str.match(r"\d\d-\d\d?-\d\d?(\D|$)")
    if is_unclear.any():
        row = int(is_unclear.argmax())
        raise UsageError(
            f"the time {name!r} has {cells[row]!r} in data row {row + 1}. It should be a "
            "number, or a date as in 2024-03-31 or 2024-03-31 14:05"
        )
    return _plain(found)


def _plain(times: pd.Series) -> pd.Series:
    return times.dt.tz_localize(None)
