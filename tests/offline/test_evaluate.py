"""Estimates, their intervals, and the forms that a policy takes."""

import numpy as np
import pandas as pd
import pytest
from estimators.bandits import ips, snips
from logs import ARMS, campaign, evaluate, means, read

import banditlab

FRAME = campaign()
LOG, BEST = read(FRAME), means(FRAME).argmax(axis=1)


@pytest.mark.filterwarnings("ignore:poor overlap")
@pytest.mark.parametrize(
    ("options", "value"),
    [
        # The weights are 2, 2, 0 and 1, and the model's errors 0.5, -0.2, 0.6 and 1.2.
        ({"estimator": "ips"}, (2 * 1 + 1 * 2) / 4),
        ({"estimator": "snips"}, (2 * 1 + 1 * 2) / 5),
        ({"estimator": "dm"}, (0.5 + 0.3 + 0.1 + 0.7) / 4),
        ({"estimator": "dr"}, 0.4 + (2 * 0.5 - 2 * 0.2 + 1 * 1.2) / 4),
        ({"estimator": "ips", "clip": 1.5}, (1.5 * 1 + 1 * 2) / 4),
    ],
)
def test_a_case_worked_by_hand(options, value):
    frame = pd.DataFrame({"offer": list("abab"), "bought": [1, 0, 1, 2]})
    log = read(frame.assign(chance=[0.5, 0.25, 0.8, 0.5]))
    policy = [[1, 0], [0.5, 0.5], [0, 1], [0.5, 0.5]]
    model = [[0.5, 0.9], [0.4, 0.2], [0.4, 0.1], [0.6, 0.8]]
    row = evaluate(log, {"ours": policy}, reward_model=model, **options).loc["ours"]
    assert row["value"] == pytest.approx(value) and row["lift"] == pytest.approx(value - 1)
    assert (row["effective_rows"], row["largest_weight"]) == (pytest.approx(25 / 9), 2)
    assert row["low"] <= row["value"] <= row["high"]


@pytest.mark.parametrize(("name", "theirs"), [("ips", ips), ("snips", snips)])
def test_it_agrees_with_vw_estimators(name, theirs):
    policy, peer = np.random.default_rng(1).dirichlet([1, 1, 1], len(LOG)), theirs.Estimator()
    for row in zip(LOG.propensities, LOG.rewards, policy[range(1200), LOG.actions], strict=True):
        peer.add_example(*row)
    assert evaluate(LOG, policy, estimator=name)["value"].iloc[0] == pytest.approx(peer.get())


def test_the_known_values_of_real_logs(data_folder):
    path, later = data_folder / "hillstrom/hillstrom.csv.gz", ["conversion", "spend"]
    log = banditlab.read_log(path, action="segment", reward="visit", propensity=1 / 3, drop=later)
    arms = evaluate(log, [], estimator="snips")["value"][2:]
    assert arms.tolist() == pytest.approx([0.18276, 0.10617, 0.15140], abs=5e-6)
    columns = {"action": "item_id", "reward": "click", "propensity": "propensity_score"}
    uniform = {"ours": np.full((10_000, 34), 1 / 34)}
    for name, estimator, value, rows in [
        ("random", "ips", 0.0046, 10_000),
        ("bts", "ips", 0.0030086, 655.7),
        ("bts", "snips", 0.0031894, 655.7),
    ]:
        log = banditlab.read_log(data_folder / f"obd/{name}_men.csv.gz", **columns)
        row = evaluate(log, uniform, estimator=estimator).loc["ours"]
        assert row[["value", "effective_rows"]].tolist() == pytest.approx([value, rows], rel=1e-4)
        assert row["low"] < 0.0046 < row["high"] < 0.01


@pytest.mark.filterwarnings("error", "ignore::ResourceWarning")
def test_every_form_of_one_policy_has_one_value():
    names, one_hot = np.take(ARMS, BEST), np.eye(3)[BEST]
    forms = {
        "probabilities": one_hot,
        "named columns": pd.DataFrame(one_hot, columns=ARMS)[ARMS[::-1]],
        "names": names.tolist(),
        "sorted series": pd.Series(names).sort_values(),
        "indices": BEST,
        "column": "advice",
        "function": lambda rows: np.where(rows["age"] < 40, "coupon", "email"),
    }
    found = evaluate(read(FRAME.assign(advice=names), drop="advice"), forms)[: len(forms)]
    assert np.ptp(found["value"]) < 1e-12
    assert found["low"].iloc[0] < means(FRAME).max(axis=1).mean() < found["high"].iloc[0]


def test_the_logged_policy_has_a_narrow_lift_over_itself():
    log = read(campaign(chances=[1 / 3] * 3))
    row = evaluate(log, []).loc["uniform"]
    assert row["lift_high"] - row["lift_low"] < row["high"] - row["low"]
    assert evaluate(log, [], estimator="ips").loc["uniform", "lift_high"] == 0


def test_a_function_is_not_shown_the_outcome():
    seen = []
    evaluate(read(FRAME, drop="balance"), lambda rows: seen.extend(rows) or BEST, estimator="ips")
    assert seen == ["age", "city"]


