"""Outcomes, budgets, and results that can be sliced."""

from functools import partial

import gymnasium
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import banditlab
from banditlab.harness.results.report import render_report

run = partial(banditlab.run, steps=20, seeds=3, jobs=1, progress=False)


class Shop(banditlab.BanditEnv):
    def __init__(self):
        super().__init__(gymnasium.spaces.Box(0, 1, (1,)), arms=2)

    def sample_context(self, rng):
        return rng.random(1, np.float32)

    def expected_rewards(self, context):
        return [1, 3]

    def expected_outcomes(self, context):
        return {"cost": [0, 8]}


class Every:
    """It plays the second arm once in so many rounds."""

    def __init__(self, observation_space, action_space, period=1):
        self.period, self.rounds, self.told = period, 0, []

    def act(self, context):
        self.rounds += 1
        return int(self.rounds % self.period == 0)

    def update(self, context, action, reward, outcomes):
        self.told.append(outcomes)


def every(period):
    return {"target": Every, "period": period}


@pytest.fixture(autouse=True)
def closed_figures():
    yield
    plt.close("all")


def test_outcomes_reach_the_agent_the_folder_and_every_table_and_plot(tmp_path):
    agents = {"half": every(2), "all": every(1)}
    told = run(agents, Shop, save_agents=True, out=tmp_path).agent("half").told
    assert told == [{"cost": 0}, {"cost": 8}] * 10
    results = banditlab.load_results(tmp_path)
    summary = results.summary()[["cost_mean", "cost_low", "cost_high"]]
    assert summary.to_numpy().tolist() == [[80] * 3, [160] * 3]
    assert results.to_frame()["cost"].sum() == 3 * 240
    assert results.table(metric="cost", spread="none").iloc[:, 0].tolist() == ["80.0 **", "160.0"]
    assert results.compare("all", "half", metric="cost")["difference"].item() == 80
    assert results.paired_tests(metric="cost")["difference"].item() == -80
    assert results.ranks(metric="cost").index[0] == "half" != results.ranks().index[0]
    assert 160 in [line.get_ydata()[-1] for line in results.plot(metric="cost").lines]
    assert "cost" in render_report(results)


def test_regret_under_a_budget_is_against_the_best_policy_that_keeps_it():
    results = run("lin-ts", Shop, steps=400, seeds=1, budget={"cost": 2})
    (row,) = results.summary().to_dict("records")
    assert row["regret_mean"] + row["reward_mean"] == pytest.approx(400 * 1.5)
    assert 700 < row["cost_mean"] <= 816 and row["cost_budget"] == 2 and not row["over_budget"]
    assert " of 2" in repr(results) and " of 2" in results.table("markdown")


def test_overspending_never_looks_like_winning():
    results = run({"thrifty": "lin-ts,budget={cost=2}", "lavish": every(1)}, Shop, steps=200)
    thrifty, lavish = results.table().iloc[:, 0]
    assert thrifty.endswith("**") and lavish.endswith("[cost 8]")
    assert results.ranks().index[0] == "thrifty"
    assert "thrifty has the most reward within the budget" in render_report(results)


@pytest.mark.folder_plots
def test_one_command_goes_from_qualities_and_costs_to_a_plot_across_budgets(command, tmp_path):
    is_hard = np.arange(300) % 2
    table = pd.DataFrame({"hard": is_hard, "quality_a": 1 - is_hard, "quality_b": 1})
    table.assign(cost_a=0.001, cost_b=0.02).to_csv(tmp_path / "t.csv", index=False)
    flags = "--env routing,path=t.csv --budget cost=[0.004,0.012] --steps 300 --seeds 1 --out o"
    assert "cost a" in command("run", "--agent", "lin-ts", *flags.split()).out
    assert (tmp_path / "o/spending.png").stat().st_size
    spent, earned = banditlab.load_results(tmp_path / "o").plot_spending().lines[0].get_data()
    assert (np.array(spent) <= [0.00408, 0.01224]).all() and 0.55 < earned[0] < 0.7 < 0.9 < earned[
        1
    ]


def test_a_budget_for_an_outcome_that_never_comes_is_refused():
    with pytest.raises(ValueError, match=r"budget for 'price'.*cost"):
        run("lin-ts", Shop, budget={"price": 1})


