"""Files as people have them, on their way to a log and through `decide`."""

import gzip
import json
import uuid
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from logs import campaign, evaluate, read

import banditlab
from banditlab.archive import pack, read_archive

FRAME = campaign(300)
FLAGS = "--action", "offer", "--reward", "bought", "--propensity", "chance"
IDS = [1234567890123456789, 1234567890123456790, None]


def fit(frame, **options):
    return banditlab.fit("lin-ts", read(frame, **options), progress=False)


def write_lines(path, records):
    Path(path).write_text("\n".join(map(json.dumps, records)))


@pytest.mark.parametrize("out", ["out.parquet", "out.csv"])
def test_columns_pass_through_decide_unchanged(command, out):
    fit(FRAME).save("a.agent")
    key = uuid.UUID(int=7)
    table = pa.Table.from_pandas(FRAME[["age", "city", "balance"]][:3]).append_column("id", [IDS])
    write_lines("rows.jsonl", table.to_pylist())
    pq.write_table(table, "flat.parquet")
    table = table.append_column("key", pa.array([key.bytes] * 3, pa.uuid()))
    tags = pa.array([[("a", 1)], [], None], pa.map_(pa.string(), pa.int64()))
    pq.write_table(table := table.append_column("tags", tags), "nested.parquet")
    for rows in ("rows.jsonl", "flat.parquet", "nested.parquet"):
        Path(out).unlink(missing_ok=True)
        command("decide", "a.agent", rows, "--out", out)
        if out == "out.csv":
            found = pd.read_csv(out, dtype=str, keep_default_na=False)
            assert found["id"].tolist() == [str(id or "") for id in IDS]
        else:
            assert pq.read_table(out)["id"].to_pylist() == IDS
    if out == "out.csv":
        assert (found["key"][0], found["tags"][0]) == (str(key), '{"a": 1}')
    else:
        assert pq.read_table(out).select(table.column_names).equals(table)


def test_a_long_code_with_a_gap_is_matched():
    codes = [4006381333931, 4006381333932]
    encoder = read(FRAME.assign(code=codes * 150), categories="code").encoder
    rows = FRAME[:3].assign(code=[*codes, np.nan])
    assert encoder.transform(rows)[:, -2:].tolist() == [[1, 0], [0, 1], [0, 0]]


def test_names_stay_as_typed():
    names = ["No", "Plus™", "½ price"]
    agent = fit(FRAME.assign(offer=names * 100, city=names[::-1] * 100, chance=1 / 3))
    assert set(agent.arm_names) == set(names) and "city=½ price" in agent.encoder.feature_names


@pytest.mark.parametrize("name", ["none", "NA", "null"])
def test_an_arm_may_be_called_as_a_gap_is(tmp_path, name):
    frame = FRAME.replace("email", name).assign(mine=name)
    frame.to_csv(log := tmp_path / "log.csv", index=False)
    (arms := tmp_path / "arms.csv").write_text(f"offer,price\ncall,1\n{name},2\ncoupon,4\n")
    for options in ({}, {"arm_features": arms}):
        found = evaluate(read(log, **options), "mine", estimator="snips")["value"]
        assert found["mine"] == found[f"always {name}"]


def records():
    return [
        {"user": {"age": row["age"], "home": {"city": row["city"]}}, "tags": [row["city"], "web"]}
        | {name: row[name] for name in ("offer", "chance", "bought")}
        for row in FRAME.to_dict("records")
    ]


@pytest.mark.parametrize("name", ["log.jsonl", "log.JSONL", "log.json", "log.parquet"])
def test_nested_records_give_a_column_for_each_field(tmp_path, name):
    path = tmp_path / name
    if name == "log.parquet":
        pq.write_table(pa.Table.from_pylist(records()), path)
    elif name == "log.json":
        path.write_text(json.dumps(records(), indent=1))
    else:
        write_lines(path, records())
    log = read(path)
    assert [x.name for x in log.encoder.columns] == ["user.age", "user.home.city", "tags"]
    np.testing.assert_array_equal(log.contexts[:, :4], read(FRAME).contexts[:, :4])
    assert log.contexts[:, 4:].sum() == 600
    fit(path).save(tmp_path / "a.agent")
    encoder = banditlab.load_agent(tmp_path / "a.agent").encoder
    np.testing.assert_array_equal(encoder.transform(records()[0]), log.contexts[:1])
    assert not encoder.transform({"user": {"age": 3}, "tags": []})[0, 1:].any()


