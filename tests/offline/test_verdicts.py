"""What `evaluate` can see is wrong with a log, it allows for; or it gives no verdict."""

import numpy as np
import pandas as pd
import pytest

import banditlab

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def trial(rows=4000, lift=0.0, seed=0, rate=0.2, share=0.5):
    rng = np.random.default_rng(seed)
    is_new = rng.random(rows) < share
    frame = pd.DataFrame({"x": rng.normal(size=rows), "action": np.where(is_new, "new", "old")})
    return frame.assign(reward=1 * (rng.random(rows) < rate + lift * is_new)), rng


def judged(frame, baseline="old", propensity=0.5, estimator="snips", **options):
    """The report, and the row of the new arm."""
    log = banditlab.read_log(frame, propensity=propensity, **options)
    settings = {"estimator": estimator, "reward_model": "lin-ts", "progress": False}
    report = banditlab.evaluate(log, [], baseline=baseline, **settings)
    return report, report.summary().set_index("policy").loc["always new"]


def test_a_claim_rests_on_the_sequential_interval():
    found = {lift: judged(trial(lift=lift)[0]) for lift in (-0.08, 0, 0.032, 0.08)}
    assert [row["verdict"] for _, row in found.values()] == ["less", "unclear", "unclear", "more"]
    (report, row), (clear, best) = found[0.032], found[0.08]
    assert row["lift_low"] > 0 and "ahead if this is the only look" in report.verdict
    assert "only look" not in found[0][0].verdict and "keep logging" in report.verdict
    assert best["lift_total"] == pytest.approx(4000 * best["lift"])
    assert best["lift_percent"] == pytest.approx(
        100 * best["lift"] / (best["value"] - best["lift"])
    )
    assert (
        f"{best['lift_percent']:+.1f}%" in clear.verdict and "roll always new out" in clear.verdict
    )


def test_an_a_a_log_that_is_looked_at_daily_has_no_winner():
    for seed in (3, 12, 14):
        frame = trial(2800, seed=seed)[0]
        assert {judged(frame[:n])[1]["verdict"] for n in range(200, 2801, 200)} == {"unclear"}


