"""Arms with features and the top k: environments, runs and logs."""

from functools import partial

import gymnasium
import numpy as np
import pandas as pd
import pytest

import banditlab

run = partial(banditlab.run, seeds=1, jobs=1, progress=False)
RNG = np.random.default_rng(0)
SIZES = RNG.integers(2, 6, 300)
LONG = pd.DataFrame({"visit": np.repeat(range(300), SIZES)}).assign(
    city=np.repeat(RNG.choice(["Oslo", "Rome"], 300), SIZES),
    warmth=RNG.normal(size=SIZES.sum()),
    colour=RNG.choice(["red", "blue"], SIZES.sum()),
    rating=lambda rows: rows["warmth"] * np.where(rows["city"] == "Oslo", 1, -1),
)
GROUPED = {"group": "visit", "reward": "rating"}


def test_a_long_table_is_played_saved_and_reported(tmp_path, command):
    env = banditlab.GroupedTableEnv(LONG.sample(frac=1, random_state=0), **GROUPED)
    assert "300 rounds of 2 to 5 candidates" in env.describe() and "context: city" in env.describe()
    settings = {"steps": 250, "top": 3, "delay": 5, "save_agents": True, "out": tmp_path}
    run("lin-ts", {"coats": env}, **settings)
    command("report", str(tmp_path))
    results = banditlab.load_results(tmp_path)
    assert "shows 3 arms" in (tmp_path / "report.html").read_text("utf-8")
    assert results.to_frame()["regret"][150:].mean() < 0.03
    assert results.to_frame()["action in place 3"].isna().any()
    agent, offer = results.agent(), pd.DataFrame({"warmth": [0, 2, -2], "colour": "red"})
    assert agent.rank(agent.encoder.transform(offer.assign(city="Rome"))[0], 3) == [2, 0, 1]
    with pytest.raises(ValueError, match="one round, which agree in: city"):
        agent.encoder.transform(LONG[:30])
    banditlab.check_agent("lin-ts", env)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (LONG.assign(visit=range(len(LONG))), "has 1 row"),
        (LONG.drop(columns=["warmth", "colour"]), "no feature varies"),
        (LONG.assign(rating=LONG["rating"].mask(LONG.index == 4)), "missing in data row 5"),
        (LONG.assign(visit=LONG["visit"].mask(LONG.index == 4)), "missing in data row 5"),
    ],
)
def test_a_bad_long_table_is_explained(table, message):
    with pytest.raises(ValueError, match=message):
        banditlab.GroupedTableEnv(table, **GROUPED)


@pytest.mark.parametrize(("lifetime", "share"), [(0, 0), (1, 1), (4, 0.25)])
def test_catalogue_items_retire_at_their_rate(lifetime, share):
    env = gymnasium.make("banditlab/Catalogue-v0", lifetime=lifetime, features=0)
    items = np.array([env.reset(seed=0)[0]["arms"], *(env.step(0)[0]["arms"] for _ in range(99))])
    assert (items[1:] != items[:-1]).mean() == pytest.approx(share, abs=0.03)


class Steps(banditlab.BanditEnv):
    def __init__(self):
        super().__init__(gymnasium.spaces.Discrete(1), arms=4)

    def sample_context(self, rng):
        return 0

    def expected_rewards(self, context):
        return [1, 2, 4, 8]

    def sample_rewards(self, expected, rng):
        return expected + 100


class Fixed:
    def __init__(self, observation_space, action_space, ranking=(2, 0)):
        self.ranking, self.told = ranking, []

    def act(self, context):
        return 0

    def rank(self, context, k):
        return self.ranking

    def update(self, context, action, reward):
        self.told.append((action, reward))


def test_regret_is_against_the_best_k():
    results = run(Fixed, Steps, steps=3, top=2, delay=1, save_agents=True)
    row = results.to_frame().iloc[0]
    assert row[["reward", "regret", "uniform_mean"]].tolist() == [205, 12 - 5, 7.5]
    assert results.agent().told == [(2, 104), (0, 101)] * 2
    drifted = run(Fixed, banditlab.Drift(Steps(), at=0), steps=1, top=2).to_frame()
    assert drifted[["reward", "regret"]].iloc[0].tolist() == [210, 2]


@pytest.mark.parametrize(
    ("agent", "env", "message"),
    [
        (partial(Fixed, ranking=(1, 1)), Steps, "not 2 different"),
        ("agents/running_mean.py:RunningMean", Steps, "needs rank"),
        ("lin-ts", "CartPole-v1", "what every arm pays"),
        ("lin-ts", gymnasium.wrappers.TransformReward(Steps(), np.negative), "agree with"),
    ],
)
def test_what_cannot_show_several_arms_says_so(agent, env, message):
    with pytest.raises(ValueError, match=message):
        run(agent, env, steps=3, top=2)


