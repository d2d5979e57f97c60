"""From bytes to text, for every format."""

import codecs
import re

import charset_normalizer

from banditlab.errors import UsageError

# Unrestricted, the detector takes Windows-1252 for one of its many neighbours.
_NARROW, _WIDE = ["utf_8", "cp1252"], ["utf_16", "utf_16_le", "utf_16_be", "utf_32"]
# No Western word has so many accented letters in a row. Cyrillic, Greek or Chinese seems to.
_OTHER_SCRIPT = re.compile(rb"[\xc0-\xff]{4}")


def encoding_of(data: bytes) -> str:
    """Other text is hardly ever valid UTF-8 by chance, however odd it looks as that."""
    is_wide = b"\0" in data
    matches = charset_normalizer.from_bytes(
        data, threshold=100, cp_isolation=_NARROW + _WIDE * is_wide, preemptive_behaviour=False
    )
    found = next((x for x in matches if x.encoding == "utf_8" and not is_wide), matches.best())
    if found is None or (found.encoding == "cp1252" and _OTHER_SCRIPT.search(data)):
        raise UsageError(
            "it does not seem to be text in Unicode or Windows-1252. Save it as UTF-8, or set the "
            "option encoding, as in encoding=cp1251"
        )
    return codecs.lookup(found.encoding).name


def decoded(data: bytes, encoding: str | None) -> str:
    try:
        return data.decode(encoding := encoding or encoding_of(data)).removeprefix("\ufeff")
    except (LookupError, UnicodeError) as error:
        raise UsageError(f"it is not {encoding} text ({error}); set the option encoding") from None
