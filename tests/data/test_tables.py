"""Users' tables, as people really save them."""

import gzip
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from banditlab import TableEnv
from banditlab.data.reading import sources

CLEAN = """age,income,city,member,choice
34,52000.5,Zürich,True,basic
51,1234.125,Paris,False,plus
,-0.25,Paris,True,basic
28,7,,False,pro
"""
NAMES = ["age", "age is missing", "income", "city=Paris", "city=Zürich", "city is missing"]
NAMES += ["member=false", "member=true"]
FEATURES = [
    [34, 0, 52000.5, 0, 1, 0, 0, 1],
    [51, 0, 1234.125, 1, 0, 0, 1, 0],
    [34, 1, -0.25, 1, 0, 0, 0, 1],
    [28, 0, 7, 0, 0, 1, 1, 0],
]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
HEADER, BODY = CLEAN.split("\n", 1)
SAVED = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": GERMAN,
    "grouped digits": GERMAN.replace("52000", "52.000").replace("1234", "1 234"),
    "quoted groups": CLEAN.replace("52000.5", '"$52,000.50"').replace("-0.25", "(0.25)"),
    "trailing minus": CLEAN.replace("-0.25", "0.25-"),
    "BOM": CLEAN.encode("utf-8-sig"),
    "Windows": GERMAN.replace("\n", "\r\n").encode("cp1252"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "decomposed accents": CLEAN.replace("ü", "u\u0308"),
    "title": "Choice, by customer\n\nchoice,,,,\n" + CLEAN,
    "title with a line break": '"Customers\nof 2024",,,,\n' + CLEAN,
    "separator line": "sep=;\n" + GERMAN,
    "blank rows": "\n" + CLEAN.replace("plus\n", "plus\n\n,,,,\n  \n") + "\n\n",
    "spaces": CLEAN.replace(",", " , ").replace("Paris", '"Paris"'),
    "upper-case header": f"{HEADER.upper()}\n{BODY}",
    "missing spelled out": CLEAN.replace("\n,", "\nN/A,").replace("7,,", "7,?,"),
    "closing separators": CLEAN.replace("\n", ",\n"),
    "header repeated": CLEAN.replace("plus\n", f"plus\n{HEADER}\n"),
    "totals": CLEAN + "Total,53241.375,,,4\n",
    "totals and means": CLEAN + "Total,53241.375,,,4\nAverage,1,,,1\n",
    "index column": pd.read_csv(io.StringIO(CLEAN)).to_csv(),
    "spreadsheet booleans": CLEAN.replace("True", "TRUE"),
}


@pytest.fixture
def load(tmp_path):
    def load(content, name="table.csv", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return TableEnv(path, **{"label": "choice"} | options)

    return load


def rows(env):
    return [env.features[row].tolist() for row in range(len(env.features))]


def assert_is_the_clean_table(env):
    assert [name.lower() for name in env.feature_names] == [name.lower() for name in NAMES]
    assert rows(env) == FEATURES
    assert (env.arm_names, env.cases.tolist()) == (["basic", "plus", "pro"], [0, 1, 0, 2])


@pytest.mark.parametrize("way", SAVED)
def test_every_way_of_saving_gives_the_same_table(load, way):
    assert_is_the_clean_table(load(SAVED[way]))


def test_frames_parquet_gzip_and_a_file_read_in_parts_agree(load, monkeypatch):
    frame = pd.read_csv(io.StringIO(CLEAN)).set_axis([7, 7, 3, 1])
    assert_is_the_clean_table(TableEnv(frame, label="choice"))
    assert_is_the_clean_table(TableEnv(frame.convert_dtypes(), label="choice"))
    assert_is_the_clean_table(TableEnv(frame.astype({"city": "category"}), label="choice"))
    assert_is_the_clean_table(TableEnv(frame.astype(object), label="choice"))
    assert_is_the_clean_table(load(frame.to_parquet(), "table.parquet"))
    monkeypatch.setattr(sources, "_BYTES_AT_A_TIME", 10)
    assert_is_the_clean_table(load(gzip.compress(CLEAN.encode()), "table.csv.gz"))


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(st.floats(-1e9, 1e9, width=32), min_size=2, max_size=2, unique=True), st.booleans())
def test_numbers_survive_either_decimal_mark(values, comma):
    text = [f"{value:,.4f}" for value in [*values, 0.5]]
    text = [cell.translate(str.maketrans(".,", ",.")) for cell in text] if comma else text
    env = TableEnv(pd.DataFrame({"x": text, "y": list("aba")}), label="y")
    assert np.ravel(rows(env)) == pytest.approx([*values, 0.5], abs=1e-4, rel=1e-6)


