"""Reading logs."""

import numpy as np
import pandas as pd
import pytest
from logs import ARMS, campaign, read

import banditlab

pytestmark = pytest.mark.filterwarnings("error", "ignore::ResourceWarning")
FRAME = campaign(60)
CLEAN = FRAME.to_csv(index=False)
SAVED = {
    "German": FRAME.to_csv(index=False, sep=";", decimal=",").encode("cp1252"),
    "UTF-16": FRAME.to_csv(index=False, sep="\t").encode("utf-16"),
    "index": FRAME.to_csv(),
    "title and totals": f"Spring campaign\n\n{CLEAN}\n,,,,,\nTotal,,,,,31\n",
    "percentages": FRAME.assign(chance=FRAME["chance"].map("{:.0%}".format)).to_csv(index=False),
    "yes and no": FRAME.assign(bought=np.take(["No", "Yes"], FRAME["bought"])).to_csv(index=False),
    "booleans": FRAME.astype({"bought": bool}).to_csv(index=False),
    "headings": CLEAN.replace("offer,chance,bought", " Offer ,CHANCE,Bought"),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_log_as_people_save_it_reads_as_the_clean_one(way, tmp_path):
    content = SAVED[way]
    (tmp_path / "log.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    log, clean = read(tmp_path / "log.csv"), read(FRAME)
    assert log.arm_names == ARMS and log.encoder.feature_names == clean.encoder.feature_names
    assert np.take(ARMS, log.actions).tolist() == FRAME["offer"].tolist()
    np.testing.assert_array_equal(log.rewards, FRAME["bought"])
    np.testing.assert_array_equal(log.propensities, FRAME["chance"])
    np.testing.assert_array_equal(log.contexts, clean.contexts)


@pytest.mark.parametrize(
    ("column", "cell", "message"),
    [
        ("chance", 0, "'chance' is 0 in {}"),
        ("chance", 1.5, "'chance' is 1.5 in {}"),
        ("chance", None, "'chance' is missing in {}"),
        ("bought", None, "'bought' is missing in {}"),
        ("bought", "maybe", "{} has 'maybe'"),
        ("bought", np.inf, "inf in {}"),
        ("offer", None, "'offer' is missing in {}"),
        ("offer", "Email", "both 'Email' and 'email'"),
    ],
)
def test_a_bad_cell_is_named_with_its_row(column, cell, message, tmp_path):
    frame = FRAME.astype({column: object})
    frame.loc[7, column] = cell
    frame.to_csv(tmp_path / "log.csv", index=False)
    for table, place in ((frame, "data row 8"), (tmp_path / "log.csv", "line 9")):
        with pytest.raises(ValueError, match=message.format(place)):
            read(table)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"propensity": 0}, "above 0"),
        ({"propensity": "3/2"}, "at most 1"),
        ({"reward": "bougt"}, "did you mean 'bought'"),
        ({"reward": "offer"}, "named twice"),
        ({"arms": ["call", "coupon"]}, r"data row \d+, the unknown arm 'email'"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        read(FRAME, **options)


def test_numbered_arms_sort_by_value_and_no_context_is_needed():
    log = banditlab.read_log(pd.DataFrame({"action": [10, 9, 2.0], "reward": 1}), propensity="1/3")
    assert log.arm_names == ["2", "9", "10"] and log.actions.tolist() == [2, 1, 0]
    assert log.propensities.tolist() == [1 / 3] * 3 and "no context" in log.describe()


def test_propensities_are_estimated_with_a_warning():
    frame = campaign(3000)
    is_shown = np.random.default_rng(1).random(3000) < (
        shown := np.where(frame["age"] < 40, 0.8, 0.3)
    )
    frame["offer"], frame["chance"] = is_shown * 1, np.where(is_shown, shown, 1 - shown)
    with pytest.warns(UserWarning, match="it is estimated"):
        log = read(frame.drop(columns="chance"), propensity=None)
    assert np.abs(log.propensities - frame["chance"]).mean() < 0.07


@pytest.mark.parametrize(
    ("later", "message"),
    [
        (lambda log, rng: log["bought"] * rng.lognormal(size=len(log)), "gives the reward away"),
        (lambda log, rng: log["bought"] * (rng.random(len(log)) < 0.1), "gives the reward away"),
        (lambda log, rng: log["offer"].map(len), "only renames the action"),
    ],
)
def test_a_column_known_only_afterwards_is_left_out_or_with_no_propensities_named(later, message):
    frame = campaign()
    frame["later"] = later(frame, np.random.default_rng(0))
    with pytest.warns(UserWarning, match=f"'later' {message}|no propensity") as caught:
        assert "later" in read(frame.drop(columns="chance"), propensity=None).encoder.feature_names
    assert any(message in str(warning.message) for warning in caught)
    assert "later" not in read(frame).encoder.feature_names


@pytest.mark.parametrize("columns", [["age", "offer", "bought"], ["age", "chance", "bought"]])
def test_a_table_that_looks_like_a_log_points_here(columns):
    with pytest.warns(UserWarning, match="looks like a log.*banditlab evaluate"):
        banditlab.TableEnv(FRAME[columns], label="bought")