def test_a_services_store_is_sequential_throughout(tmp_path):
    with banditlab.Service(tmp_path / "s.db", ["a", "b"], "uniform", reward_window=1e-6) as service:
        for n in range(40):
            service.reward(service.decide({}, unit=n // 2).id, n % 2)
        report = banditlab.evaluate(service.log(), [], estimator="ips")
    assert "however often you look" in str(report) and "share a 'unit'" in str(report)


@pytest.mark.parametrize("name", ["propensity", "Action_Prob", "pscore"])
def test_a_column_that_is_plainly_the_propensity_is_used(name):
    rng, time = np.random.default_rng(0), np.linspace(0, 1, 4000)
    is_new = rng.random(4000) < (share := 0.1 + 0.8 * time)
    frame = pd.DataFrame(
        {"action": np.where(is_new, "new", "old"), "reward": rng.random(4000) < time}
    )
    frame[name] = np.where(is_new, share, 1 - share)
    report, row = judged(frame, propensity=None)
    assert f"keep={name}" in report.verdict and not report.cautions
    assert row["lift_low"] < 0 < row["lift_high"]
    assert name in banditlab.read_log(frame, keep=name).encoder.feature_names


@pytest.mark.parametrize("name", ["probability", "churn_probability"])
def test_another_chance_is_a_feature(name):
    frame, rng = trial()
    frame[name] = rng.uniform(0.05, 0.6, len(frame))
    assert name in banditlab.read_log(frame).encoder.feature_names


@pytest.mark.parametrize("form", ["opened", "flag", "minutes_read"])
def test_a_column_that_follows_the_action_is_left_out(form):
    frame, rng = trial()
    opened = rng.random(4000) < np.where(frame["action"] == "new", 0.6, 0.1)
    frame["reward"] = 1 * (rng.random(4000) < 0.1 + 0.3 * opened)
    frame[form] = opened if form != "minutes_read" else opened + rng.random(4000)
    report, row = judged(frame, estimator="dr")
    assert row["verdict"] == "more" and row["lift"] == pytest.approx(0.15, abs=0.03)
    assert f"keep={form}" in report.verdict
    assert judged(frame, keep=form)[1]["verdict"] == "invalid"


@pytest.mark.parametrize("name", ["age", "score", "gender"])
def test_a_column_that_may_have_swayed_the_action_gives_no_verdict(name):
    frame, rng = trial()
    values = 1.0 * (frame["x"] > 0) if name == "gender" else frame["x"]
    frame["action"] = np.where(rng.random(4000) < 0.3 + 0.4 * (values > 0), "new", "old")
    frame = frame.drop(columns="x").assign(
        **{name: values}, reward=1 * (values + rng.random(4000) > 1)
    )
    report, row = judged(frame)
    assert row["verdict"] == "invalid" and repr(name) in report.verdict


def test_a_sample_ratio_mismatch_gives_no_verdict():
    frame, rng = trial(20_000)
    is_lost = (frame["action"] == "new") & (frame["reward"] == 0) & (rng.random(20_000) < 1 / 9)
    for log in (frame[~is_lost], trial(100_000, share=0.52)[0]):
        report, _ = judged(log)
        assert set(report.summary()["verdict"]) == {"invalid"}
        assert "sample ratio mismatch" in report.verdict and "earned" not in report.verdict


def test_rounded_propensities_are_no_mismatch():
    frame, rng = trial(100_000)
    frame["action"] = rng.choice(
        ["new", "old", "third", "fourth", "fifth", "sixth", "last"], 100_000
    )
    assert judged(frame, propensity=0.14)[1]["verdict"] == "unclear"


def test_a_baseline_that_was_never_an_alternative_gives_no_verdict():
    frame, rng = trial(lift=0.1)
    is_held = rng.random(4000) < 0.1
    frame = frame.assign(p=np.where(is_held, 1, 0.5), offered=np.where(is_held, "none", "new|old"))
    frame.loc[is_held, "action"] = "none"
    report, row = judged(frame, "none", "p", available="offered")
    assert row["verdict"] == "invalid" and "'none' was never an alternative" in report.verdict
    assert judged(frame, "old", "p", available="offered")[1]["verdict"] == "more"


@pytest.mark.parametrize("glitch", [999999, -5000])
def test_a_far_reward_is_named_with_the_verdict_without_it(glitch, tmp_path):
    frame = trial(2000, lift=0.15)[0]
    row = int((frame["action"] == ("old" if glitch > 0 else "new")).argmax())
    frame.loc[row, "reward"] = glitch
    frame.to_csv(path := tmp_path / "log.csv", index=False)
    report, found = judged(path, estimator="dr")
    with_it, without = report.verdict.split("Without it:")
    assert f"{glitch} in line {row + 2}" in with_it and found["verdict"] == "unclear"
    assert "always new would have earned more" in without


@pytest.mark.parametrize("name", ["postcode", "ZIP", "store_id", "productCode"])
def test_whole_numbers_that_are_codes_are_categories(name):
    frame, rng = trial(300)
    frame[name] = rng.choice([1010, 2020, 3030], 300)
    assert f"{name}=2020" in banditlab.read_log(frame, propensity=0.5).encoder.feature_names
    assert name in banditlab.read_log(frame, propensity=0.5, numbers=name).encoder.feature_names


def test_sound_logs_draw_no_caution_and_lose_no_column():
    frame, rng = trial(20_000)
    frame["x"], is_active = frame["x"].round(4), rng.random(20_000) < 0.4
    chance = np.where(frame["x"] > 0, 0.8, 0.3)
    is_new = rng.random(20_000) < chance
    frame = frame.assign(
        action=np.where(is_new, "new", "old"),
        propensity=np.where(is_new, chance, 1 - chance),
        is_active=is_active,
        age=rng.integers(18, 80, 20_000),
        reward=frame["reward"] * is_active,
    )
    for propensity in ("propensity", None):
        report, _ = judged(frame, propensity=propensity)
        assert not report.cautions and "unit" not in report.verdict
        assert "left out" not in report.verdict


def test_several_columns_make_a_unit():
    frame = trial(600)[0].assign(shop=np.arange(600) % 10, week=np.arange(600) // 100)
    log = banditlab.read_log(frame, propensity=0.5, unit=["shop", "week"])
    assert "units: 60" in log.describe() and log.encoder.feature_names == ["x"]


def test_labels_and_costs_are_rewards_by_an_option():
    frame = trial(lift=0.1)[0]
    labelled = frame.assign(reward=np.where(frame["reward"], "0_well", "1_ill"))
    with pytest.raises(ValueError, match="option success"):
        judged(labelled)
    assert judged(labelled, success="0_well")[1]["verdict"] == "more"
    with pytest.raises(ValueError, match="did you mean '0_well'"):
        judged(labelled, success="0_wel")
    costs = frame.rename(columns={"reward": "cost"})
    assert "cost=true" in judged(costs, reward="cost")[0].verdict
    report, row = judged(costs, reward="cost", cost=True)
    assert row["verdict"] == "less" and not report.cautions