@pytest.mark.parametrize("depth", [40, 100_000])
@pytest.mark.parametrize("wrapping", ['{"a":%s}', "[%s]"])
def test_deep_nesting_is_refused(tmp_path, depth, wrapping):
    left, right = wrapping.split("%s")
    write_lines(path := tmp_path / "log.jsonl", records()[:2])
    path.write_text(f'{path.read_text()}\n{{"offer": "a", "x": {left * depth}1{right * depth}}}')
    with pytest.raises(ValueError, match=r"(line|row) 3: .* 32 levels"):
        read(path)


def test_free_text_is_learned_from():
    wishes = np.where(FRAME["age"] < 40, "Any DISCOUNT for order ", "Please write about order ")
    frame = FRAME.assign(note=wishes + FRAME.index.astype(str)).drop(columns="age")
    assert "note (an id or free text)" in read(frame).describe()
    agent, row = fit(frame, text="note"), {"city": "Oslo", "balance": 0}
    rows = [row | {"note": "any discount for order 7?"}, row | {"note": "please write about it"}]
    assert banditlab.decide(agent, pd.DataFrame(rows), greedy=True)["action"].tolist() == [
        "coupon",
        "email",
    ]


@pytest.mark.parametrize("last", ['"quoted"', "plain"])
def test_an_unclosed_quote_is_refused_with_its_line(tmp_path, last):
    lines = ["offer,bought,note", "a,1,ok", 'b,0,"big one', f"a,1,{last}", "b,0,ok"]
    (path := tmp_path / "log.csv").write_text("\n".join(lines))
    with pytest.raises(ValueError, match="data row 2, on line 3"):
        read(path, propensity=0.5, drop="note")


def test_a_parquet_folder_has_its_files_joint_schema(tmp_path):
    parts = {"007": FRAME[:100], "010": FRAME[100:].assign(bought=0.5, visits=np.arange(200) % 3)}
    for shop, part in parts.items():
        (folder := tmp_path / f"shop={shop}").mkdir()
        part.to_parquet(folder / "part.parquet", index=False)
    log = read(tmp_path, keep=["shop", "visits"])  # here they tell the reward
    assert log.rewards[-1] == 0.5 and {"visits", "shop=007"} < set(log.encoder.feature_names)


def test_levels_are_matched_in_any_case_or_draw_a_warning():
    agent = fit(FRAME)
    shouted = agent.encoder.transform(FRAME.assign(city=FRAME["city"].str.upper()))
    np.testing.assert_array_equal(shouted, agent.encoder.transform(FRAME))
    with pytest.warns(UserWarning, match="'city' has a value .* 'OSL'"):
        banditlab.decide(agent, FRAME.assign(city="OSL"))


ARM_TABLE = pd.DataFrame(
    {"offer": ["call", "coupon", "email"], "price": [4.5, 1, 2], "kind": list("xyy")}
)


def test_the_chosen_arms_columns_stay_out_of_the_context():
    log = read(FRAME.merge(ARM_TABLE, how="left"), arm_features=ARM_TABLE)
    assert [x.name for x in log.encoder.context.columns] == ["age", "city", "balance"]
    assert [x.name for x in log.encoder.arms.columns] == ["price", "kind"]


@pytest.mark.parametrize(
    "text",
    [
        "action,price,kind\nN1,4.5,x\nN2,4.5,x",
        "action;price;kind\nN1;4,5;x\nN2;4,5;y",
        "action,price,kind\nN1,3,x",
    ],
)
def test_new_arms_need_not_differ(command, text):
    fit(FRAME, arm_features=ARM_TABLE).save("a.agent")
    Path("arms.csv").write_text(text)
    FRAME.to_csv("rows.csv", index=False)
    command(
        "decide",
        "a.agent",
        "rows.csv",
        "--arm-features",
        "arms.csv",
        "--floor",
        "0.5",
        "--out",
        "o.csv",
    )
    assert pd.read_csv("o.csv")["action"].nunique() == text.count("\n")


