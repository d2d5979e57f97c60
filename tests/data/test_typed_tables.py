"""Other formats, typed cells, and columns that are easily misread."""

import os
from decimal import Decimal

import numpy as np
import pandas as pd
import polars
import pyarrow as pa
import pytest
from scipy import sparse

import banditlab
from banditlab import TableEnv
from banditlab.envs import table as table_module
from banditlab.plugins.spec import parse_spec

FRAME = pd.DataFrame(
    {
        "age": [30, 40, None, 61],
        "price": [1.25, 2.5, 3.125, 1.25],
        "member": [True, False, True, True],
        "city": ["Oslo", "Zürich", "Oslo", None],
        "plan": ["007", "010", "007", "020"],
    }
)


def read(tmp_path, text, **options):
    (path := tmp_path / "t.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return TableEnv(path, **({"label": "plan"} if "rewards" not in options else {}) | options)


def with_a_title(frame, path):
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"About": ["this book"]}).to_excel(book, sheet_name="Notes")
        frame.to_excel(book, sheet_name="Data", startrow=2, index=False)
        book.sheets["Data"]["A1"] = "Customers"


def in_parts(frame, path):
    path.mkdir()
    frame[:2].to_parquet(path / "0.parquet"), frame[2:].to_parquet(path / "1.parquet")
    (path / "_SUCCESS").touch()


def as_decimals(frame):
    return frame.assign(price=[Decimal(f"{price:.3f}") for price in frame["price"]])


FILES = {
    "t.jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "t.json": lambda frame, path: frame.to_json(path, orient="records", indent=1),
    "t.xlsx": lambda frame, path: frame.to_excel(path),
    "title.xlsx": with_a_title,
    "t.feather": lambda frame, path: frame.to_feather(path),
    "folder": in_parts,
    "decimal.parquet": lambda frame, path: as_decimals(frame).to_parquet(path),
    "index.parquet": lambda frame, path: frame.set_axis(
        pd.Index([9, 2, 7, 1], name="i")
    ).to_parquet(path),
}
TABLES = {
    "polars": polars.from_pandas,
    "arrow": pa.table,
    "decimals": as_decimals,
    "arrow decimals": lambda frame: pa.table(as_decimals(frame)).to_pandas(
        types_mapper=pd.ArrowDtype
    ),
    "a saved index": lambda frame: frame.assign(**{"Unnamed: 0": [9, 2, 7, 1]}),
}


@pytest.mark.parametrize("form", [*FILES, *TABLES])
def test_every_form_reads_alike(form, tmp_path):
    if form in FILES:
        FILES[form](FRAME, table := tmp_path / form)
    else:
        table = TABLES[form](FRAME)
    clean, env = TableEnv(FRAME, label="plan"), TableEnv(table, label="plan")
    assert (env.arm_names, env.feature_names) == (["007", "010", "020"], clean.feature_names)
    assert env.data_fingerprint() == clean.data_fingerprint()
    rows = FRAME if form in FILES else table
    np.testing.assert_array_equal(env.encoder.transform(rows), clean.features.take(slice(None)))
    log = banditlab.read_log(table, action="plan", reward="price", propensity=0.5)
    assert log.rewards.tolist() == FRAME["price"].tolist()
    assert TableEnv(table, rewards=["price", "member"]).payoffs[2].tolist() == [3.125, 1]


@pytest.mark.parametrize(
    "names", [["4000123412341231", "4000123412341232", "4000123412341233"], ["$5", "10%", "20%"]]
)
def test_class_names_stay_as_typed(names, tmp_path):
    rows = "".join(f"{age},{name}\n" for age, name in enumerate(names))
    assert read(tmp_path, "age,plan\n" + rows).arm_names == names


def test_a_vector_gives_a_feature_for_each_element(tmp_path):
    frame = pd.DataFrame({"emb": [[0.5, 1], [2, 3], [4, 6]], "x": [1, 5, 2], "plan": list("aba")})
    frame.assign(ragged=[[1], [1, 2], [3]]).to_parquet(path := tmp_path / "t.parquet")
    env = TableEnv(path, label="plan")
    assert env.feature_names == ["emb[0]", "emb[1]", "x", "ragged[0]"]
    assert env.dropped == {"ragged[1]": "too rare"}
    row = {"x": 7, "emb": np.array([8, 9]), "ragged": [4, 5]}
    assert env.encoder.transform(row).tolist() == [[8, 9, 7, 4]]
    with pytest.raises(ValueError, match=r"need one column 'emb\[1\]'"):
        env.encoder.transform(row | {"emb": [8]})
    assert TableEnv(frame, label="plan", drop="emb").feature_names == ["x"]


