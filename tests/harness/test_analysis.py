"""Statistics, grids, tuning and the report."""

import json
import shlex
import sys
from functools import partial
from html.parser import HTMLParser
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats

import banditlab
from banditlab.display.drawing import draw_bands
from banditlab.harness.results.plots import registry
from banditlab.harness.results.report import reproducing_commands
from banditlab.plugins.spec import parse_specs

run = partial(banditlab.run, env="wheel,delta=0.5", steps=200, jobs=1, progress=False)


def test_compare_is_the_paired_t_interval():
    results = run(["lin-ts", "uniform"], seeds=4)
    regret = results.totals().pivot(index="seed", columns="agent", values="regret")
    interval = stats.ttest_rel(regret["lin-ts"], regret["uniform"]).confidence_interval()
    row = results.compare("lin-ts", "uniform").iloc[0]
    assert (row.low, row.high, row.difference) == pytest.approx((*interval, np.mean(interval)))
    alone = run(["lin-ts", "uniform"], seeds=1).compare("lin-ts", "uniform").iloc[0]
    assert np.isfinite(alone.difference) and np.isnan([alone.low, alone.high]).all()
    with pytest.raises(ValueError, match="did you mean 'lin-ts'"):
        results.compare("lints", "uniform")


def test_scaled_regret_final_rate_and_arm_shares_follow_the_rounds():
    results = run(["lin-ts", "uniform,label=U"], seeds=2)
    frame, (own, uniform) = results.to_frame(), results.summary().itertuples()
    frame = frame[frame["agent"] == "lin-ts"]
    by_chance = np.where(frame["best_mean"] == 50, 50 - 54.2 / 5, 1.2 - 5.2 / 5).sum() / 2
    assert own.regret_scaled == pytest.approx(100 * own.regret_mean / by_chance)
    assert uniform.regret_scaled == pytest.approx(100, abs=10)
    assert own.final_rate == pytest.approx(frame["regret"][frame["step"] > 180].mean())
    last = frame["action"][frame["step"] > 196].value_counts(normalize=True)
    shares = results.arm_shares(agent="lin-ts")
    assert shares.loc[200, last.index].tolist() == last.tolist()
    assert shares.sum(axis=1).tolist() == pytest.approx([1] * 50)


def test_a_grid_becomes_one_spec_for_each_combination():
    typed = parse_specs("greedy,ridge=2,grid={warmup=[1,2],hidden=[[4],[4,4]]}")
    assert [spec.options for spec in typed] == [
        {"ridge": 2, "warmup": warmup, "hidden": hidden}
        for warmup in (1, 2)
        for hidden in ([4], [4, 4])
    ]
    assert typed[0].label == "greedy,ridge=2,warmup=1,hidden=[4]"
    (drifting,) = parse_specs({"W": {"target": "wheel", "grid": {"drift_at": [5]}}})
    assert (drifting.label, drifting.drift) == ("W,drift_at=5", {"at": 5})
    for bad in ("greedy,grid={warmup=3}", "greedy,warmup=1,grid={warmup=[2]}"):
        with pytest.raises(ValueError, match="grid"):
            parse_specs(bad)


def test_whole_numbers_bound_a_range_of_fractions():
    search_space = pytest.importorskip("banditlab.harness.tuning").search_space
    space = search_space(parse_specs("eps-greedy")[0], {"epsilon": "0:1", "warmup": "0:1"})
    assert [type(each.low) for each in space.values()] == [float, int]


@pytest.mark.parametrize(
    ("agent", "searched"),
    [
        ("bbb-thompson", {"learning_rate", "ridge", "width", "warmup"}),
        ("bbb-thompson,linear=false", {"learning_rate", "width", "warmup"}),
        ("bbb-paper", {"learning_rate", "warmup"}),
        ("greedy,protocol=paper", {"learning_rate", "warmup"}),
        ("thompson", {"width", "warmup"}),
    ],
)
def test_only_options_that_matter_are_searched(agent, searched):
    search_space = pytest.importorskip("banditlab.harness.tuning").search_space
    assert set(search_space(parse_specs(agent)[0], {})) == searched


def test_tuning_improves_reports_on_fresh_seeds_and_resumes(command, tmp_path):
    pytest.importorskip("optuna")
    flags = "tune --agent lin-ucb,width=500 --env linear --search width=0.1:10:log --trials 4"
    flags += " --search warmup=[1,3] --steps 150 --seeds 2 --report-seeds 3 --jobs 1 --out o --json"
    found = json.loads(command(*flags.split()).out)
    assert 0.1 <= found["options"]["width"] <= 10 and found["differences"][0]["high"] < 0
    assert [entry["seeds"] for entry in found["results"]] == [[100, 101, 102]] * 2
    assert set(banditlab.load_results("o/trials").totals()["seed"]) == {0, 1}
    assert len(pd.read_csv("o/trials.csv")) == 5
    written = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.parquet")}
    assert json.loads(command(*flags.split()).out) == found
    assert written == {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.parquet")}
    assert "Tuning helped." in command(*flags.split()[:-1]).out
    for search, message in [("widht=1:2", "did you mean 'width'"), ("width=3:1", "LOW:HIGH")]:
        assert message in command("tune", "--agent", "lin-ucb", "--search", search, status=2).err


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.sources, self.texts = set(), [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data)


@pytest.mark.folder_plots
def test_a_registered_plot_reaches_the_folder_and_the_report(command, tmp_path, monkeypatch):
    module = SimpleNamespace(panels=lambda runs, env: [lambda ax: ax.set_title(f"new on {env}")])
    monkeypatch.setitem(sys.modules, f"{registry.__package__}.new", module)
    registry.PLOTS.append(registry.Plot("new"))
    try:
        run("uniform", steps=20, seeds=1, out="o")
        command("report", "o")
    finally:
        registry.PLOTS.pop()
    assert sorted(path.name for path in tmp_path.glob("o/*.png")) == ["new.png", "regret.png"]
    assert 'alt="new on wheel' in (tmp_path / "o/report.html").read_text("utf-8")


def test_the_report_keeps_labels_as_text_and_its_command_reproduces_it(command, tmp_path):
    labels = ["<b>", "=1+1", "../x", '$a_1$ \'; "x" `y`']
    agents = dict(zip(labels, ["uniform", "lin-ts,width=0.5", "lin-ucb", "uniform"], strict=True))
    results = run(
        agents, env={"<script>$x^$": "wheel,drift_at=9"}, steps=40, seeds=[3, 4], delay=2, out="o"
    )
    assert command("report", "o").out.strip().endswith("report.html")
    page = Page((tmp_path / "o/report.html").read_text("utf-8"))
    assert not page.tags & {"b", "script"} and set(labels) <= set(page.texts)
    assert len(page.sources) == 5 and all(source.startswith("data:") for source in page.sources)
    (line,) = reproducing_commands(results.record)
    assert line in page.texts
    command(*shlex.split(line)[1:], "--jobs", "1")
    pd.testing.assert_frame_equal(
        banditlab.load_results("reproduced").to_frame(), results.to_frame()
    )
    assert sorted(path.name for path in tmp_path.iterdir()) == ["o", "reproduced"]


def test_a_line_bridges_a_value_that_a_seed_lacks():
    seeds = [pd.Series({1: 1.0, 2: 2.0, 3: 3.0}), pd.Series({1: 3.0, 3: 5.0})]
    ax = draw_bands({"a": seeds}, Figure().add_subplot(), x="x", y="y")
    assert ax.lines[0].get_xydata().tolist() == [[1, 2], [3, 4]]