def test_an_ambiguous_decimal_mark_is_settled_by_evidence_or_by_the_user(load):
    text = "x;choice\n1,234;a\n2,500;b\n"
    for ambiguous in (text, text.replace(",", ".")):
        with pytest.raises(ValueError, match=r"'x' is ambiguous.*option decimal"):
            load(ambiguous)
    assert rows(load(text, decimal=".")) == [[1234], [2500]]
    assert rows(load("x;z;choice\n1.234;0,5;a\n2.500;1,5;b\n")) == [[1234, 0.5], [2500, 1.5]]
    assert rows(load("x,choice\n1.250,a\n2.500,b\n")) == [[1.25], [2.5]]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (CLEAN, {"label": "choise"}, "did you mean 'choice'"),
        (GERMAN, {"label": "choise"}, "did you mean 'choice'"),
        (CLEAN, {"drop": "agee"}, "did you mean 'age'"),
        (BODY, {}, "line 1 was taken as the header"),
        (CLEAN, {"label": None}, "either label"),
        ("", {}, "empty"),
        (HEADER + "\n\n", {}, "no row"),
        (HEADER, {}, "no row"),
        (b"PK\x03\x04", {}, "save the table as CSV"),
        (b"PAR1 and no more", {}, "[Pp]arquet"),
        ("x,choice\n1,a\n2,a\n", {}, "single class 'a'"),
        ("x,choice\n1,a\n1,b\n", {}, "no column is left.*x: constant"),
        ("x,x,choice\n1,2,a\n3,4,b\n", {}, "several columns are named 'x'"),
        (CLEAN.replace("7,", "7,5,"), {}, "6 cells, not 5"),
        (CLEAN.replace(",pro", ""), {}, "4 cells, not 5"),
        ("x,choice\n1,5,a\n2,5,b\n", {}, "no name|single class"),
        (CLEAN.replace("7,", "seven,"), {}, "'income' .* line 5 has 'seven'"),
        (CLEAN.replace("7,", '"7,5",'), {}, "'income' .* line 5 has '7,5'"),
        ("x,choice\n1,a\n#DIV/0!,b\n", {}, "has '#DIV/0!'"),
        ("x,choice\n1,\n1.5,a\n2,a\n3,a\nno,b\n", {}, "line 6 has 'no'"),
        ('x,z,choice\n1.100,"1,1",a\n2.107,"2,2",b\n', {}, "'x' is ambiguous"),
        (
            "x,a,b\n" + "1,1,2\n2,1,2\n" * 3 + ",6,12\n",
            {"label": None, "rewards": ["a", "b"]},
            "sums",
        ),
        (CLEAN.replace("7,", "inf,"), {}, "'income' has inf"),
        (CLEAN.replace("pro", "Plus"), {}, "both 'Plus' and 'plus'"),
        (CLEAN.replace("pro", "plus."), {}, "both 'plus' and 'plus.'"),
        (CLEAN.replace("Paris,False", '"Paris,False'), {}, "cells, not 5|quote"),
        (CLEAN.replace("plus", '"plus'), {}, "quote"),
        (CLEAN, {"label": None, "rewards": ["age", "income"]}, "'age' has no value in line 4"),
        (CLEAN, {"label": None, "rewards": ["city", "income"]}, "'city' should hold numbers"),
        (CLEAN, {"payoffs": {"basic": [0, 1]}}, "entry for the class 'plus'"),
    ],
)
def test_what_cannot_be_read_is_named(load, content, options, message):
    with pytest.raises(ValueError, match=message):
        load(content, **options)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(ValueError, match=r"absent\.csv: there is no such file"):
        TableEnv(tmp_path / "absent.csv", label="y")


