"""What people ask after a first verdict."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from logs import ARMS, campaign, means, read

import banditlab

FRAME = campaign(3000)
BEST = np.take(ARMS, means(FRAME).argmax(axis=1))
FLAGS = "--action", "offer", "--reward", "bought", "--propensity", "chance"
QUICK = {"estimator": "snips", "progress": False}


@pytest.fixture(scope="module")
def agent():
    return banditlab.fit("bbb-thompson", read(FRAME), progress=False)


@pytest.mark.parametrize("baseline", ["today", "email", "always email", "column", ["email"] * 3000])
def test_lift_is_over_the_baseline(baseline):
    log = read(FRAME.assign(column="email"))
    report = banditlab.evaluate(log, {"ours": BEST, "today": "column"}, baseline=baseline, **QUICK)
    table = report.summary().set_index("policy")
    assert table["lift"].tolist() == pytest.approx(table["value"] - table["value"]["always email"])
    assert table.loc["ours", "lift_low"] < 0.25 < table.loc["ours", "lift_high"]
    assert "logged policy" not in report.verdict


def test_segments_are_widened_for_their_number():
    frame = FRAME.assign(group=np.where(FRAME["age"] < 40, "young", "old"))
    report = banditlab.evaluate(read(frame), {"ours": BEST}, baseline="email", by="group", **QUICK)
    table = report.segments().set_index(["policy", "segment"])
    assert set(report.summary()) < set(report.segments())
    assert table.loc["ours", "lift"].to_dict() == pytest.approx({"old": 0, "young": 0.5}, abs=0.05)
    assert "ahead of the baseline where group is young." in report.verdict
    is_young = frame["group"] == "young"
    alone = banditlab.evaluate(read(frame[is_young]), BEST[is_young], **QUICK).summary().iloc[0]
    young = table.loc["ours", "young"]
    assert young["value"] == pytest.approx(alone["value"])
    assert (young["high"] - young["low"]) / (alone["high"] - alone["low"]) == pytest.approx(
        2.24 / 1.96, rel=0.03
    )
    assert (
        banditlab.evaluate(read(FRAME), [], by="balance", **QUICK).segments()["segment"].nunique()
        == 5
    )


def test_it_says_how_many_more_rows_would_tell():
    def verdict(rows):
        frame = pd.DataFrame({"offer": np.resize(["a"] * 100 + ["b"] * 100, rows), "chance": 0.5})
        paid = np.arange(rows) % 100 < np.where(frame["offer"] == "a", 33, 30)
        return banditlab.evaluate(
            read(frame.assign(bought=paid)), {"x": ["a"] * rows}, **QUICK
        ).verdict

    # By the textbook formula, 30% against 33% takes 7,500 rows.
    assert 12_000 < int(verdict(1000).split("since about ")[1].split()[0].replace(",", "")) < 19_000
    assert "x would have earned more" in verdict(16_000)


def test_the_report_leads_with_the_verdict_in_plain_units(tmp_path):
    days = pd.date_range("2024-03-01", periods=3000, freq="10min")
    frame = FRAME.rename(columns={"bought": "visit"}).assign(day=days)
    frame.to_csv(path := tmp_path / "march.csv", index=False)
    report = banditlab.evaluate(read(path, reward="visit"), {"ours": BEST}, by="city", **QUICK)
    report.save_report(tmp_path / "page.html")
    for text in (str(report), (tmp_path / "page.html").read_text("utf-8")):
        parts = [
            "march.csv",
            "2024-03-01 to 2024-03-21",
            "more visits per 100 rows",
            "%, or +",
            "Next:",
        ]
        places = [text.index(part) for part in [*parts, "Effective rows", "Top weight"]]
        assert places == sorted(places)


def test_decide_ranks_and_keeps_to_the_available_arms(agent):
    rows = FRAME[:200:2].assign(offered=["call;email", "call;coupon;email"] * 50)
    made = banditlab.decide(agent, rows, available="offered", top=3, greedy=True)
    assert made.index.equals(rows.index) and (made["propensity"] == 1).all()
    assert (made["action"] == made["top_1"]).all() and (made["score_1"] >= made["score_2"]).all()
    assert made["top_3"].isna().tolist() == [True, False] * 50 and "coupon" not in set(
        made["action"][::2]
    )
    assert (made["action"][1::2] == BEST[2:200:4]).mean() > 0.9
    drawn = banditlab.decide(agent, rows, available="offered", floor=1)
    assert drawn["propensity"].tolist() == pytest.approx([1 / 2, 1 / 3] * 50)


def test_draws_are_independent_unless_a_seed_is_given(tmp_path):
    log, row = read(FRAME[:300]), FRAME[:1]
    for seed in (None, 0):
        banditlab.fit("uniform", log, seed=seed, progress=False).save(
            path := tmp_path / f"{seed}.agent"
        )
        loaded = {banditlab.load_agent(path).choose(row) for _ in range(30)}
        decided = {banditlab.decide(path, row, seed=seed)["action"][0] for _ in range(30)}
        assert (len(loaded) > 1) == (len(decided) > 1) == (seed is None)


def test_rules_are_readable_and_valued_on_other_rows(agent):
    *rules, whole = banditlab.explain(agent, read(FRAME), rules=4).rules().itertuples()
    assert re.fullmatch(
        r"age ≤ (3[89]|40) coupon, age > \1 email", ", ".join(f"{x.rule} {x.arm}" for x in rules)
    )
    assert whole.low < 0.65 < whole.high and whole.lift_low > 0.2


def test_rules_find_no_lift_in_noise_that_the_agent_memorised():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(400, 60))).add_prefix("x")
    log = read(frame.assign(offer=rng.choice(2, 400), chance=0.5, bought=rng.normal(size=400)))
    agent = banditlab.fit("lin-ucb-paper", log, progress=False)
    whole = banditlab.explain(agent, log, rules=20).rules().iloc[-1]
    assert whole["lift_low"] < 0 < whole["lift_high"] and whole["high"] - whole["low"] > 0.35


def test_the_commands_take_the_same_options(command):
    extra = {"user": FRAME.index // 2, "when": FRAME.index, "offered": "call,coupon,email", "n": 2}
    FRAME.assign(**extra, ours=BEST).to_csv("log.csv", index=False)
    roles = "--unit", "user", "--available", "offered", "--weight", "n", "--drop", "ours"
    asked = (
        "--time",
        "when",
        "--baseline",
        "email",
        "--by",
        "city",
        "--sequential",
        "--column",
        "ours",
    )
    found = json.loads(
        command("evaluate", "log.csv", *FLAGS, *roles, *asked, "--estimator", "snips", "--json").out
    )
    log = read("log.csv", unit="user", available="offered", weight="n", drop="ours", time="when")
    report = banditlab.evaluate(log, "ours", baseline="email", by="city", sequential=True, **QUICK)
    assert found["segments"] == report.segments().to_dict("records")
    command(
        "fit", "log.csv", *FLAGS, *roles, "--time", "when", "--agent", "lin-ts", "--out", "a.agent"
    )
    assert "age ≤ " in command("explain", "a.agent", "log.csv", *FLAGS, *roles, "--rules", "2").out
    command(
        "decide",
        "a.agent",
        "log.csv",
        "--top",
        "2",
        "--greedy",
        "--available",
        "offered",
        "--out",
        "o.csv",
    )
    assert list(pd.read_csv("o.csv"))[-6:] == [
        "action",
        "propensity",
        "top_1",
        "score_1",
        "top_2",
        "score_2",
    ]


def test_each_outcome_is_estimated_beside_the_reward_and_teaches_a_budget():
    rng = np.random.default_rng(0)
    x, is_dear = rng.normal(size=3000), rng.random(3000) < 0.5
    frame = pd.DataFrame({"x": x, "action": np.where(is_dear, "dear", "free")})
    frame = frame.assign(
        reward=rng.normal(is_dear * (1 + x)), price=is_dear * rng.gamma(4, size=3000)
    )
    log = banditlab.read_log(frame, propensity=0.5, outcomes="price")
    given = {"high": np.where(x > 0, "dear", "free")}
    found = banditlab.evaluate(log, given, progress=False).summary().set_index("policy")
    for policy, truth in {"high": 2, "always dear": 4, "always free": 0}.items():
        low, high = found.loc[policy, ["price_low", "price_high"]]
        assert low <= truth <= high < low + 0.6
    chosen = banditlab.decide(banditlab.fit("lin-ts,budget={price=1}", log), frame[["x"]], seed=0)
    is_chosen = chosen["action"] == "dear"
    assert 0.2 < is_chosen.mean() <= 0.26 and x[is_chosen].mean() > 0.9
