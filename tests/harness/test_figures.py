"""Figures at the size of a paper's column."""

from itertools import combinations

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces
from logs import campaign, read
from matplotlib.backends.backend_agg import FigureCanvasAgg

import banditlab
from banditlab.display import figures
from banditlab.display.drawing import draw_lines, line_styles
from banditlab.errors import UsageError

AGENTS = ["bbb-thompson", "neural-linear-paper", "lin-ucb-paper", "eps-greedy,epsilon=0.05"]
AGENTS += ["square-cb", "neural-ucb", "neural-ts", "uniform"]
ENVS = ["mushroom", "wheel", "linear", "revenue"]


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def faults(figure):
    """Text that lies over other text, over a panel, or off the page."""
    (canvas := FigureCanvasAgg(figure)).draw()
    texts = [*figure.texts, *(text for legend in figure.legends for text in legend.texts)]
    for ax in figure.axes:
        texts += [ax.title, ax.xaxis.label, ax.yaxis.label, *getattr(ax.get_legend(), "texts", [])]
        texts += [tick.label1 for axis in (ax.xaxis, ax.yaxis) for tick in axis._update_ticks()]
    shown = [x for x in texts if x.get_visible() and x.get_text()]
    boxes = [(x.get_text(), x.get_window_extent(canvas.get_renderer())) for x in shown]
    found = [(a, b) for (a, one), (b, other) in combinations(boxes, 2) if one.overlaps(other)]
    found += [text for text, box in boxes if any(box.overlaps(ax.bbox) for ax in figure.axes)]
    return found + [
        x for x, box in boxes if figure.bbox.padded(1).count_contains(box.corners()) < 4
    ]


@pytest.mark.parametrize("envs", [1, 4])
@pytest.mark.parametrize("agents", [2, 8])
def test_nothing_overlaps_in_a_small_figure(agents, envs, tmp_path, monkeypatch):
    labels = dict.fromkeys(AGENTS[:agents], "uniform")
    results = banditlab.run(labels, ENVS[:envs], steps=100, seeds=2, jobs=1, progress=False)
    drawn = []
    monkeypatch.setattr(figures, "picture", lambda figure, _: drawn.append(figure) or b"")
    for log in (False, True):
        results.save_plot(tmp_path / "regret.png", size=(5.5, 3), log=log)
        (legend,) = drawn[-1].legends
        assert [text.get_text() for text in legend.texts] == list(labels)
        assert not faults(drawn[-1]) and not any(ax.get_legend() for ax in drawn[-1].axes)
        assert min(ax.bbox.height for ax in drawn[-1].axes) > 0.5 * drawn[-1].dpi
    _, ax = plt.subplots(figsize=(5.5, 3))
    assert not faults(results.plot(env=ENVS[0], ax=ax).figure)
    assert [text.get_text() for text in ax.legend().texts] == list(labels)


def test_ten_agents_differ_in_colour_and_in_dashes():
    for (colour, dashes), (other, its_dashes) in combinations(line_styles(10), 2):
        assert np.linalg.norm(np.subtract(colour, other)) > 0.29 and dashes != its_dashes


def test_a_studys_band_stays_between_0_and_1():
    table = pd.DataFrame(
        {"x": [1, 2] * 2, "y": [0.0, 1, 0.5, 0.6], "seed": [0, 0, 1, 1], "by": "a"}
    )
    band = draw_lines(table, "x", "y", "by", plt.subplots()[1], most=1).collections[0]
    heights = band.get_paths()[0].vertices[:, 1]
    assert (heights.min(), heights.max()) == (0, 1)


@pytest.mark.parametrize("name", ["auto", "bbb-plain", "lin-ts", "lin-ts-paper"])
def test_the_posteriors_band_narrows_about_the_truth(name):
    agent = banditlab.make_agent(name, spaces.Box(-1, 1, (2,)), spaces.Discrete(2), seed=0)
    assert len(banditlab.plot_posterior(agent, draws=2).lines) == 2 * 3
    rng, widths = np.random.default_rng(0), []
    for rounds in (10, 600):
        rows = pd.DataFrame(rng.uniform(-1, 1, (rounds, 2)), columns=["noise", "age"])
        arms = np.arange(rounds) % 2
        agent.update_batch(rows, arms, rows["age"] * arms + 0.2 * rng.normal(size=rounds))
        ax = banditlab.plot_posterior(agent, feature="age", draws=0)
        band = next(iter(ax.collections)).get_paths()[0].vertices[:, 1]
        widths.append(np.ptp(band))
    x, mean = ax.lines[1].get_data()
    assert widths[1] < widths[0] / 2 and np.abs(mean - x).mean() < 0.2 and not faults(ax.figure)
    assert (ax.get_xlabel(), ax.get_title()) == ("age", "After 610 rounds")
    with pytest.raises(UsageError, match="did you mean 'age'"):
        banditlab.plot_posterior(agent, feature="ages")


def test_long_labels_stay_on_a_users_small_figure():
    labels = {f"ponder-thompson,max_steps={steps}": "uniform" for steps in range(8)}
    results = banditlab.run(labels, "wheel", steps=20, seeds=2, jobs=1, progress=False)
    report = banditlab.evaluate(read(campaign(200)), [], estimator="snips", progress=False)
    for plot in (results.plot, report.plot):
        assert not faults(plot(ax=plt.subplots(figsize=(5.5, 3))[1]).figure)
