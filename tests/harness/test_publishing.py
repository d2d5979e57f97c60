"""Tables, figures and the report, as they go into a paper."""

import shutil
import subprocess

import gymnasium
import numpy as np
import pytest
from scipy.stats import ttest_rel

import banditlab
from banditlab.display.figures import offscreen_panels
from banditlab.display.statistics import holm
from banditlab.harness.results.report import render_report


class Priced(banditlab.BanditEnv):
    """The last arm's mean is drawn for each seed."""

    arm_names = ("<low>", "high", "luck")

    def __init__(self, means):
        super().__init__(gymnasium.spaces.Discrete(1), arms=3)
        self.means = means

    def reset(self, *, seed=None, options=None):
        self.luck = np.random.default_rng(seed).uniform(-0.3, 0.3)
        return super().reset(seed=seed)

    def sample_context(self, rng):
        return 0

    def expected_rewards(self, context):
        return np.add(self.means, [0, 0, self.luck])


class Always:
    def __init__(self, observation_space, action_space, arm):
        self.act = lambda context: arm

    def update(self, context, action, reward):
        pass


LABELS = ["a_b", "50%", r"\input{x}", "[ε|σ] ^~#&$*<漢>"]


@pytest.fixture(scope="module")
def results():
    agents = {
        x: {"target": Always, "arm": arm} for x, arm in zip(LABELS, (0, 1, 2, 0), strict=True)
    }
    envs = {"clear": Priced([0, 3, 1]), "close": Priced([0, 1, 1]), "other_way": Priced([3, 2, 0])}
    return banditlab.run(agents, envs, steps=10, seeds=3, jobs=1, progress=False)


def test_the_table_marks_the_best_and_those_level_with_it(results):
    table = results.table()
    assert table["clear"].tolist()[:2] == ["30.0 (30.0 to 30.0)", "0.0 (0.0 to 0.0) **"]
    assert sorted(cell.count("*") for cell in table["close"]) == [0, 0, 1, 2]
    assert r"| 50% | **0.0 (0.0 to 0.0)** |" in results.table("markdown")
    assert r"| \\input\{x\} |" in results.table("markdown")
    with pytest.raises(ValueError, match="unknown form"):
        results.table("word")


def test_the_table_offers_standard_errors_normalised_regret_and_ranks(results):
    totals = results.totals().query("env == 'close' and agent == @LABELS[2]")["regret"]
    cell = results.table(spread="se").loc[LABELS[2], "close"]
    mean, error = map(float, cell.rstrip(" *").split(" ± "))
    assert (mean, error) == pytest.approx((totals.mean(), totals.sem()), rel=0.05)
    table = results.table(spread="none", normalised=True, rank=True)
    uniform = results.totals().query("env == 'other_way'")["uniform_regret"].mean()
    assert float(table.loc["50%", "other_way"]) == pytest.approx(100 * 10 / uniform, abs=0.1)
    assert table.loc["a_b", "mean rank"] == "2.83" and r"$\pm$" in results.table(
        "latex", spread="se"
    )


def test_paired_tests_are_scipys_and_allow_for_their_number(results):
    tests = results.paired_tests(against=LABELS[2]).query("env == 'close'").set_index("a")
    by_seed = (
        results.totals()
        .query("env == 'close'")
        .pivot(index="seed", columns="agent", values="regret")
    )
    expected = ttest_rel(by_seed["a_b"], by_seed[LABELS[2]]).pvalue
    assert (
        tests.loc["a_b", "p"] == pytest.approx(expected) and tests.loc["a_b", "p_holm"] > expected
    )
    assert len(results.paired_tests()) == 3 * 6 and r"a\_b" in results.paired_tests("latex")
    assert holm(np.array([0.04, 0.01, 0.03, 0.6])) == pytest.approx([0.09, 0.04, 0.09, 0.6])


def test_a_cell_that_lacks_runs_says_so(results):
    runs = [run for run in results._runs if run.key[:2] != ("clear", "50%") or run.key.seed == 0]
    assert "0 [1 of 3 seeds]" in banditlab.Results(runs, results.record).table().loc["50%", "clear"]


def test_ranks_and_chances_are_as_worked_by_hand(results):
    ranks = results.ranks()
    assert ranks.loc["a_b", "mean_rank"] == pytest.approx((3.5 + 3.5 + 1.5) / 3)
    assert ranks.loc["50%", "beats a_b"] == pytest.approx(2 / 3)
    assert ranks.loc["a_b", f"beats {LABELS[3]}"] == 0.5


def test_latex_labels_are_text(results):
    text = results.table("latex")
    assert all(x in text for x in (r"a\_b &", r"50\% &", r"\textbackslash{}input\{x\} &"))
    assert r"{[}$\varepsilon$" in text and r"\textbf{0.0 (0.0 to 0.0)}" in text


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="it needs pdflatex")
def test_the_latex_compiles(results, tmp_path):
    body = results.table("latex") + "\n" + results.ranks("latex")
    page = rf"\documentclass{{article}}\begin{{document}}{body}\end{{document}}"
    (tmp_path / "t.tex").write_text(page, "utf-8")
    command = ["pdflatex", "-halt-on-error", "-no-shell-escape", "t.tex"]
    subprocess.run(command, cwd=tmp_path, check=True, stdin=subprocess.DEVNULL)


def test_no_interval_for_regret_is_below_zero_and_few_seeds_are_shown(results):
    summary = results.summary()
    assert (2 * summary["regret_mean"] - summary["regret_high"]).min() < 0
    assert summary["regret_low"].min() == 0 and "30; 30; 30" in repr(results)
    ax = results.plot(env="close", ax=offscreen_panels(1)[1][0])
    assert min(path.vertices[:, 1].min() for x in ax.collections for path in x.get_paths()) == 0
    assert sum(len(x.get_paths()) == 3 for x in ax.collections) == 4
    assert len({line.get_linestyle() for line in ax.lines}) == 4


@pytest.mark.filterwarnings("ignore:Glyph")
def test_a_figure_has_its_size_truetype_fonts_and_no_empty_panel(results, tmp_path):
    results.save_plot(tmp_path / "p.pdf", size=(7, 5))
    content = (tmp_path / "p.pdf").read_bytes()
    assert b"/MediaBox [ 0 0 504 360 ]" in content
    assert b"/FontFile2" in content and b"/Type3" not in content
    assert len(offscreen_panels(3)[1][-1].get_subplotspec().colspan) == 2
    with pytest.raises(ValueError, match="inches"):
        results.save_plot(tmp_path / "q.pdf", size=(7000, 5000))


@pytest.mark.filterwarnings("ignore:Glyph")
def test_the_report_opens_with_who_won_and_arms_have_names(results, monkeypatch):
    monkeypatch.setattr(
        "banditlab.harness.results.report.image", lambda _: {"alt": "", "source": ""}
    )
    opening = render_report(results).partition("<h2>")[0]
    assert (
        "50% has the least regret, and is clearly ahead" in opening and "cannot tell it" in opening
    )
    assert "<strong>0.0 (0.0 to 0.0)</strong>" in opening and "*" not in opening.replace("$*", "")
    legend = results.plot_arms(env="clear", agent="a_b", ax=offscreen_panels(1)[1][0]).get_legend()
    assert [text.get_text() for text in legend.get_texts()] == ["<low>"]