NO_HEADER = "38,19,42,38,high\n56,40,54,58,low\n37,4,25,18,low\n44,29,56,13,high\n"


@pytest.mark.parametrize("label", [4, "high", 19])
def test_a_row_of_data_is_not_taken_for_the_header(label, tmp_path):
    with pytest.raises(ValueError, match=r"looks like data.*header=false"):
        read(tmp_path, NO_HEADER, label=label)


def test_columns_can_be_named_by_position(tmp_path):
    env = read(tmp_path, NO_HEADER, label=4, header=False)
    assert (env.feature_names, len(env.features)) == (list("0123"), 4)
    assert read(tmp_path, "0,1,2\n5,7,2\n3,1,0\n", label=2).arm_names == ["0", "2"]


def test_a_table_of_rewards_alone_has_no_context(tmp_path):
    env = read(tmp_path, "a,b\n" + "0,1\n1,1\n0,0\n" * 50, rewards=["a", "b"])
    assert "no context" in env.describe()
    rounds = banditlab.run("thompson", env, steps=150, seeds=1, progress=False).to_frame()
    assert rounds["action"][100:].mean() > 0.8
    assert read(tmp_path, "plan\na\nb\n").arm_names == ["a", "b"]


@pytest.mark.parametrize("row", ["30,{},a", "30,a,{}"])
def test_a_cell_of_three_lines_is_read(row, tmp_path):
    header = "age,address,plan" if row.endswith("a") else "age,plan,address"
    cell = '"Acme Ltd\n12 High St, Leeds, LS1\nUK"'
    text = "\n".join([header, row.format(cell), row.replace("a", "b").format("Rome")])
    assert len(read(tmp_path, text).features) == 2


def test_a_row_of_units_is_skipped_but_an_odd_first_row_is_not(tmp_path):
    body = "1,Oslo,a\n2,Rome,b\n3,Oslo,a\n"
    env = read(tmp_path, "rating,city,plan\nstars,name,class\n" + body)
    assert (env.arm_names, env.feature_names[0]) == (["a", "b"], "rating")
    assert "units" in env.describe()
    dashes = "x,a,b\n-,,-\n" + "1,0,1\n2,1,0\n3,1,1\n"
    assert "units" in read(tmp_path, dashes, rewards=["a", "b"]).describe()
    for first in ("many,Oslo,a", "4+,Oslo,c"):
        assert len(read(tmp_path, f"rating,city,plan\n{first}\n{body}").features) == 4


def test_long_codes_and_close_numbers_stay_apart(tmp_path):
    env = read(tmp_path, "store_id,plan\n" + "900000001,a\n900000002,b\n" * 2)
    assert env.encoder.transform([{"store_id": 900000002}]).tolist() == [[0, 1]]
    frame = pd.DataFrame({"at": 9e8 + np.arange(200) * 2, "plan": list("ab") * 100})
    assert len(np.unique(TableEnv(frame, label="plan").encoder.transform(frame))) == 200


def test_versions_indices_and_units_are_told_from_dates_ids_and_levels():
    frame = pd.DataFrame({"version": ["2.1.10", "3.1.12", "2.1.10"] * 10, "plan": list("ab") * 15})
    frame = frame.assign(price_index=np.arange(30) * 7 % 31, day=["01.02.24", "03.02.24"] * 15)
    names = ["version=2.1.10", "version=3.1.12", "price_index"]
    assert TableEnv(frame, label="plan").feature_names == names
    with pytest.raises(ValueError, match="'weight' holds numbers with the unit 'kg'"):
        TableEnv(frame.assign(weight=[f"{n}.5 kg" for n in range(30)]), label="plan")


def test_truths_and_their_numbers_set_the_same_features():
    encoder = TableEnv(FRAME[["member", "plan"]], label="plan").encoder
    for cells in ([1, 0], [1.0, 0.0], ["1", "0"], ["Yes", "no"]):
        assert encoder.transform(pd.DataFrame({"member": cells})).tolist() == [[0, 1], [1, 0]]
        assert encoder.transform({"member": cells[0]}).tolist() == [[0, 1]]
    numbers = TableEnv(FRAME[["member", "plan"]].astype({"member": int}), label="plan").encoder
    assert numbers.transform([{"member": True}, {"member": 0}]).tolist() == [[1], [0]]