def test_a_learned_policy_gets_a_plain_verdict():
    report = banditlab.evaluate(LOG, "bbb-thompson", folds=3, progress=False)
    assert report.summary()["policy"].tolist()[:4] == [
        "bbb-thompson",
        "logged",
        "uniform",
        "always call",
    ]
    assert report.verdict.count("bbb-thompson would have earned more") == 2
    noise = read(FRAME.assign(bought=np.arange(len(FRAME)) % 2))
    assert banditlab.evaluate(noise, BEST, estimator="snips").verdict.count("cannot tell") == 2


class Memoriser:
    def __init__(self, observation_space, action_space):
        self.paid = {}

    def act(self, context):
        return self.paid.get(context.tobytes(), 0)

    def update(self, context, action, reward):
        if reward:
            self.paid[context.tobytes()] = action


def test_a_policy_is_never_scored_on_its_own_rows():
    found = evaluate(LOG, {"learned": Memoriser, "told": banditlab.fit(Memoriser, LOG)})
    assert found.loc["learned", "value"] < 0.2 and found.loc["told", "value"] > 0.5
    with pytest.raises(ValueError, match="fitted on this very log"):
        evaluate(LOG, banditlab.fit("lin-ts", LOG))


def test_evaluating_an_agent_leaves_it_alone_and_matches_columns_by_name():
    agent, twin = (banditlab.fit("lin-ts", read(campaign(seed=1))) for _ in range(2))
    found = evaluate(read(FRAME[FRAME.columns[::-1]]), {"ours": agent}, estimator="ips")
    probabilities = twin.decide(twin.encoder.transform(FRAME), floor=0).probabilities
    expected = evaluate(LOG, {"ours": probabilities}, estimator="ips")
    assert found.loc["ours", "value"] == pytest.approx(expected.loc["ours", "value"])
    assert (
        agent._acting.random() == banditlab.fit("lin-ts", read(campaign(seed=1)))._acting.random()
    )


@pytest.mark.filterwarnings("ignore:poor overlap")
@pytest.mark.parametrize("estimator", ["ips", "snips", "dm", "dr"])
def test_intervals_hold_where_a_t_interval_fails(estimator):
    """About one reward is seen for the rare arm, and the reward model is wrong."""
    rng, covered = np.random.default_rng(0), []
    for _ in range(30):
        is_rare = rng.random(1000) < 0.03
        frame = pd.DataFrame({"offer": is_rare * 1, "chance": np.where(is_rare, 0.03, 0.97)})
        log = read(frame.assign(bought=rng.random(1000) < np.where(is_rare, 0.04, 0.01)))
        found = evaluate(log, [], estimator=estimator, reward_model=np.full((1000, 2), 0.01))
        covered.append(found.loc["always 1", "low"] <= 0.04 <= found.loc["always 1", "high"])
        assert found.loc["always 0", "high"] < 0.03
    assert np.mean(covered) >= 0.93


def test_choices_that_the_log_never_makes_widen_the_interval():
    is_young = FRAME["age"] < 40
    frame = FRAME[~is_young | (FRAME["offer"] == "email")]
    log = read(frame.assign(chance=frame["chance"].mask(is_young, 1)))
    report = banditlab.evaluate(log, {"ours": ["coupon"] * len(log)}, reward_model="lin-ts")
    assert "never to make about" in report.verdict
    found = report.summary().set_index("policy")
    assert found.loc["ours", "high"] > means(frame)[:, 1].mean() > found.loc["ours", "value"] + 0.1


def test_few_effective_rows_and_wrong_propensities_are_named():
    log = read(campaign(chances=(0.01, 0.49, 0.5)))
    assert "effective rows of" in banditlab.evaluate(log, ["call"] * 1200, estimator="ips").verdict
    with pytest.warns(UserWarning, match="sample ratio mismatch: 'email'"):
        evaluate(read(FRAME, propensity=1 / 3), "uniform", estimator="ips")


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (np.full((1200, 3), 0.3), "sum to 1, but in row 1"),
        (np.tile([1.5, -0.5, 0], (1200, 1)), "at least 0"),
        (np.full((1200, 3), np.nan), "row 1"),
        (np.full((1200, 4), 0.25), "4 columns"),
        (np.full((12, 3), 1 / 3), "1,200 rows"),
        (["email"] * 1199 + ["fax"], "row 1200 it plays the arm 'fax', which the log never did"),
        (["email", None] * 600, "missing in row 2"),
        (pd.DataFrame({"email": [0.5] * 1200, "fax": 0.5}), "'fax', which the log never did"),
        ("bbb-tompson", "did you mean"),
    ],
)
def test_a_bad_policy_is_named(policy, message):
    with pytest.raises(ValueError, match=f"policy 'ours': .*{message}"):
        evaluate(LOG, {"ours": policy})


def test_an_arm_that_is_listed_but_never_played():
    log = read(FRAME, arms=[*ARMS, "fax"])
    assert "always fax" not in evaluate(log, "lin-ts").index
    with pytest.raises(ValueError, match="'fax', which the log never did"):
        evaluate(log, np.full((1200, 4), 0.25))


def test_the_report_shows_labels_as_text(tmp_path):
    report = banditlab.evaluate(LOG, {"<b>$x$": BEST}, estimator="ips")
    report.save_report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "&lt;b&gt;$x$ would have earned more" in page and "<b>" not in page
    assert report.plot().get_yticklabels()[0].get_text() == "<b>$x$"
