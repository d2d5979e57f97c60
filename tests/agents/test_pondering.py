import numpy as np
import pytest
import torch
from gymnasium import spaces

import banditlab
from banditlab.agents.models.likelihoods import Likelihood
from banditlab.agents.models.networks.config import PonderConfig
from banditlab.agents.models.networks.network import Batch
from banditlab.agents.models.networks.pondering import STEP_COUNT, Halting
from banditlab.agents.models.networks.posteriors import Point
from banditlab.nn import FixedDepth, PonderNet, RNNStep


@pytest.mark.parametrize(
    ("max_steps", "halting", "every_step"),
    [(1, True, 0), (5, True, 0), (5, True, 2), (3, False, 0)],
)
def test_the_kernels_are_the_torch_pondernet(max_steps, halting, every_step):
    rng = np.random.default_rng(0)
    rule = Halting(
        max_steps, lambda_p=0.3, beta=0.2, threshold=0.5, is_on=halting, every_step=every_step
    )
    network = PonderConfig(hidden=(9, 9), posterior=Point(1e-3, 0), halting=rule).build(5, 3, rng)
    layers, step = network.weights.layers.matrices(network.weights.mu), RNNStep(5, 9, 3)
    layers[-1] *= 20
    for linear, layer in zip(step.children(), layers, strict=True):
        linear.weight.data, linear.bias.data = torch.tensor(layer[:-1].T), torch.tensor(layer[-1])
    model = FixedDepth(step, max_steps)
    if halting:
        model = PonderNet(step, max_steps, lambda_p=0.3, beta=0.2, epsilon=0, every_step=every_step)
    x, arms, y = rng.normal(size=(20, 5)).astype("f"), rng.integers(3, size=20), rng.normal(size=20)

    expected = model(torch.tensor(x), **({"halting": "threshold"} if halting else {}))
    STEP_COUNT.steps = 0
    np.testing.assert_allclose(network.mean(x), expected.prediction.detach(), atol=1e-5)
    assert STEP_COUNT.steps == expected.steps.sum()

    batch = Batch(x, arms, y, np.full(20, 1 / 20, "f"), arms)
    network.fill_gradient(network.weights.mu, batch, Likelihood())
    model.loss(
        torch.tensor(x), lambda v: (v[range(20), arms] - torch.tensor(y)) ** 2 / 2
    ).total.backward()
    gradients = [torch.vstack([m.weight.grad.T, m.bias.grad]).flatten() for m in step.children()]
    np.testing.assert_allclose(network.gradient, torch.cat(gradients), atol=2e-5)


@pytest.mark.folder_plots
def test_pondering_pays_on_parity_and_steps_are_recorded(tmp_path):
    agents = [
        "ponder-thompson",
        "ponder-thompson,max_steps=1",
        "ponder-greedy,halting=false,max_steps=2,units=8,updates=0.1,min_updates=0.1",
    ]
    results = banditlab.run(agents, "parity,elements=6", steps=2500, seeds=1, jobs=1, out=tmp_path)
    summary, frame = results.summary(), results.to_frame()
    assert (
        summary["final_rate"][0] < 0.05
        and summary["regret_mean"][0] < 0.8 * summary["regret_mean"][1]
    )
    steps = frame.groupby("agent")["ponder_steps"].apply(set)
    assert (steps[agents[1]], steps[agents[2]]) == ({0, 1}, {0, 2})
    assert 1 < summary["mean_ponder_steps"][0] < 8
    late = frame[(frame["agent"] == agents[0]) & (frame["step"] > 1250)]
    drawn = results.plot_diagnostic(by="difficulty").lines[0]
    assert drawn.get_xdata().tolist() == [1, 2, 3, 4, 5, 6]
    assert drawn.get_ydata() == pytest.approx(late.groupby("difficulty")["ponder_steps"].mean())
    point = results.plot_compute().lines[0].get_xydata()[0]
    assert point.tolist() == pytest.approx(
        [summary["mean_ponder_steps"][0], summary["regret_mean"][0]]
    )
    assert (tmp_path / "compute.png").exists()


@pytest.mark.parametrize("name", ["ponder-thompson", "ponder-greedy"])
def test_steps_follow_difficulty(name):
    rounds = banditlab.run(name, "marbles,levels=3", steps=2400, seeds=1, jobs=1).to_frame()
    late = rounds[rounds["step"] > 1800].query("ponder_steps > 0").groupby("difficulty")
    steps = late["ponder_steps"].mean()
    assert steps[3] > 1.5 * steps[0] and late["regret"].mean()[3] < 0.3


@pytest.mark.parametrize("name", ["ponder-thompson", "ponder-greedy"])
@pytest.mark.parametrize(
    "option", [{"every_step": -1}, {"lambda_p": 0}, {"lambda_p": 1}, {"max_steps": 0}]
)
def test_bad_options_are_named(name, option):
    with pytest.raises(ValueError, match=next(iter(option))):
        banditlab.make_agent(name, spaces.Box(0, 1, (2,)), spaces.Discrete(2), **option)


def test_steps_are_recorded_when_several_arms_are_shown():
    agent = "ponder-thompson,halting=false,max_steps=2"
    rounds = banditlab.run(agent, "marbles", steps=60, seeds=1, top=2).to_frame()
    assert rounds["ponder_steps"].max() == 2
