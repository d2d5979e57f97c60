"""Logs as people really have them: the verdict is right, or there is none."""

import warnings

import gymnasium
import numpy as np
import pandas as pd
import pytest
from logs import ARMS, campaign, evaluate, means, read

import banditlab
from banditlab.offline.folds import forward
from banditlab.offline.log import contents

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def noise(rows=1000, seed=0, arms="ab", features=4):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(rows, features)).round(3)).add_prefix("x")
    paid = (rng.random(rows) < 0.3) * 1
    return frame.assign(offer=rng.choice(list(arms), rows), chance=1 / len(arms), bought=paid)


def users(seed=0, count=60, column="user_id"):
    """Each keeps one arm, and has a rate of its own. The rates average 0.3."""
    rng, frame = np.random.default_rng(seed), noise(count, seed)
    frame[column], rates = rng.permutation(count) + 1000, rng.beta(0.6, 1.4, count)
    rows = rng.permutation(np.arange(count).repeat(rng.integers(5, 55, count)))
    return frame.iloc[rows].assign(bought=(rng.random(len(rows)) < rates[rows]) * 1)


def report(frame, policies=(), read_with={}, **options):  # noqa: B006
    options = {"estimator": "snips", "progress": False} | options
    return banditlab.evaluate(read(frame, **read_with), policies, **options)


def cautions(frame, **options):
    return " ".join(report(frame, read_with=options).cautions)


def words(frame, **options):
    return report(frame, read_with=options).verdict


class Memoriser:
    def __init__(self, observation_space, action_space):
        self.paid = {}

    def act(self, context):
        return self.paid.get(context.tobytes(), 0)

    def update(self, context, action, reward):
        self.paid[context.tobytes()] = action if reward else 1 - action


@pytest.mark.parametrize("copies", [[2], [1, 1, 3]])
def test_repeated_rows_flatter_no_policy(copies):
    once = noise()
    frame = once.loc[once.index.repeat(np.resize(copies, 1000))].sample(frac=1, random_state=0)
    found = report(frame, Memoriser)
    assert "Rows are repeated" in found.verdict and "earned more" not in found.verdict
    table, plain = found.summary(), report(once).summary()
    assert table["value"][0] == pytest.approx(0.3, abs=0.04)
    assert table["high"][1] - table["low"][1] > 0.98 * (plain["high"][0] - plain["low"][0])


