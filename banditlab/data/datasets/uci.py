"""Tables from the UCI repository, with the cache, timeout and retries that ucimlrepo lacks."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

import pandas as pd
import ucimlrepo
from pydantic import NonNegativeInt, PositiveFloat

from banditlab.data.folders import cache_folder
from banditlab.errors import UsageError
from banditlab.files import atomic
from banditlab.options import Options

FIRST_PAUSE_SECONDS = 1.0


class DownloadOptions(Options):
    timeout: PositiveFloat = 120.0
    """Seconds allowed for each attempt to download."""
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
    """Data set `uci_id`: its features, then its target as the last column.

    `check` raises `ValueError` on a table that is not the expected one. Such a table, like a
    failed download, is tried again and never cached.
    """
    path = cache_folder() / "uci" / f"{uci_id}.parquet"
    with suppress(OSError, ValueError):  # absent or damaged
        table = pd.read_parquet(path)
        check(table)
        return table
    for attempt in range(retries + 1):
        if attempt:
            time.sleep(FIRST_PAUSE_SECONDS * 2 ** (attempt - 1))
        try:
            table = _download_within(uci_id, timeout)
            check(table)
        except Exception as error:  # ucimlrepo reports an outage in half a dozen ways
            failure = error
            continue
        with suppress(OSError), atomic(path) as scratch:  # a read-only cache costs only time
            table.to_parquet(scratch)
        return table
    cause = f" ({failure.__context__})" if failure.__context__ else ""
    raise UsageError(
        f"could not load UCI data set {uci_id} in {retries + 1} attempt(s): {failure}{cause}. "
        + advice
    ) from failure


def _download_within(uci_id: int, timeout: float) -> pd.DataFrame:
    outcome: Future[pd.DataFrame] = Future()

    def download() -> None:
        try:
            outcome.set_result(_whole_table(ucimlrepo.fetch_ucirepo(id=uci_id)))
        except Exception as error:
            outcome.set_exception(error)

    # A daemon thread can be abandoned; a socket timeout could only be set for the whole process.
    thread = threading.Thread(target=download, daemon=True)
    thread.start()
    thread.join(timeout)
    if not outcome.done():
        raise TimeoutError(f"no complete answer within {timeout:g} s")
    return outcome.result()


def _whole_table(fetched: Any) -> pd.DataFrame:
    features, targets = fetched.data.features, fetched.data.targets
    if features is None or targets is None or targets.shape[1] != 1:
        raise ValueError("it does not have features and exactly one target column")
    stated = fetched.metadata.num_instances or 0
    if len(features) < 0.9 * stated:  # the stated counts are not always exact
        raise ValueError(f"{len(features):,} of its {stated:,} rows arrived")
    table = pd.concat([features, targets], axis=1)
    # Where the header is shorter than the rows, pandas makes an index of their first cells.
    return table if isinstance(table.index, pd.RangeIndex) else table.reset_index()