ITEMS = pd.DataFrame({"item": [f"coat {n}" for n in range(12)], "warmth": np.linspace(-1, 1, 12)})


def logged(rows=600):
    shown, city = RNG.integers(1, 11, rows), RNG.choice(["Oslo", "Rome"], rows)
    frame = pd.DataFrame({"city": city, "item": ITEMS["item"].to_numpy()[shown]})
    return frame.assign(reward=ITEMS["warmth"].to_numpy()[shown] * np.where(city == "Oslo", 1, -1))


def test_a_log_with_arm_features_values_arms_that_it_never_played():
    log = banditlab.read_log(logged(), action="item", propensity=0.1, arm_features=ITEMS[::-1])
    agent = banditlab.fit("lin-ucb", log)
    assert agent.choose([{"city": "Oslo"}, {"city": "Rome"}]) == ["coat 11", "coat 0"]
    found = banditlab.evaluate(log, "lin-ts", reward_model="lin-ts", folds=2).summary()
    assert found["value"][0] > found["high"][1]
    assert (banditlab.explain(agent, log).summary()["reward_lost"] > 0.3).all()
    played = banditlab.read_log(logged(), action="item", propensity=0.1, arm_features=ITEMS[1:11])
    assert banditlab.evaluate(played, agent, estimator="snips").summary()["value"][0] > 0.8
    assert run(agent.__class__, banditlab.LogEnv(played), steps=50).to_frame()["reward"].any()
    with pytest.raises(ValueError, match="unknown arm 'coat 1'"):
        banditlab.read_log(logged(), action="item", propensity=0.1, arm_features=ITEMS[2:])
    with pytest.raises(ValueError, match="several rows"):
        banditlab.read_log(logged(), action="item", arm_features=pd.concat([ITEMS, ITEMS]))


def test_a_feature_of_only_two_arms_is_still_explained():
    frame = logged().query("item in ['coat 1', 'coat 10']")
    log = banditlab.read_log(frame, action="item", propensity=0.5, arm_features=ITEMS.loc[[1, 10]])
    assert (banditlab.explain(banditlab.fit("lin-ts", log), log).summary()["reward_lost"] > 0).all()


def test_a_long_table_warns_of_a_column_that_gives_the_reward_away():
    with pytest.warns(UserWarning, match="'liked' gives the reward away"):
        banditlab.GroupedTableEnv(LONG.assign(liked=2 * LONG["rating"]), **GROUPED)


def test_decide_takes_tomorrows_arms(command):
    logged().to_csv("log.csv", index=False), ITEMS.to_csv("items.csv", index=False)
    flags = "--action", "item", "--arm-features"
    command("fit", "log.csv", *flags, "items.csv", "--agent", "lin-ucb", "--out", "a.agent")
    pd.DataFrame({"item": ["parka", "vest"], "warmth": [0.9, -0.9]}).to_csv("new.csv")
    pd.DataFrame({"city": ["Rome", "Oslo"]}).to_csv("rows.csv", index=False)
    command("decide", "a.agent", "rows.csv", *flags, "new.csv", "--floor", "0", "--out", "d.csv")
    assert "CSV, TSV" in command("decide", "a.agent", "rows.csv", "--out", "d.xlsx", status=2).err
    assert pd.read_csv("d.csv")["item"].tolist() == ["vest", "parka"]


def test_a_named_arm_can_be_added_for_a_later_log():
    frame = logged()
    first = banditlab.read_log(frame[frame["item"] != "coat 10"], action="item", propensity=0.1)
    agent = banditlab.fit("lin-ucb", first)
    with pytest.raises(ValueError, match="already"):
        agent.add_arm("coat 2")
    assert agent.add_arm("coat 10") == 9
    agent = banditlab.fit(agent, banditlab.read_log(frame, action="item", propensity=0.1))
    assert agent.choose({"city": "Oslo"}) == "coat 10"


def test_the_table_of_arms_has_a_tables_options_and_encoding():
    items = ITEMS.assign(look=list(RNG.normal(size=(12, 3))))
    named = {"action": "item", "propensity": 0.1}
    log = banditlab.read_log(logged(), **named, arm_features=items, drop="look")
    assert log.encoder.arms.feature_names == ["warmth"]
    many = pd.DataFrame({"item": [f"coat {n}" for n in range(60)], "made": 1e9 + RNG.random(60)})
    log = banditlab.read_log(logged(), **named, arm_features=many)
    assert len(np.unique(log.encoder.lasting)) == 60
