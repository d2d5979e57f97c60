"""From a log to an agent, to decisions, and to the next log."""

import json

import gymnasium
import numpy as np
import pandas as pd
import pytest
from gymnasium.utils.env_checker import check_env
from logs import ARMS, campaign, means, read
from quick import BLIND, QUICK

import banditlab
from banditlab.agents import AGENTS
from banditlab.agents.registry import AS_PUBLISHED
from banditlab.envs.parity import draw_parity, is_odd

FRAME = campaign()
LOG = read(FRAME)
FLAGS = "--action", "offer", "--reward", "bought"


def test_fitting_on_clicks_beats_each_arms_average_and_the_best_arm():
    env, rng = gymnasium.make("banditlab/Clicks-v0").unwrapped, np.random.default_rng(0)
    env.reset(seed=100)
    contexts, arms = rng.normal(size=(22_000, 20)), rng.integers(6, size=20_000)
    truth = np.array(list(map(env.expected_rewards, contexts)))
    frame = pd.DataFrame(contexts).add_prefix("x")
    logged = frame[:20_000].assign(
        action=arms, reward=rng.random(20_000) < truth[range(20_000), arms]
    )
    log = banditlab.read_log(logged, propensity=1 / 6)
    agent, truth = banditlab.fit("bbb-thompson", log), truth[20_000:]
    fresh = agent.encoder.transform(frame[20_000:])
    averages = logged.groupby("action")["reward"].mean().to_numpy()
    assert (
        np.square(agent.predict(fresh)[0] - truth).mean() < 0.7 * np.square(averages - truth).mean()
    )
    assert np.vecdot(agent.decide(fresh).probabilities, truth).mean() > 1.1 * truth.mean(0).max()
    explained = banditlab.explain(agent, banditlab.read_log(logged[:1000], propensity=1 / 6))
    assert set(explained.summary()["column"][:5]) == set(frame.columns[:5])


def test_fitting_trains_the_network_until_it_knows_parity():
    rng = np.random.default_rng(0)
    signs, arms = draw_parity(2500, 4, 1, 4, rng), rng.integers(2, size=2500)
    frame = pd.DataFrame(signs).assign(action=arms, reward=arms == is_odd(signs))
    log = banditlab.read_log(frame, propensity=0.5)
    fitted = banditlab.fit("bbb-thompson", log).predict(log.contexts)[0][range(2500), log.actions]
    assert np.abs(fitted - log.rewards).mean() < 0.02


@pytest.mark.parametrize("name", AGENTS)
def test_every_agent_can_be_fitted_on_a_sorted_log(name):
    frame = campaign(500).sort_values(["offer", "bought"])
    options = QUICK[name] if name.endswith("-paper") else {}
    agent = banditlab.fit(
        {"target": name} | options if options else name, read(frame), progress=False
    )
    error = np.abs(agent.predict(agent.encoder.transform(FRAME))[0] - means(FRAME)).mean()
    assert error < (0.2 if name in BLIND or name in AS_PUBLISHED else 0.13)
    assert agent.choose({"age": 25, "city": "Oslo", "balance": 0}) in ARMS


def test_a_later_log_updates_a_copy_and_keeps_the_first():
    first = banditlab.fit("lin-ts", read(FRAME[FRAME["age"] < 40]))
    later = FRAME[FRAME["age"] >= 40]
    before = first.predict(contexts := first.encoder.transform(FRAME))[0]
    both = banditlab.fit(first, read(later[later.columns[::-1]]))
    np.testing.assert_array_equal(first.predict(contexts)[0], before)
    whole = banditlab.fit("lin-ts", LOG).predict(LOG.contexts)[0]
    np.testing.assert_allclose(both.predict(contexts)[0], whole, atol=0.01)
    with pytest.raises(ValueError, match=r"data row \d+, the unknown arm 'fax'"):
        banditlab.fit(first, read(later.replace({"offer": {"call": "fax"}})))


def test_a_log_longer_than_memory_warns():
    with pytest.warns(UserWarning, match="last 100 of the log's 1,200"):
        banditlab.fit("lin-ts,memory=100", LOG)


