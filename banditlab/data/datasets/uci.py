"""Tables from the UCI repository, with a cache and retries.

It asks the service that ucimlrepo does. That library's own download cannot time out on a stall, and
reports a bad certificate as a missing data set.
"""

import io
import json
import ssl
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from http.client import HTTPException
from urllib.request import urlopen

import certifi
import pandas as pd
import ucimlrepo.fetch
from pydantic import NonNegativeInt, PositiveFloat

from banditlab.data.folders import cache_folder
from banditlab.errors import UsageError
from banditlab.files import atomic
from banditlab.options import Options

FIRST_PAUSE_SECONDS = 1.0
_CERTIFICATE_ADVICE = (
    "The server's certificate is not trusted here. Check this machine's clock, upgrade certifi, "
    "or behind a proxy set SSL_CERT_FILE to its certificate."
)


class DownloadOptions(Options):
    timeout: PositiveFloat = 120.0
    """Seconds for which a download may stall."""
    retries: NonNegativeInt = 2
    """Further attempts after a failed download."""


def fetch_uci(
    uci_id: int,
    *,
    timeout: float,
    retries: int,
    check: Callable[[pd.DataFrame], None] = lambda table: None,
    advice: str = "Check the network, or try again later.",
) -> pd.DataFrame:
    """Data set `uci_id`: its features, then its targets, which `targets_of` names.

    `check` raises `ValueError` on a table that is not the expected one. Such a table, like a
    failed download, is tried again and never cached.
    """
    path = cache_folder() / "uci" / f"{uci_id}.parquet"
    with suppress(OSError, ValueError):  # absent or damaged
        table = pd.read_parquet(path)
        check(table)
        return table
    short_counts: list[int] = []
    for attempt in range(1, retries + 2):
        try:
            table = _download(uci_id, timeout, short_counts)
            check(table)
        except (OSError, HTTPException, ValueError, KeyError, TypeError) as error:
            cause = getattr(error, "reason", error) if isinstance(error, OSError) else error
            is_untrusted = isinstance(cause, ssl.SSLCertVerificationError)
            if attempt <= retries and not is_untrusted:
                time.sleep(FIRST_PAUSE_SECONDS * 2 ** (attempt - 1))
                continue
            why = (
                f"nothing arrived within {timeout:g} s"
                if isinstance(cause, TimeoutError)
                else error
            )
            raise UsageError(
                f"could not load UCI data set {uci_id} in {attempt} attempt(s): {why}. "
                + (_CERTIFICATE_ADVICE if is_untrusted else advice)
            ) from error
        break
    with suppress(OSError), atomic(path) as scratch:  # a read-only cache costs only time
        table.to_parquet(scratch)
    return table


def targets_of(table: pd.DataFrame) -> list[str]:
    return table.attrs.get("targets", [table.columns[-1]])


def _download(uci_id: int, timeout: float, short_counts: list[int]) -> pd.DataFrame:
    """Stated counts can be too high, so a short table is believed if it comes whole, or twice."""
    answer = json.loads(_get(f"{ucimlrepo.fetch.API_BASE_URL}?id={uci_id}", timeout)[0])
    if answer["status"] != 200:
        raise ValueError(answer.get("message", "there is no such set"))
    about = answer["data"]
    if not str(about["data_url"]).startswith("http"):
        raise ValueError("the repository does not offer it as one table")
    content, is_whole = _get(about["data_url"], timeout)
    features, targets = (
        [variable["name"] for variable in about["variables"] if variable["role"] == role]
        for role in ("Feature", "Target")
    )
    table = pd.read_csv(io.BytesIO(content), low_memory=False)[features + targets]
    stated = about.get("num_instances") or 0
    if not is_whole and len(table) < 0.9 * stated and len(table) not in short_counts:
        short_counts.append(len(table))
        raise ValueError(f"{len(table):,} of its {stated:,} rows arrived")
    # Where the header is shorter than the rows, pandas makes an index of their first cells.
    table = table if isinstance(table.index, pd.RangeIndex) else table.reset_index()
    table.attrs["targets"] = targets
    return table


@cache
def _tls() -> ssl.SSLContext:
    context = ssl.create_default_context()
    context.load_verify_locations(certifi.where())
    return context


def _get(url: str, timeout: float) -> tuple[bytes, bool]:
    """The content, and whether the server marked its end, so that a cut would have shown."""
    with urlopen(url, timeout=timeout, context=_tls()) as response:
        is_marked = response.length is not None or response.chunked
        return response.read(), is_marked
