"""A row has the same features alone as among others, in a record or in a frame."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from banditlab.data.encoding.encoder import Encoder
from banditlab.data.encoding.features import CategoryColumn, NumberColumn
from banditlab.data.encoding.transformer import Transformer
from banditlab.data.reading.cells import MISSING
from banditlab.errors import UsageError

GAPS = [None, np.nan, pd.NA, pd.NaT, "", " N/A ", "?", -999, "-999.0", -999.0, "ΚΕΝΟΣ"]
NUMBERS = [
    3,
    -0.0,
    0.1,
    1e30,
    2**70,
    np.float32(0.1),
    np.int8(4),
    np.uint64(7),
    "12",
    " +7\t",
    "1e3",
]
NUMBERS += ["1,234", "1.234", "1 234", "-$5", "$-5", "5 €", "12%", "(12)", "12-", "−4", "007"]
DOUBTFUL = [
    "1.5",
    "1,5",
    "1.234,5",
    "1,234.5",
    ".5",
    "5,",
    "old",
    "1_0",
    "١",
    "inf",
    "1e999",
    "1e31",
]
DOUBTFUL += [True, np.inf, -1e31, Decimal("1.5"), pd.Timestamp("2020-01-02"), "1 2", "$", [1]]
LEVELS = [
    "Lima",
    " Lima\u00a0",
    "lima",
    "Ｌｉｍａ",
    "Oslo",
    "é",
    "e\u0301",
    "TRUE",
    "Yes",
    True,
    np.True_,
]
LEVELS += [
    1,
    1.0,
    "1.00",
    "1.0",
    1234,
    "01234",
    0.1,
    np.float32(0.1),
    1e10,
    10**10,
    2**70,
    1e-7,
    -0.0,
]
LEVELS += [Decimal("0.10"), pd.Timestamp("2020-01-02"), 123456789.0]
KNOWN = ("0.1", "01234", "1", "1.0", "10000000000", "123456789", "Lima", "true", "yes", "é")


def make_encoder(decimal="."):
    columns = (
        NumberColumn("age", 40.5, flags_gaps=True),
        CategoryColumn("home town", (*KNOWN, None), has_other=True),
        NumberColumn("7", 0.1, flags_gaps=False),
        CategoryColumn("code", KNOWN, has_other=False),
    )
    return Encoder(columns, MISSING | {"-999", "κενοσ"}, decimal)


def random_rows(count):
    rng = np.random.default_rng(0)

    def draw(values):
        return values[rng.integers(len(values))]

    def number():
        if rng.random() < 0.2:
            return "".join(rng.choice(list("0112233.,, -+e$%'"), rng.integers(1, 7)))
        return draw(draw([NUMBERS, NUMBERS, GAPS, DOUBTFUL]))

    def level():
        return draw(LEVELS + GAPS)

    return [
        {"code": level(), 7: number(), "Home_Town": level(), "age": number(), "extra": level()}
        for _ in range(count)
    ]


def outcome(encoder, rows):
    try:
        return encoder.transform(rows)[0].tobytes()
    except UsageError as error:
        return str(error)


@pytest.mark.parametrize("decimal", [".", ","])
def test_a_row_gets_the_same_features_or_error_alone_as_among_others(decimal):
    encoder, good = make_encoder(decimal), []
    neighbour = {"code": "x", 7: 1.5, "Home_Town": 2.5, "age": "3", "extra": None}
    for row in random_rows(90):
        expected = outcome(encoder, [row, neighbour])
        assert outcome(encoder, row) == outcome(encoder, pd.Series(row)) == expected, row
        typed = pd.DataFrame([row, row])
        assert outcome(encoder, typed[:1]) == outcome(encoder, typed), row
        if isinstance(expected, bytes):
            good.append((row, expected))
    rows, alone = zip(*good, strict=True)
    assert 30 < len(rows) < 85
    assert tuple(features.tobytes() for features in encoder.transform(rows)) == alone


@pytest.mark.parametrize("dtype", ["float32", "Float64", "category", "string", "double[pyarrow]"])
def test_a_frame_of_any_type_agrees_with_its_rows(dtype):
    encoder = make_encoder()
    values = pd.Series([0.1, 1, None, 1234]).astype(dtype)
    frame = pd.DataFrame(dict.fromkeys(["age", "home town", "7", "code"], values))
    together = encoder.transform(frame)
    assert together[:, 0].tolist() == pytest.approx([0.1, 1, 40.5, 1234]) and together[0, 2] == 1
    for index, features in enumerate(together):
        assert encoder.transform(frame[index : index + 1]).tolist() == [features.tolist()]
        assert encoder.transform(frame.iloc[index]).tolist() == [features.tolist()]
    assert encoder.transform(frame[:0]).shape == (0, len(encoder.feature_names))


def test_an_ordinary_row_never_builds_a_frame(monkeypatch):
    monkeypatch.delattr(Transformer, "_from_frame")
    row = {"age": "$1,234.50", "home town": "unseen", "7": None, "code": 1234.0}
    for form in (row, [row], pd.Series(row), pd.DataFrame([row])):
        encoder = make_encoder()
        features = dict(zip(encoder.feature_names, encoder.transform(form)[0], strict=True))
        expected = {"age": 1234.5, "home town is other": 1, "7": 0.1, "code=01234": 1}
        assert {name: v for name, v in features.items() if v} == pytest.approx(expected)


def test_use_from_many_threads_leaves_it_as_it_was():
    encoder, rows = make_encoder(), random_rows(40)
    before = pickle.dumps(encoder)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda row: outcome(encoder, row), rows))
    assert pickle.dumps(encoder) == before
    for copy in (pickle.loads(before), Encoder.rebuild(encoder.describe())):
        assert copy == encoder and [outcome(copy, row) for row in rows] == found