@pytest.mark.parametrize("style", [{}, {"sep": ";", "decimal": ","}], ids=["plain", "German"])
def test_decisions_and_rewards_are_the_next_log(command, style):
    FRAME.replace({"offer": {"coupon": "=10% off"}}).to_csv("campaign.csv", index=False)
    rows = campaign(300, seed=1)[["balance", "city", "age"]].assign(id="007", note="=1+1")
    rows.to_csv("tomorrow.csv", index=False, **style)
    command("fit", "campaign.csv", *FLAGS, "--agent", "lin-ts", "--out", "a.agent")
    command("decide", "a.agent", "tomorrow.csv", "--out", "made.csv")
    made = pd.read_csv("made.csv", dtype={"id": str}, **style)
    pd.testing.assert_frame_equal(made[rows.columns], rows.assign(note="'=1+1"))
    agent = banditlab.load_agent("a.agent")
    chances = agent.decide(agent.encoder.transform(rows)).probabilities
    arms = made["action"].str.lstrip("'").map(agent.arm_names.index)
    np.testing.assert_allclose(made["propensity"], chances[range(300), arms], rtol=1e-5)
    assert "'=10% off" in set(made["action"])

    made.assign(reward=made["age"] % 2).to_csv("next.csv", index=False, **style)
    command("fit", "next.csv", "--agent", "a.agent", "--out", "b.agent")
    assert banditlab.load_agent("b.agent")._rounds == 1500
    assert (
        "exists" in command("decide", "a.agent", "tomorrow.csv", "--out", "made.csv", status=2).err
    )
    assert (
        "'action' already" in command("decide", "a.agent", "made.csv", "--out", "x", status=2).err
    )


def test_the_commands_print_json_and_write_pictures(command, tmp_path):
    FRAME.assign(advice="email").to_csv("log.csv", index=False)
    flags = "--propensity", "chance", "--column", "advice", "--estimator", "snips"
    found = json.loads(command("evaluate", "log.csv", *FLAGS, *flags, "--json").out)
    assert found["policies"][0]["value"] == pytest.approx(
        FRAME.query("offer=='email'")["bought"].mean()
    )
    shown = command("evaluate", "log.csv", *FLAGS, *flags, "--plot", "p.pdf", "--report", "r.html")
    assert "advice would have earned more" in shown.out and "1,200 rows, 3 arms" in shown.err
    command("fit", "log.csv", *FLAGS, "--agent", "lin-ts", "--out", "a.agent")
    ranked = json.loads(command("explain", "a.agent", "log.csv", "--json", "--plot", "e.png").out)
    assert ranked[0]["column"] == "age" and len(ranked) == 3
    assert all((tmp_path / name).stat().st_size for name in ("p.pdf", "r.html", "e.png"))


def test_the_harness_keeps_a_log_with_true_propensities(tmp_path):
    settings = {"steps": 1500, "seeds": 1, "jobs": 1, "keep_log": True, "floor": 0.3}
    results = banditlab.run("lin-ucb", "blind,arms=3,rates=[0.2,0.8]", out=tmp_path, **settings)
    log = banditlab.load_results(tmp_path).log()
    np.testing.assert_array_equal(log.actions, results.to_frame()["action"])
    assert log.contexts.shape == (1500, 30) and log.propensities.min() == pytest.approx(0.1)
    arms = banditlab.evaluate(log, [], estimator="snips").summary()["value"][2:]
    assert sorted(arms) == pytest.approx([0.2, 0.5, 0.8], abs=0.1)
    with pytest.raises(ValueError, match="different experiment"):
        banditlab.run("lin-ucb", "blind,arms=3,rates=[0.2,0.8]", out=tmp_path, steps=1500)
    with pytest.raises(ValueError, match="needs decide"):
        banditlab.run(Always, "blind", **settings)


class Always:
    def __init__(self, observation_space, action_space):
        self.updates = 0

    def act(self, context):
        return 1

    def update(self, context, action, reward):
        self.updates += 1


def test_a_replayed_log_pays_what_the_policy_would_earn():
    """Coupons were mostly shown to the young, who like them, so their plain average is too high."""
    frame = pd.concat(
        [
            campaign(4000, 1, (0.1, 0.8, 0.1)).query("age < 40"),
            campaign(4000, 2, (0.4, 0.2, 0.4)).query("age >= 40"),
        ]
    )
    env = banditlab.LogEnv(read(frame))
    check_env(env, skip_render_check=True)
    assert f"about {len(frame) / 10:.0f} rows survive" in env.describe()
    with pytest.warns(UserWarning, match="rows survive"):
        results = banditlab.run(Always, env, steps=2000, seeds=1, jobs=1, save_agents=True)
    assert results.to_frame()["reward"].mean() == pytest.approx(0.4, abs=0.04)
    assert results.agent().updates == 2000
