"""Checking what a caller sends, before anything is stored."""

import json
import math
import re
import reprlib
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from itertools import chain, islice
from numbers import Integral
from typing import Any
from uuid import UUID

import numpy as np
from pydantic_core import to_json

from banditlab.data.reading.records import fields, require_depth
from banditlab.errors import UsageError
from banditlab.limits import LARGEST, MOST_ARMS, MOST_FEATURES

MOST_BYTES = 1_000_000  # of a context, or of a request's body
MOST_FIELDS = 1000
LONGEST_NAME = 200  # of an id, an arm or a field
MOST_VALUES = MOST_FEATURES + MOST_FIELDS
MOST_AT_ONCE = 10_000  # decisions or rewards, in one call
_PLAIN = frozenset([str, int, float, bool, type(None)])
_UNUSUAL = re.compile(rb":-?+(\d{30}|[\d.]++e[+\d]|NaN|Inf)")
as_json = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode


def checked(context: Any, kind: str = "context") -> tuple[dict[str, Any], str]:
    """The record with only the types that JSON has, and as JSON."""
    if text := _plain_text(context, [context]):
        return context, text
    if hasattr(context, "iloc") and context.ndim == 1:
        context = context.to_dict()
    if not isinstance(context, Mapping):
        raise UsageError(
            f"{kind} must be an object such as {{'age': 31}}, not a {type(context).__name__}"
        )
    plain = _Walk(kind).plain(context, kind, 1)
    if len(found := dict(fields(plain))) > MOST_FIELDS:
        raise UsageError(
            f"{kind} has over {MOST_FIELDS:,} distinct fields, such as {next(reversed(found))!r}. "
            "Send what varies as a field's value, or in a list, and not as its name"
        )
    return plain, _within_limit(kind, as_json(plain))


def candidates(given: Any) -> tuple[dict[str, dict], str]:
    """As `checked`, for a record of features under each id."""
    if not (isinstance(given, Mapping) and 1 <= len(given) <= MOST_ARMS):
        raise UsageError(
            f"candidates must give from 1 to {MOST_ARMS:,} ids their features, as in "
            f"{{'a17': {{'topic': 'arts'}}}}, not be {reprlib.repr(given)}"
        )
    records = {name("a candidate's id", id): record for id, record in given.items()}
    if len(records) < len(given):
        raise UsageError("candidates has an id twice, once as a number")
    if text := _plain_text(records, records.values()):
        return records, text
    records = {id: checked(x, f"candidates[{id!r}]")[0] for id, x in records.items()}
    return records, _within_limit("candidates", as_json(records))


def _plain_text(whole: Any, records: Collection[Any]) -> str | None:
    """The JSON of flat and small records, which need no walk through their values."""
    if set(map(type, records)) != {dict} or max(map(len, records)) > MOST_FIELDS:
        return None
    keys, values = set().union(*records), chain.from_iterable(map(dict.values, records))
    if _PLAIN.issuperset(map(type, values)) and all(
        type(x) is str and len(x) < LONGEST_NAME for x in keys
    ):
        with suppress(ValueError):  # text that is not Unicode
            if len(text := to_json(whole)) <= MOST_BYTES and not _UNUSUAL.search(text):
                return text.decode()
    return None


def _within_limit(kind: str, text: str) -> str:
    if len(text.encode()) > MOST_BYTES:
        raise UsageError(f"{kind} may be {MOST_BYTES:,} bytes at most")
    return text


def name(kind: str, given: Any) -> str:
    """An id, or an arm's name."""
    text = given
    if not isinstance(given, str | bool) and isinstance(given, Integral | UUID):
        text = str(given)
    if not (isinstance(text, str) and text.strip() and len(text) <= LONGEST_NAME):
        raise UsageError(
            f"{kind} must be text of 1 to {LONGEST_NAME} characters, not {reprlib.repr(given)}"
        )
    if "\0" in text or text != text.strip():
        raise UsageError(f"{kind} may have no null character, and no space at its ends: {text!r}")
    return _unicode(kind, text)