@pytest.fixture
def people():
    rng = np.random.default_rng(0)
    columns = {
        "row": np.arange(2000),
        "userId": rng.permutation(2000) * 7,
        "comment": [f"free text {number}" for number in rng.integers(10**6, size=2000)],
        "joined": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(9, size=2000), "D"),
        "town": [f"town {number}" for number in rng.integers(400, size=2000)],
        "size": rng.choice(["S", "L"], 2000),
        "x": rng.normal(size=2000),
        "y": rng.choice(["none", "email"], 2000),
    }
    return pd.DataFrame(columns)


def test_ids_and_free_text_do_not_explode(people, load):
    for env in TableEnv(people, label="y"), load(people.to_csv(index=False), label="y"):
        assert list(env.dropped) == ["row", "userId", "comment", "joined"]
        assert env.observation_space.shape == (51 + 2 + 1,)
        assert env.arm_names == ["email", "none"]
        assert "2,000 rows, 2 arms" in env.describe()
        assert "comment (an id or free text)" in env.describe()
    assert "row" in TableEnv(people, label="y", numbers="row").feature_names


def test_limits(people):
    with pytest.raises(ValueError, match="which is a measurement"):
        TableEnv(people, label="x")
    with pytest.raises(ValueError, match="the limit is 4,096"):
        TableEnv(pd.DataFrame(np.eye(2, 5000)), label=0)


def test_the_encoder_takes_new_rows(load):
    encoder = load(GERMAN).encoder
    frame = pd.read_csv(io.StringIO(CLEAN))
    assert encoder.transform(frame[frame.columns[::-1]]).tolist() == FEATURES
    new = {"Member": True, "city": "Oslo", "income": None, "age": "40,5", "extra": 1}
    assert encoder.transform(new).tolist() == [[40.5, 0, 620.5625, 0, 0, 0, 0, 1]]
    with pytest.raises(ValueError, match="column 'age'"):
        encoder.transform(frame.drop(columns="age"))
    with pytest.raises(ValueError, match="'age' should hold numbers"):
        encoder.transform(new | {"age": "old"})


def test_missing_labels_are_skipped_aloud_unless_they_are_real(load):
    text = "x,choice\n1,EU\n2,NA\n3,\n-999,AS\n"
    assert "skipped 2 row(s) where choice is missing 'NA', ''" in load(text).describe()
    env = load(text, not_missing="NA", missing=-999)
    assert env.arm_names == ["AS", "EU", "NA"] and rows(env) == [[1, 0], [2, 0], [1.5, 1]]


def test_a_settled_doubt_is_reported(load):
    assert "x has 12.5, not 12500" in load("x\tchoice\n950\ta\n12.500\tb\n").describe()


def test_real_numbers_among_text_are_never_read_again():
    frame = pd.DataFrame({"x": [1.125, 2.375, "?"], "z": ["1,5", "2", "3"], "y": list("aba")})
    env = TableEnv(frame, label="y")
    assert rows(env) == [[1.125, 0, 1.5], [2.375, 0, 2], [1.75, 1, 3]]
    assert env.encoder.transform(frame).tolist() == rows(env)


def test_numeric_codes_match_however_they_are_spelled(load):
    text = "zip,z,x,choice\n01234,1.0,-999.0,01\n56789,2.0,1.5,02\n01234,,2.5,02\n"
    payoffs = {"01": [0, 1], 2: [1, 0]}
    env = load(text, categories=["zip", "z"], missing=-999, payoffs=payoffs)
    assert rows(env)[0] == [1, 0, 1, 0, 0, 2, 1]
    assert env.encoder.transform(pd.read_csv(io.StringIO(text))).tolist() == rows(env)


def test_classes_merge_only_when_they_are_plainly_one_number(load):
    assert load("x,choice\n1,1\n2,1.0\n3,2\n").arm_names == ["1", "2"]
    assert load("x,choice\n1,1.1\n2,1.10\n").arm_names == ["1.1", "1.10"]


def test_a_frames_types_are_honoured():
    frame = pd.DataFrame({"x": pd.Categorical([10, 20]), "a": [True, False], "b": [False, True]})
    env = TableEnv(frame, rewards=["a", "b"])
    assert env.feature_names == ["x=10", "x=20"] and env.payoffs.tolist() == [[1, 0], [0, 1]]


def test_an_edited_file_is_read_again(load):
    assert rows(load("x,choice\n1,a\n2,b\n")) == [[1], [2]]
    assert rows(load("x,choice\n1,a\n33,b\n")) == [[1], [33]]
