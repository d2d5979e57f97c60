"""Easy and lopsided problems, on which an approximate posterior is most likely to run away."""

import numpy as np
import pytest
from gymnasium import spaces

import banditlab

TWO = spaces.Box(0, 1, (2,)), spaces.Discrete(2)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["bbb-thompson", "logistic-ts"])
@pytest.mark.parametrize("rates", [(0.99, 0.01), (0.5, 0.005)])
@pytest.mark.parametrize("seed", range(4))
def test_two_contexts_with_lopsided_rates_are_learned(name, rates, seed):
    rng, means = np.random.default_rng(seed), np.array([rates, rates[::-1]])
    agent, kinds = banditlab.make_agent(name, *TWO, seed=seed), rng.integers(2, size=2000)
    for kind, luck in zip(kinds, rng.random(2000), strict=True):
        arm = agent.act(context := np.eye(2)[kind])
        agent.update(context, arm, luck < means[kind, arm])
    mean, std = agent.predict(np.eye(2))
    assert mean.diagonal() == pytest.approx(rates[0], abs=0.06)
    assert (mean[[0, 1], [1, 0]] < 0.25).all() and (std > 0).all()
