import json

import numpy as np
import pandas as pd
import pytest
from gymnasium.spaces import Discrete
from scipy import stats

import banditlab
from banditlab.harness.results.folder import RunFolder


def run(agents="uniform", **settings):
    defaults = {"steps": 200, "seeds": 2, "jobs": 1, "progress": False}
    return banditlab.run(agents, **defaults | settings)


class Always:
    def __init__(self, observation_space, action_space, arm=0):
        self.arm = arm

    def act(self, context):
        return self.arm

    def update(self, context, action, reward):
        pass


def test_more_seeds_and_agents_extend_a_folder(tmp_path):
    run(out=tmp_path)
    written = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.parquet")}
    assert len(run(out=tmp_path, seeds=3).totals()) == 3
    assert list(run("greedy", out=tmp_path, seeds=1).summary()["agent"]) == ["greedy"]
    whole = banditlab.load_results(tmp_path).summary()
    assert whole[["agent", "seeds", "missing"]].values.tolist() == [
        ["uniform", 3, 0],
        ["greedy", 1, 0],
    ]
    assert len(pd.read_csv(tmp_path / "summary.csv")) == 2
    assert all(path.stat().st_mtime_ns == when for path, when in written.items())


def test_regret_matches_arithmetic():
    agents = {"never": Always, "always": {"target": Always, "arm": 1}, "uniform": "uniform"}
    summary = run(agents, steps=10_000, seeds=1).summary().set_index("agent")
    expected = {"never": 2.590, "always": 7.230, "uniform": 4.910}
    assert (summary["regret_mean"] / 10_000).to_dict() == pytest.approx(expected, rel=0.03)


def test_jobs_change_nothing(warm_workers):
    agents = ["eps-greedy", "bbb-thompson,fused=false,updates=0.05"]
    here, in_workers = (run(agents, seeds=1, jobs=jobs).to_frame() for jobs in (1, 2))
    pd.testing.assert_frame_equal(here, in_workers)


def test_agents_share_their_luck_and_seeds_do_not():
    frame = run(["uniform", "greedy"]).to_frame()
    best = frame.pivot(index="step", columns=["agent", "seed"], values="best_mean")
    assert best["uniform"].equals(best["greedy"])
    assert not best["uniform", 0].equals(best["uniform", 1])


def test_the_agents_stream_is_not_the_environments():
    class Coin(banditlab.BanditEnv):
        def __init__(self):
            super().__init__(Discrete(2), arms=2)

        def sample_context(self, rng):
            return int(rng.random() < 0.5)

        def expected_rewards(self, context):
            return np.eye(2)[context]

    class Guesser(Always):
        def __init__(self, observation_space, action_space, seed):
            self.rng = np.random.default_rng(seed)

        def act(self, context):
            return int(self.rng.random() < 0.5)

    assert 70 < run(Guesser, env=Coin).summary()["regret_mean"].item() < 130


def test_the_summary_is_the_frame_summarised():
    results = run(seeds=4, first_seed=7)
    finals = results.to_frame().groupby("seed")["cumulative_regret"].last()
    row = results.summary().iloc[0]
    assert finals.index.tolist() == [7, 8, 9, 10]
    assert (row.regret_worst, row.worst_seed) == (finals.max(), finals.idxmax())
    interval = stats.t.interval(0.95, 3, finals.mean(), finals.sem())
    assert (row.regret_low, row.regret_high) == pytest.approx(interval)
    assert np.isnan(run(seeds=1).summary()["regret_low"].item())


def test_the_plot_ends_at_the_summary(little_training):
    results = run(["uniform", "greedy,label='_$a^$'"], seeds=3)
    ax, summary = results.plot(log=True), results.summary()
    ax.figure.canvas.draw()
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["uniform", "_$a^$"]
    assert [line.get_ydata()[-1] for line in ax.lines] == pytest.approx(list(summary.regret_mean))
    band = ax.collections[0].get_paths()[0].vertices
    assert band[band[:, 0] == 200, 1].max() == pytest.approx(summary.regret_high[0])
    assert ax.get_yscale() == "log"


@pytest.mark.folder_plots
def test_the_folder_reads_back(tmp_path, little_training):
    agents = {"../=x": "uniform", "=1+1": "greedy"}
    run(agents, out=tmp_path / "out")
    loaded = banditlab.load_results(tmp_path / "out")
    pd.testing.assert_frame_equal(loaded.to_frame(), run(agents).to_frame())
    assert loaded.record["agents"][1]["options"]["hidden"] == [100, 50]
    assert pd.read_csv(tmp_path / "out/summary.csv")["agent"].tolist() == ["../=x", "'=1+1"]
    assert (tmp_path / "out/regret.png").read_bytes().startswith(b"\x89PNG")
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


def test_a_repeat_plays_only_what_is_missing(tmp_path):
    first = run(out=tmp_path).to_frame()
    kept, lost = sorted(tmp_path.rglob("*.parquet"))
    lost.unlink()
    written = kept.stat().st_mtime_ns
    pd.testing.assert_frame_equal(run(out=tmp_path).to_frame(), first)
    assert kept.stat().st_mtime_ns == written


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"steps": 100}, "steps: 200 there, 100 here"),
        ({"agents": "eps-greedy,epsilon=0.1,label=e"}, "epsilon: 0.05 there, 0.1 here"),
        ({"env": "mushroom,poison_reward=-1,label=mushroom"}, "poison_reward"),
    ],
)
def test_other_results_are_never_overwritten(tmp_path, change, named, little_training):
    settings = {"agents": "eps-greedy,label=e", "out": tmp_path}
    run(**settings)
    before = {path: path.read_bytes() for path in tmp_path.rglob("[!.]*.*")}
    with pytest.raises(ValueError, match=named):
        run(**settings | change)
    assert before == {path: path.read_bytes() for path in tmp_path.rglob("[!.]*.*")}


def test_a_foreign_or_busy_folder_is_refused(tmp_path):
    record = run().record
    with RunFolder.claim(tmp_path / "busy", record), pytest.raises(ValueError, match="another"):
        run(out=tmp_path / "busy")
    with pytest.raises(ValueError, match="other files"):
        run(out=tmp_path)


def test_damaged_and_newer_folders_are_explained(tmp_path):
    record = run(out=tmp_path).record
    for path in tmp_path.rglob("*.parquet"):
        path.write_bytes(b"PAR1")
    for text, message in [
        (json.dumps(record), "parquet is damaged"),
        (json.dumps(record)[:50], "json is damaged"),
        ("[]", "json is damaged"),
        (json.dumps({"format_version": 99}), "upgrade"),
    ]:
        (tmp_path / "experiment.json").write_text(text)
        with pytest.raises(ValueError, match=message):
            banditlab.load_results(tmp_path)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"steps": 0}, "steps"),
        ({"seeds": 1.5}, "seeds"),
        ({"seeds": [1, 1]}, "2 times"),
        ({"seeds": [1], "first_seed": 100}, "first seed cannot apply"),
        ({"steps": 10**14}, "at most"),
        ({"jobs": 0}, "jobs"),
        ({"agents": []}, "at least one agent"),
        ({"agents": ["uniform", "uniform"]}, "label"),
        ({"agents": {"target": Always, "arm": 2}}, "returned 2"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        run(**settings)