def test_agents_are_compared_on_their_common_seeds_and_the_table_says_so():
    settings = {"env": "bernoulli,rates=[0.1,0.9]", "steps": 30}
    results = run({"few": "lin-ts"}, **settings).join(run({"many": "lin-ts"}, seeds=12, **settings))
    few, many = results.table(spread="none").iloc[:, 0]
    assert few.split()[0] == many.split()[0] and "the 3 common seeds of 12" in many
    assert few.endswith("*") and many.endswith("*")


class Stock(Shop):
    """Once the good arm has run out, the other is the best there is."""

    def reset(self, **arguments):
        self.left = 3
        return super().reset(**arguments)

    def expected_rewards(self, context):
        return [1, 3] if self.left > 0 else [0, 0]

    def step(self, action):
        found = super().step(action)
        self.left -= action
        return found


def test_reward_is_shown_where_regret_misleads():
    results = run({"hasty": every(1), "patient": every(6)}, Stock)
    assert results.summary()["regret_mean"].tolist() == [0, 30]
    table = results.table(spread="none")
    assert table.columns[0].endswith("(reward)") and table.iloc[:, 0].tolist() == [
        "9.00",
        "24.00 **",
    ]
    assert results.table(metric="regret").iloc[0, 0].endswith("**")


def test_results_are_selected_relabelled_and_joined(tmp_path):
    results = run({"a": every(2), "b": every(4)}, {"x": Shop, "y": Stock})
    part = results.select(agents="b", envs=["x"], seeds=[0, 2]).relabel({"b": "c"}, envs={"x": "z"})
    kept = part.totals()[["env", "agent", "seed", "regret"]].to_numpy().tolist()
    assert kept == [["z", "c", 0, 30], ["z", "c", 2, 30]] and part.missing().empty
    whole = results.select(agents="a").join(results.select(agents="b")).join(results)
    pd.testing.assert_frame_equal(whole.summary(), results.summary())
    for mistake, words in [
        (lambda: results.select(agents="c"), "unknown agent"),
        (lambda: results.relabel({"a": "b"}), "same label"),
        (lambda: results.join(run({"a": every(3)}, {"x": Shop})), "relabel"),
        (lambda: results.join(run({"d": every(3)}, {"x": Shop}, steps=9)), "steps"),
    ]:
        with pytest.raises(ValueError, match=words):
            mistake()


def test_regret_for_each_round():
    results = run(every(10**6), Shop, steps=500)
    assert np.allclose(results.curves(per_round=True), 2) and results.curves().iloc[-1, 0] == 1000
    assert results.plot(per_round=True).get_ylabel() == "Mean regret a round"


def test_a_grids_settings_are_columns():
    results = run("lin-ucb,grid={width=[0.5,2]}", "wheel,grid={delta=[0.3,0.9]}", seeds=1)
    for table in (results.summary(), results.totals()):
        pairs = table[["delta", "width"]].to_numpy().tolist()
        assert pairs == [[0.3, 0.5], [0.3, 2], [0.9, 0.5], [0.9, 2]]


def test_tuning_is_one_call():
    sizes = {"steps": 20, "seeds": 1, "report_seeds": 2, "jobs": 1}
    tuned = banditlab.tune(every(5), Shop, search={"period": [1, 9]}, trials=6, **sizes)
    assert tuned.options == {"period": 1}
    assert tuned.results.compare("tuned", "untuned")["difference"].item() == -32


def test_an_agent_keeps_its_colour_and_no_legend_covers_the_arms():
    results = run({"a": every(2), "b": every(4)}, Shop)

    def colour(ax):
        return next(x.get_color() for x in ax.lines if x.get_label() == "b")

    assert colour(results.plot()) == colour(results.select(agents="b").plot(metric="cost"))
    (ax := results.plot_arms(agent="a")).figure.canvas.draw()
    assert not ax.get_legend().get_window_extent().overlaps(ax.get_window_extent())


def test_a_column_has_one_number_of_decimals():
    results = run(["lin-ts", "uniform", "greedy"], "linear", steps=60)
    cells = results.table(spread="se").iloc[:, 0].str.findall(r"[\d,]+\.?(\d*)").sum()
    assert len(set(map(len, cells))) == 1


def test_an_environment_masks_arms_and_its_noise_reads_the_context():
    class Masked(Shop):
        def allowed_arms(self, context):
            return [True, context[0] > 0.5]

        def sample_rewards(self, expected, rng, context):
            return expected * context[0]

    rounds = run("lin-ts", Masked, steps=200, seeds=1).to_frame()
    second = rounds[rounds["action"] == 1]
    assert len(second) > 70 and 1.5 < second["reward"].min() < second["reward"].max() < 3
    assert set(rounds["best_mean"]) == {1, 3}
