"""The UCI Mushroom table, one-hot encoded. See embedded/CREDIT.md."""

from functools import cache
from importlib.resources import files

import numpy as np
import pandas as pd

from banditlab.data.datasets.uci import fetch_uci

UCI_ID = 73
LABEL = "poisonous"
FEATURES = (
    *("cap-shape", "cap-surface", "cap-color", "bruises", "odor", "gill-attachment"),
    *("gill-spacing", "gill-size", "gill-color", "stalk-shape", "stalk-root"),
    *("stalk-surface-above-ring", "stalk-surface-below-ring", "stalk-color-above-ring"),
    *("stalk-color-below-ring", "veil-type", "veil-color", "ring-number", "ring-type"),
    *("spore-print-color", "population", "habitat"),
)

Mushrooms = tuple[pd.DataFrame, np.ndarray]
"""The 117 one-hot columns, and whether each row is edible."""


@cache
def embedded_mushrooms() -> Mushrooms:
    with (files("banditlab.data") / "embedded" / "agaricus-lepiota.data.gz").open("rb") as file:
        return _encode(pd.read_csv(file, compression="gzip", names=[LABEL, *FEATURES]))


def uci_mushrooms(timeout: float, retries: int) -> Mushrooms:
    return _encode(fetch_uci(UCI_ID, timeout=timeout, retries=retries, check=_check_whole))


def _encode(table: pd.DataFrame) -> Mushrooms:
    # ucimlrepo turns the level "?" into NaN, which would lose a column.
    levels = table[list(FEATURES)].fillna("?")
    return pd.get_dummies(levels, prefix_sep="=", dtype="float32"), table[LABEL].to_numpy() == "e"


def _check_whole(table: pd.DataFrame) -> None:
    expected, expected_edible = embedded_mushrooms()
    if {LABEL, *FEATURES} <= set(table.columns):
        features, edible = _encode(table)
        same_shape = features.shape == expected.shape and features.columns.equals(expected.columns)
        if same_shape and edible.sum() == expected_edible.sum():
            return
    raise ValueError(f"a table of {len(table):,} rows arrived that is not the whole Mushroom set")