def test_a_doubled_log_with_few_contexts_is_found():
    frame = campaign(3000).assign(age=lambda x: x["age"] // 20).drop(columns="balance")
    assert "repeated" not in words(frame) and "repeated" in words(pd.concat([frame, frame]))


@pytest.mark.parametrize("column", ["user_id", "visitorId", "hh"])
@pytest.mark.parametrize("as_text", [False, True])
def test_a_column_like_a_unit_is_used(column, as_text):
    frame = users(column=column).assign(x0=lambda x: np.arange(len(x)) % 97 / 7)
    if as_text:
        frame[column] = "u" + frame[column].astype(str)
    found, told = report(frame), report(frame, read_with={"unit": column})
    assert f"keep={column}" in found.verdict and not found.cautions
    pd.testing.assert_frame_equal(found.summary(), told.summary())
    assert "taken as the units" not in words(frame, keep=column)


def test_with_units_intervals_cover_and_folds_keep_them_whole():
    tables = [report(users(seed), read_with={"unit": "user_id"}).summary() for seed in range(30)]
    table = pd.concat(tables)
    assert ((table["low"] < 0.3) & (table["high"] > 0.3)).mean() >= 0.93
    assert (table["high"] - table["low"]).mean() < 0.3
    learned = report(users(count=300), Memoriser, {"unit": "user_id"}).summary()
    assert learned["low"][0] < 0.3 < learned["high"][0] < 0.42


def test_looking_often_finds_no_lift_in_an_a_a_test():
    claims = {False: 0, True: 0}
    for seed in (3, 12, 14, 17, 20, 23):
        logs = [read(noise(2000, seed, features=1)[:rows]) for rows in range(200, 2001, 200)]
        for sequential in claims:
            looks = (
                evaluate(log, [], estimator="snips", sequential=sequential).loc["always a"]
                for log in logs
            )
            claims[sequential] += any(x["lift_low"] * x["lift_high"] > 0 for x in looks)
    assert claims[False] > 0 == claims[True]


def test_a_sequential_interval_is_the_published_one():
    frame = noise(4000, features=1).assign(bought=np.resize([-1, 1], 4000))
    row = report(frame, sequential=True).summary().iloc[0]
    rho2 = 1 / 400
    radius = np.sqrt(
        2 * (4000 * rho2 + 1) / (4000**2 * rho2) * np.log(np.sqrt(4000 * rho2 + 1) / 0.05)
    )
    assert row["high"] == pytest.approx(radius, rel=0.01)


@pytest.mark.parametrize("name", ["lin-ts", "lin-ucb-paper"])
def test_an_agent_that_has_seen_the_rows_gets_no_verdict(name):
    frame = noise(600)
    log = read(frame)
    agent = banditlab.make_agent(name, log.observation_space, log.action_space, seed=0)
    agent.update_batch(log.contexts, log.actions, log.rewards)
    for copy in (frame, frame.sample(frac=1, random_state=0), frame[:100]):
        found = report(copy, {"ours": agent})
        assert "learned from rows" in found.cautions[0] and "no verdict on ours" in found.verdict
    assert not report(noise(600, seed=1), {"ours": agent}).cautions


def test_equal_rows_prove_nothing_where_contexts_are_few():
    first, second = (campaign(seed=seed).drop(columns="balance") for seed in (0, 1))
    agent = banditlab.fit("lin-ts", read(first), progress=False)
    assert not report(second, agent).cautions and report(first[::-1][:1000], agent).cautions


def test_the_best_of_many_equal_arms_beats_no_one():
    arms = [f"arm{index}" for index in range(34)]
    verdicts = [report(noise(3000, seed, arms, 1), "uniform").verdict for seed in range(8)]
    assert not any("less than always" in verdict for verdict in verdicts)
    frame = noise(features=1)
    frame.loc[0, ["offer", "chance", "bought"]] = "once", 0.001, 1
    assert "always once" not in report(frame, {"ours": ["a"] * 1000}).verdict


def rollout(rows=3000):
    """The new offer is better, but it spreads while the base rate falls."""
    rng, time = np.random.default_rng(0), np.linspace(0, 1, rows)
    is_new = rng.random(rows) < (share := 0.1 + 0.8 * time)
    return noise(rows, features=1).assign(
        day=pd.Timestamp("2024-03-04") + pd.to_timedelta((28 * time).astype(int), "D"),
        offer=np.where(is_new, "new", "old"),
        chance=np.where(is_new, share, 1 - share),
        bought=(rng.random(rows) < 0.75 - 0.7 * time + 0.1 * is_new) * 1,
    )


def test_fit_allows_for_a_rollout():
    frame = rollout()
    assert frame.groupby("offer")["bought"].mean().idxmax() == "old"
    agent = banditlab.fit("lin-ts", read(frame), progress=False)
    predicted = agent.predict(agent.encoder.transform(frame))[0].mean(axis=0)
    assert predicted == pytest.approx([0.5, 0.4], abs=0.04)


def test_one_propensity_for_actions_that_follow_something_gets_no_verdict():
    frame, rng = noise(2000), np.random.default_rng(0)
    follows = np.where(rng.random(2000) < np.where(frame["x2"].abs() > 0.67, 0.8, 0.2), "a", "b")
    assert "values of 'x2'" in cautions(frame.assign(offer=follows))
    rolled = rollout().assign(chance=0.5)
    assert "some of 'day'" in cautions(rolled.sample(frac=1, random_state=0))
    assert "stretch of the rows" in cautions(rolled.drop(columns="day"))
    assert set(report(frame.assign(offer=follows)).summary()["verdict"]) == {"invalid"}
    assert not cautions(rollout()) and not cautions(frame.sort_values("offer"))


def shifted(rows=1500):
    """The better offer is a, and for the last fifth b."""
    frame, is_late = noise(rows, features=1), np.arange(rows) >= 0.8 * rows
    return frame.assign(bought=((frame["offer"] == "b") == is_late) * 1, when=np.arange(rows) // 10)


def test_evaluate_scores_the_agent_that_fit_would_give():
    found = report(shifted().drop(columns="when"), "lin-ts,memory=200").summary()
    assert found["value"][0] == pytest.approx(0.2, abs=0.05)


def test_with_time_a_policy_learns_only_from_the_past():
    frame = shifted().sample(frac=1, random_state=0)
    found = report(frame, "lin-ts", {"time": "when"}, folds=4)
    assert found.summary()["value"][0] == pytest.approx(0.75, abs=0.05)
    lifts = found.plot_over_time().get_lines()[1].get_ydata()
    assert lifts[0] > 30 and lifts[-1] < -30
    log = contents(
        read(users().assign(when=lambda x: np.arange(len(x))), unit="user_id", time="when")
    )
    for learned, scored in forward(log, log.units, 3, seed=0):
        assert log.times[learned].max() < log.times[scored].min()
        assert not set(log.units[learned]) & set(log.units[scored])


@pytest.mark.parametrize(
    ("cells", "problem"),
    [
        (["13/02/2024", "01/03/2024"], None),
        (["2024-02-13T23:30:00+00:00", "2024-03-01 08:00"], None),
        ([1707867000, 1709280000], None),
        (["01/02/2024", "02/01/2024"], "either number may be the month"),
        (["2024-02-13", "soon"], "'soon' in data row 2"),
        (["2024-02-13", None], "missing in data row 2"),
    ],
)
def test_times(cells, problem):
    frame = noise(100).assign(when=cells * 50)
    if problem:
        with pytest.raises(ValueError, match=problem):
            read(frame, time="when")
    else:
        assert "from 2024-02-13 to 2024-03-01" in str(report(frame, read_with={"time": "when"}))


def test_a_reordered_series_is_matched_or_refused(tmp_path):
    frame = campaign()
    best = pd.Series(np.take(ARMS, means(frame).argmax(axis=1)))
    right = report(frame, best).summary()["value"][0]

    def resorted(rows):
        return rows["age"].sort_values().map(lambda age: "coupon" if age < 40 else "email")

    assert report(frame, resorted).summary()["value"][0] == pytest.approx(right)
    order = frame.sort_values("age").index
    frame.loc[order].to_csv(tmp_path / "log.csv", index=False)
    with pytest.raises(ValueError, match="reset_index"):
        report(tmp_path / "log.csv", best.loc[order])


def test_a_reward_model_is_matched_by_name():
    frame = campaign()
    model = pd.DataFrame(means(frame), columns=ARMS)[ARMS[::-1]].sort_values("email")
    found = evaluate(read(frame), [], estimator="dm", reward_model=model)["value"][2:]
    assert found.tolist() == pytest.approx(means(frame).mean(axis=0))


def restricted(rows=2400):
    """Only the young can get a coupon."""
    frame = campaign(rows, chances=[1 / 3] * 3).query("age < 40 or offer != 'coupon'")
    is_young = frame["age"] < 40
    lists = np.where(is_young, "call|coupon|email", "call|email")
    return frame.assign(chance=np.where(is_young, 1 / 3, 1 / 2), offered=lists)


def test_a_replay_warns_of_an_arm_that_was_withheld():
    frame = restricted()
    assert "never to get the arm 'coupon'" in banditlab.LogEnv(read(frame, drop="offered")).caution(
        9
    )
    env = banditlab.LogEnv(read(frame, available="offered"))
    assert env.caution(9) is None
    context, info = env.reset(seed=0)
    for _ in range(50):
        assert info["action_mask"].tolist() == [1, context[0] < 40, 1]
        context, *_, info = env.step(gymnasium.spaces.Discrete(3).sample(info["action_mask"]))


@pytest.mark.parametrize(
    "spell",
    [str, lambda x: x.split("|"), lambda x: str(x.split("|")), lambda x: x.replace("|", " ")],
)
def test_policies_keep_to_the_available_arms(spell):
    frame = restricted().assign(offered=lambda x: x["offered"].map(spell))
    found = report(frame, {"learned": "lin-ts"}, {"available": "offered"}, folds=2)
    table, truth = found.summary().set_index("policy"), means(frame)
    assert not found.cautions
    assert table.loc["learned", "low"] < truth.max(axis=1).mean() < table.loc["learned", "high"]
    assert table.loc["uniform", "value"] == pytest.approx(frame["bought"].mean())


def test_an_arm_that_was_not_available_is_refused():
    frame = restricted()
    with pytest.raises(ValueError, match="'coupon', which was not available"):
        report(frame, {"ours": ["coupon"] * len(frame)}, {"available": "offered"})
    with pytest.raises(ValueError, match="lists only"):
        read(frame.assign(offered="call|email"), available="offered")


def test_weights_undo_sampling():
    frame = campaign(6000)
    kept = frame[(frame["bought"] == 1) | (frame.index % 5 == 0)]
    kept = kept.assign(n=np.where(kept["bought"], 1, 5))
    found = report(kept, read_with={"weight": "n"})
    repeated = report(kept.loc[kept.index.repeat(kept["n"])].drop(columns="n")).summary()
    assert not found.cautions
    assert found.summary()["value"].tolist() == pytest.approx(repeated["value"].tolist())
    agent = banditlab.fit("lin-ts", read(kept, weight="n"), progress=False)
    predicted = agent.predict(agent.encoder.transform(frame))[0].mean(axis=0)
    assert predicted == pytest.approx(means(frame).mean(axis=0), abs=0.04)


def test_heavy_tails_draw_a_caution():
    revenue = np.random.default_rng(0).normal(size=1000)
    assert "heavy-tailed" in cautions(noise().assign(bought=np.exp(2.5 * revenue)))
    assert not cautions(noise().assign(bought=np.exp(0.8 * revenue)))


def test_real_logs_draw_no_false_caution(data_folder):
    email = {"action": "segment", "propensity": 1 / 3, "drop": ["conversion", "spend"]}
    items = {"action": "item_id", "reward": "click", "propensity": "propensity_score"}
    for path, columns in [
        ("hillstrom/hillstrom.csv.gz", email | {"reward": "visit"}),
        ("obd/random_men.csv.gz", items),
        ("obd/bts_men.csv.gz", items),
    ]:
        with warnings.catch_warnings(action="error", category=UserWarning):
            log = banditlab.read_log(data_folder / path, **columns)
            banditlab.evaluate(log, "uniform", estimator="ips", folds=2, progress=False)


def noise_log(rows, columns, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(rows, columns))).add_prefix("x")
    return frame.assign(offer=rng.choice(2, rows), chance=0.5, bought=rng.random(rows) < 0.3), rng


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("form", ["after a join", "with a row id as the unit"])
def test_copies_that_differ_in_one_column_are_found(form):
    frame, rng = noise_log(300, 20)
    frame = frame.loc[frame.index.repeat(3)].assign(other=rng.random(900))
    log = read(frame, **({} if form == "after a join" else {"unit": "other"}))
    report = banditlab.evaluate(log, "lin-ts", estimator="snips", progress=False)
    assert "300 groups" in report.verdict and report.summary()["lift_low"][0] < 0


def test_a_dropped_column_that_is_named_like_a_unit_is_used():
    frame = noise_log(600, 1)[0].assign(user_id=np.arange(600) // 5)
    assert "'user_id'" in words(frame, drop="user_id")


@pytest.mark.filterwarnings("ignore:no propensity")
def test_estimated_propensities_follow_the_time():
    rng, day = np.random.default_rng(0), np.arange(6000) // 200
    offer = rng.random(6000) < 0.1 + 0.8 * day / 29
    frame = pd.DataFrame(
        {"day": day, "offer": 1 * offer, "bought": rng.random(6000) < 0.6 - 0.5 * day / 29}
    )
    log = banditlab.read_log(frame, action="offer", reward="bought", time="day")
    values = banditlab.evaluate(log, [], estimator="snips").summary()["value"]
    assert values.to_numpy() == pytest.approx(0.35, abs=0.03)


def test_a_reordered_series_whose_index_repeats_is_refused():
    frame = pd.concat([noise_log(20, 1, seed)[0] for seed in (0, 1)])
    with pytest.raises(ValueError, match="index repeats"):
        banditlab.evaluate(read(frame), (1 * (frame["x0"] > 0)).sort_values(), estimator="snips")


@pytest.mark.parametrize(
    "cells", [("Jan-24", "Dec-23"), ("24-01-31", "24-02-01"), (31012024, 1022024)]
)
def test_dates_whose_order_would_be_a_guess_are_refused(cells):
    with pytest.raises(ValueError, match="2024-03-31"):
        read(noise_log(20, 1)[0].assign(when=list(cells) * 10), time="when")