def test_a_file_is_written_by_its_ending(command):
    fit(FRAME).save("a.agent")
    Path("rows.CSV.GZ").write_bytes(gzip.compress(FRAME.to_csv(index=False).encode()))
    starts = {
        "o.PARQUET": b"PAR1",
        "o.csv.bz2": b"BZh",
        "o.csv.zst": b"\x28\xb5",
        "o.TSV": b"age\t",
    }
    for name, start in starts.items():
        command("decide", "a.agent", "rows.CSV.GZ", "--out", name)
        assert Path(name).read_bytes().startswith(start) and len(read(name)) == 300
    assert "o.zip" in command("decide", "a.agent", "rows.CSV.GZ", "--out", "o.zip", status=2).err


def test_a_hopeless_command_is_refused_before_the_log_is_read(command):
    FRAME.to_csv("log.csv", index=False)
    Path("page.csv").write_text("<!DOCTYPE html>\n<html><body>Sign in</body></html>")
    fit(FRAME).save("a.agent")
    version, content = read_archive("saved agent", Path("a.agent"), 99)
    content["options"]["ridge_decay"] = 1
    Path("later.agent").write_bytes(pack("saved agent", content, version))
    for words, message in [
        (["fit", "log.csv", *FLAGS, "--out", "log.csv/a.agent"], "cannot write log.csv/a.agent"),
        (
            ["evaluate", "log.csv", *FLAGS, "--plot", "r.png", "--report", "./r.png"],
            "both name r.png",
        ),
        (["evaluate", "page.csv"], "page.csv: it is a web page"),
        (["decide", "later.agent", "log.csv", "--out", "o.csv"], "later.agent has the option"),
    ]:
        error = command(*words, status=2).err
        assert message in error and "300 rows" not in error


@pytest.mark.parametrize("name", ["log.csv", "log.jsonl", "log.vw"])
def test_every_text_format_is_decoded_alike(name, tmp_path):
    line = {
        "csv": "{},{},0",
        "jsonl": '{{"city": "{}", "action": {}, "reward": 0}}',
        "vw": "{1}:0:0.5 | city={0}",
    }[name[4:]]

    def levels(cities, codec, **options):
        lines = [line.format(city, 1 + at % 2) for at, city in enumerate(cities * 5)]
        text = "city,action,reward\n" * name.endswith("csv") + "\n".join(lines) + "\n"
        (path := tmp_path / name).write_bytes(text.encode(codec))
        given = options | ({} if name.endswith("vw") else {"propensity": 0.5})
        return list(banditlab.read_log(path, **given).encoder.columns[0].levels)

    western, eastern = ["Málaga", "Oslo", "Zürich"], ["Казань", "Москва", "Самара"]
    assert levels(western, "cp1252") == levels(western, "utf-16") == western
    with pytest.raises(ValueError, match="option encoding"):
        levels(eastern, "cp1251")
    assert levels(eastern, "cp1251", encoding="cp1251") == eastern


@pytest.mark.parametrize(
    ("name", "text", "place"),
    [
        ("a.csv", "age,action,reward\n30,a,1\n31,,\n32,,\n33,b,0\n34,,1\n", "line 6"),
        ("a.csv", 'Title\n\nage,action,reward\n"3\n0",a,1\n\n33,b,0\n34,,1\n', "line 8"),
        ("a.jsonl", '{"action": "a", "reward": 1}\n\n{"reward": 1}\n', "line 3"),
    ],
)
def test_a_bad_row_is_named_as_an_editor_shows_it(name, text, place, tmp_path):
    (path := tmp_path / name).write_text(text)
    with pytest.raises(ValueError, match=f"missing in {place}$"):
        banditlab.read_log(path, propensity=0.5)


@pytest.mark.parametrize("reward", [3, 1])
def test_columns_by_position_call_for_header_false(reward, tmp_path):
    (path := tmp_path / "a.csv").write_text("2,0,2,1\n1,1,3,0\n2,1,5,0\n1,0,4,1\n")
    for action in (0, 2):
        with pytest.raises(ValueError, match="header=false"):
            banditlab.read_log(path, action=action, reward=reward, propensity=0.5)