def test_an_agent_matches_a_frames_columns_by_name(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 3)), columns=list("abc"))
    env = banditlab.envs.gymnasium.make("banditlab/Linear-v0", features=3, arms=2)
    agent = banditlab.make_agent("lin-ucb", env.observation_space, env.action_space, seed=0)
    agent.update_batch(frame, [0, 1] * 20, map(Decimal, frame["a"] * ([1, -1] * 20)))
    agent.save(tmp_path / "a")
    agent, expected = banditlab.load_agent(tmp_path / "a"), agent.predict(frame.to_numpy())
    for contexts in (frame[list("cab")], sparse.csr_array(frame)):
        np.testing.assert_array_equal(agent.predict(contexts), expected)
    for context in (frame[list("cab")].iloc[0], sparse.csr_matrix(frame)[0]):
        assert agent.act(context) == expected[0][0].argmax()
    with pytest.raises(ValueError, match="columns must be"):
        agent.predict(frame.set_axis(list("bax"), axis=1))
    with pytest.raises(ValueError, match="context 3 of the batch has a gap in the column 'b'"):
        agent.predict(frame.assign(b=frame["b"].mask(frame.index == 3)))


def test_a_measurement_or_a_recoding_of_the_label_is_named():
    frame = pd.DataFrame({"x": np.arange(60) / 7, "code": [1, 2] * 30, "plan": list("ab") * 30})
    with pytest.raises(ValueError, match="a measurement"):
        TableEnv(frame, label="x")
    with pytest.warns(UserWarning, match="'code' only renames the label"):
        TableEnv(frame, label="plan")


def test_specs_reach_the_table_as_typed():
    assert parse_spec("banditlab:TableEnv,label=plan").options == {"label": "plan"}
    for typed in (r'"C:\temp\new.csv"', r'"C:\\temp\\new.csv"', r"C:\temp\new.csv"):
        assert parse_spec(f"table,path={typed}").options == {"path": r"C:\temp\new.csv"}


def test_file_order_goes_on_after_an_episode():
    frame = pd.DataFrame({"a": np.arange(12) / 2, "b": 0, "x": [1, 5] * 6})
    env = {"target": "table", "data": frame, "rewards": ["a", "b"], "order": "file"}
    results = banditlab.run("uniform", env | {"max_episode_steps": 5}, steps=12, seeds=1)
    assert results.to_frame()["best_mean"].tolist() == frame["a"].tolist()


def test_an_edit_shows_where_ctime_is_the_time_of_creation(tmp_path, monkeypatch):
    class Windows:
        def __init__(self, status):
            self.st_ino, self.st_size, self.st_ctime_ns = 1, status.st_size, 0
            self.st_mode, self.st_mtime_ns = status.st_mode, status.st_mtime_ns

    path = tmp_path / "t.csv"
    path.write_text("x,plan\n1,a\n2,b\n")
    monkeypatch.setattr(type(path), "stat", lambda path, **_: Windows(os.stat(path)))  # noqa: PTH116
    before = table_module._version(path)
    os.utime(path, (5, 5))
    assert table_module._version(path) != before


@pytest.mark.parametrize(
    "encoding", ["cp1252", "utf-8", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
)
def test_the_encoding_is_found_and_named(encoding, tmp_path):
    for city in (
        "Zürich",
        "Málaga",
        "Tromsø",
        "Besançon",
        "São Paulo",
        "€ zone",
        "l’Œuf",
        "ÅÄÖ±½°",
    ):
        env = read(tmp_path, f"city,plan\n{city},a\nRome,b\n".encode(encoding))
        assert env.encoder.transform({"city": city}).sum() == 1 and encoding in env.describe()


def test_a_letter_far_down_sets_the_encoding_and_the_option_overrules_it(tmp_path, monkeypatch):
    monkeypatch.setattr("banditlab.data.reading.layout._HEAD_BYTES", 64)
    text = ("city,plan\n" + "Rome,a\n" * 30 + "Łódź,b\n").encode("cp1250")
    assert "cp1252" in read(tmp_path, text).describe()
    assert "city=Łódź" in read(tmp_path, text, encoding="cp1250").feature_names


@pytest.mark.parametrize("note", ["fine", "fine, thanks"])
def test_a_quote_left_open_is_refused_whatever_its_own_line_holds(note, tmp_path):
    with pytest.raises(ValueError, match="quote opened in data row 3"):
        read(tmp_path, f'age,plan,note\n1,a,x\n2,b,y\n3,a,"{note}\n4,b,x\n5,a,y\n')