def names(kind: str, given: Any) -> list[str]:
    if isinstance(given, str | bytes | Mapping) or not isinstance(given, Iterable):
        raise UsageError(f"{kind} must be a list of names, not {reprlib.repr(given)}")
    return [name(f"each of {kind}", item) for item in given]


def for_each(kind: str, given: Any, count: int) -> list[Any]:
    """A value for each row of a batch, from a list of them or from None."""
    if given is None:
        return [None] * count
    if len(values := batch(kind, given)) != count:
        raise UsageError(f"{kind} must have {count:,} values, one for each row")
    return values


def batch(kind: str, given: Any) -> list[Any]:
    if hasattr(given, "iloc") and given.ndim == 2:
        given = given[: MOST_AT_ONCE + 1].to_dict("records")
    if isinstance(given, str | bytes | Mapping) or not isinstance(given, Iterable):
        raise UsageError(f"{kind} must be a list, not {reprlib.repr(given)}")
    if len(values := list(islice(given, MOST_AT_ONCE + 1))) > MOST_AT_ONCE:
        raise UsageError(f"{kind} may have {MOST_AT_ONCE:,} rows at most; send several batches")
    return values


def by_row(check: Callable[..., Any], *columns: list[Any]) -> list[Any]:
    found: list[Any] = []
    try:
        found.extend(map(check, *columns))
    except UsageError as error:
        raise UsageError(f"row {len(found)} of the batch: {error}") from None
    return found


def moment(kind: str, given: Any) -> float:
    """Seconds since 1970. As in Python, a time with no zone is local."""
    with suppress(ValueError):
        given = datetime.fromisoformat(given) if isinstance(given, str) else given
        given = given.timestamp() if isinstance(given, datetime) else given
    given = int(given) if isinstance(given, np.integer) else given
    if not isinstance(given, int | float) or isinstance(given, bool) or given != given:
        raise UsageError(
            f"{kind} must be seconds since 1970, or a time such as 2026-03-31T14:05Z, not "
            f"{reprlib.repr(given)}"
        )
    return float(min(max(given, -LARGEST), LARGEST))


class _Walk:
    """It counts values as it goes, so that a huge context is refused before it is all read."""

    def __init__(self, kind: str) -> None:
        self.kind, self.values = kind, 0

    def plain(self, value: Any, path: str, depth: int) -> Any:
        self.values += 1
        if self.values > MOST_VALUES:
            raise UsageError(f"{self.kind} has over {MOST_VALUES:,} values, counting up to {path}")
        if hasattr(value, "tolist"):  # from NumPy
            value = value.tolist()
        if isinstance(value, str):
            return _unicode(path, value)
        if isinstance(value, int | float | Decimal):
            return _number(path, value)
        if isinstance(value, Mapping | list | tuple | set | frozenset):
            try:
                require_depth(depth)
            except UsageError as error:
                raise UsageError(f"{path[:80]}: {error}") from None
            if not isinstance(value, Mapping):
                return [self.plain(item, path, depth + 1) for item in value]
            keys = [_key(path, key) for key in value]
            items = zip(keys, value.values(), strict=True)
            return {key: self.plain(item, f"{path}.{key}", depth + 1) for key, item in items}
        if value is None or type(value).__name__ in ("NAType", "NaTType"):  # pandas' gaps
            return None
        if isinstance(value, date | UUID):
            return str(value)
        raise UsageError(f"{path} is a {type(value).__name__}, which JSON cannot hold")


def _number(path: str, value: Any) -> Any:
    value = float(value) if isinstance(value, Decimal) else value
    if -LARGEST <= value <= LARGEST:
        return value
    if isinstance(value, float) and math.isnan(value):
        return None
    raise UsageError(f"{path} must be finite and within ±{LARGEST:g}")


def _key(path: str, key: Any) -> str:
    if len(path) + len(key := str(key)) > len("context") + LONGEST_NAME:
        raise UsageError(
            f"the name {reprlib.repr(f'{path}.{key}')} is over {LONGEST_NAME} characters"
        )
    return _unicode(f"a name in {path}", key)


def _unicode(path: str, text: str) -> str:
    try:
        text.isascii() or text.encode()
    except UnicodeError:
        raise UsageError(f"{path} is not valid Unicode") from None
    return text
