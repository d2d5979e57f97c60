"""What holds for every neural agent with a user's network, step or backbone."""

import copy
import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from gymnasium import spaces
from quick import DEVICES, QUICK
from torch import nn

import banditlab
from banditlab import load_agent, make_agent
from banditlab.agents import AGENTS, access, agent_class
from banditlab.nn import GRUStep, LocalStep
from banditlab.nn.bayes.module import bayes_layers

NEURAL = [x for x in AGENTS if "network" in agent_class(x).options_type.model_fields]
ARMS, BOX = spaces.Discrete(2), spaces.Box(-9, 9, (3,))
IMAGES, TOKENS = spaces.Box(0, 1, (1, 6, 6)), spaces.MultiDiscrete([4] * 3)
SHORT = {
    "bbb-paper": {"action_input": False, "learning_rate": 0.02, "updates": 1, "min_updates": 1},
    "bbb-plain": {"learning_rate": 0.02, "updates": 1},
    "bootstrap": {"members": 2, "updates": 0.5, "learning_rate": 0.02},
    "neural-ucb": {"steps": 40, "learning_rate": 0.1},
    "neural-ts": {"steps": 40, "learning_rate": 0.1},
    "ponder-thompson": {"max_steps": 2, "learning_rate": 0.02},
    "ponder-greedy": {"max_steps": 2, "learning_rate": 0.02},
    "dropout": {"updates": 0.5, "learning_rate": 0.02},
}


def convolutional(shape, outputs):
    layers = nn.Conv2d(shape[0], 4, 3), nn.ReLU(), nn.Flatten()
    return nn.Sequential(*layers, nn.Linear(64, outputs))


def embedding(shape, outputs):
    return nn.Sequential(nn.Embedding(4, 4), nn.Flatten(), nn.Linear(4 * shape[0], outputs))


class Halves(nn.Module):
    """A backbone, which counts the rows that all its copies have seen."""

    rows = 0

    def __init__(self):
        super().__init__()
        self.noise, self.gain = nn.Dropout(0.5), nn.Parameter(torch.ones(()))

    def forward(self, images):
        Halves.rows += len(images)
        return self.gain * self.noise(images).reshape(-1, 2, 18).mean(dim=2)


def image(rng):
    """The best arm is the brighter half."""
    pixels, best = 0.3 * rng.random((2, 18), np.float32), int(rng.integers(2))
    pixels[best] += 0.7
    return pixels.reshape(1, 6, 6), best


def tokens(rng):
    ids = rng.integers(4, size=3)
    return ids, int(ids[1] % 2)


CASES = {
    "convolution": (IMAGES, image, {"network": convolutional}),
    "embedding": (TOKENS, tokens, {"network": embedding}),
    "backbone": (IMAGES, image, {"backbone": Halves()}),
}


def play(agent, draw, rounds, seed=0):
    rng, hits = np.random.default_rng(seed), []
    for context, best in (draw(rng) for _ in range(rounds)):
        hits.append((action := agent.act(context)) == best)
        agent.update(context, action, float(hits[-1]))
    return hits


def test_which_agents_are_neural():
    others = "lin-ucb lin-ts logistic-ts thompson ucb uniform square-cb lin-ucb-paper lin-ts-paper"
    assert set(AGENTS) - set(NEURAL) == {*others.split(), "beta-ts", "ucb1"}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("name", NEURAL)
def test_it_learns_is_saved_and_carries_on_exactly(name, case, device, tmp_path):
    space, draw, code = CASES[case]
    options = QUICK[name]
    if case != "backbone":
        options = options | SHORT.get(name, {}) | {"flatten": False, "device": device}
    before = torch.get_rng_state()
    agent = make_agent(name, space, ARMS, seed=0, **options | code)
    Halves.rows = 0
    assert np.mean(play(agent, draw, 200)[140:]) > 0.75
    assert Halves.rows == 200 * (case == "backbone")
    agent.save(tmp_path / "a")
    with pytest.raises(ValueError, match=f"pass the same {next(iter(code))}="):
        load_agent(tmp_path / "a")
    copies = load_agent(tmp_path / "a", **code), pickle.loads(pickle.dumps(agent))
    rows = [draw(np.random.default_rng(seed))[0] for seed in range(3)]
    expected = play(agent, draw, 22, seed=1), agent.predict(rows)
    for other in copies:
        assert play(other, draw, 22, seed=1) == expected[0]
        np.testing.assert_allclose(other.predict(rows), expected[1], 1e-4 * (device != "cpu"))
    assert torch.equal(torch.get_rng_state(), before)
    assert agent.add_arm() == 2 and agent.decide(rows).probabilities.shape == (3, 3)
    np.testing.assert_allclose(agent.predict(rows)[0][:, :2], expected[1][0], atol=0.25)


@pytest.mark.parametrize("name", AGENTS)
def test_every_agent_takes_a_function_of_text_as_its_backbone(name, tmp_path):
    def lengths(text):
        calls.append(text)
        return [len(text), text.count("a")]

    calls = []
    agent = make_agent(name, spaces.Text(9), ARMS, seed=0, backbone=lengths, **QUICK.get(name, {}))
    calls.clear()
    agent.update("a b", agent.act("a b"), 1)
    agent.update_batch(["aa", "café", "aa"], [0, 1, 1], [0, 1, 0])
    assert calls == ["a b", "aa", "café"]
    if held := access.memory_of(agent):
        assert sorted(held.contexts.tolist()) == [[2, 2], [2, 2], [3, 1], [4, 1]]
    agent.save(tmp_path / "a")
    loaded = load_agent(tmp_path / "a", backbone=lengths)
    np.testing.assert_array_equal(loaded.predict(["banana"]), agent.predict(["banana"]))
    with pytest.raises(ValueError, match="other features"):
        load_agent(tmp_path / "a", backbone=lambda text: [-len(text), 0])
    with pytest.raises(ValueError, match="must be text"):
        agent.act(3)


def test_a_backbone_is_checked_and_left_as_it_was():
    module = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4))
    before = copy.deepcopy(module.state_dict())
    agent = make_agent("lin-ts", BOX, ARMS, backbone=module)
    agent.update_batch(np.eye(3), [0, 1, 0], [0, 1, 2])
    torch.testing.assert_close(module.state_dict(), before)
    assert module.training and module[0].weight.requires_grad
    for backbone, message in [
        (nn.Linear(5, 2), "backbone must map"),
        (lambda x: "words", "array of numbers"),
        (lambda x: x if x[0] else x[:2], r"features must have shape \(2,\)"),
        (lambda x: np.where(x, np.nan, 0), "features must be finite"),
    ]:
        with pytest.raises(ValueError, match=message):
            make_agent("lin-ts", BOX, ARMS, backbone=backbone).act(np.ones(3))


def test_a_log_reaches_the_backbone():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(400, 2)), columns=["x", "y"])
    frame["action"] = rng.integers(2, size=400)
    frame["reward"] = 1 * (frame["action"] == (frame["x"] * frame["y"] > 0))
    product = partial(make_agent, "lin-ts", backbone=lambda x: [np.sign(x[0] * x[1])])
    agent = banditlab.fit(product, banditlab.read_log(frame, propensity=0.5), progress=False)
    assert agent.predict([[1, 1], [1, -1]])[0].argmax(axis=1).tolist() == [1, 0]


class Spy(nn.Module):
    seen = None

    def __init__(self, shapes, outputs):
        super().__init__()
        Spy.shapes, self.head = shapes, nn.Linear(1, outputs)

    def forward(self, given):
        Spy.seen = given
        return self.head(given["pixels"].float().mean(dim=(1, 2))[:, None] / 255)


@pytest.mark.parametrize("name", ["bbb-thompson", "bbb-plain", "neural-ts", "bootstrap-paper"])
def test_an_observation_arrives_as_it_was_given_however_large(name):
    parts = {
        "pixels": spaces.Box(0, 255, (80, 80), np.uint8),
        "id": spaces.Discrete(10**6, start=1),
    }
    space = spaces.Dict(parts | {"price": spaces.Box(0, 1e6, (1,))}, seed=0)
    agent = make_agent(name, space, ARMS, seed=0, network=Spy, flatten=False)
    assert Spy.shapes == {"pixels": (80, 80), "id": (), "price": (1,)}
    assert agent.options.memory * 6402 <= 2**29
    for round_ in range(12):
        agent.update(space.sample(), round_ % 2, round_ % 3)
    agent.predict([context := space.sample()])
    for key, value in context.items():
        np.testing.assert_array_equal(Spy.seen[key].numpy()[0], value, strict=True)
    for wrong in (0, 1.5, 10**6 + 1):
        with pytest.raises(ValueError, match="whole number from 1 to 1000000"):
            agent.update(context | {"id": wrong}, 0, 1)
    with pytest.raises(ValueError, match=r"4,096 features\. For more, use backbone="):
        make_agent(name, parts["pixels"], ARMS)


def test_a_module_that_cannot_take_bytes_gets_the_same_values_as_floats():
    space = spaces.Box(0, 255, (1, 6, 6), np.uint8)
    network = convolutional(space.shape, 2)
    agent = make_agent("bootstrap-paper", space, ARMS, network=network, flatten=False)
    expected = network(torch.tensor(1.0 * (pixels := space.sample()[None])).float())
    np.testing.assert_allclose(agent.predict(pixels)[0], expected.detach(), rtol=1e-4)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", NEURAL)
def test_frozen_parts_stay_frozen(name):
    frozen = nn.Sequential(nn.Linear(3, 8), nn.BatchNorm1d(8), nn.Dropout(0.5)).requires_grad_(
        False
    )
    resting, passes = nn.Dropout(0.5).eval(), []
    rows = torch.eye(3)
    expected = copy.deepcopy(frozen).eval()(rows)

    def check(part, *_):
        if not passes or passes[-1] is not None:
            passes.append(None)
            torch.testing.assert_close(part(rows), expected)
            passes[-1] = part.training

    frozen.register_forward_hook(check)
    resting.register_forward_hook(lambda part, *_: passes.append(part.training))
    network = nn.Sequential(frozen, resting, nn.Linear(8, 2))
    options = QUICK[name] | SHORT.get(name, {})
    agent = make_agent(name, BOX, ARMS, seed=0, network=network, **options)
    play(agent, lambda rng: (rng.normal(size=3), 0), 25)
    assert len(passes) > 20 and not any(passes)


class Recurrent(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.cell, self.attention = nn.LSTMCell(inputs, 4), nn.MultiheadAttention(4, 1)
        self.head = nn.Linear(4, outputs)

    def forward(self, x):
        state = self.cell(x)[0][None]
        return self.head(self.attention(state, state, state)[0][0])


@pytest.mark.filterwarnings("error")
def test_cells_and_attention_are_made_bayesian():
    agent = make_agent("bbb-thompson", BOX, ARMS, seed=0, network=Recurrent)
    play(agent, lambda rng: (rng.normal(size=3), 0), 12)
    layers = bayes_layers(agent._knowledge.acting.model.trainer.network.module)
    assert {"BayesLSTMCell", "BayesMultiheadAttention"} < {type(x).__name__ for x in layers}


def gru(inputs, outputs):
    return GRUStep(inputs, 8, outputs)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", ["ponder-thompson", "ponder-greedy"])
def test_a_users_step_ponders_and_is_passed_again(name, device, tmp_path):
    agent = make_agent(name, BOX, ARMS, seed=0, step=gru, max_steps=3, device=device)
    assert np.mean(play(agent, lambda rng: (x := rng.normal(size=3), x[0] > 0), 90)[50:]) > 0.75
    steps = [agent.diagnostics()["ponder_steps"] for x in np.eye(3) if agent.act(x) >= 0]
    assert 1 <= max(steps) <= 3
    layers = bayes_layers(agent._knowledge.acting.model.trainer.network.module)
    assert len(layers) == 3 * (name == "ponder-thompson")
    agent.save(tmp_path / "a")
    loaded = load_agent(tmp_path / "a", step=gru)
    np.testing.assert_allclose(loaded.predict(np.eye(3)), agent.predict(np.eye(3)), atol=1e-6)


def test_a_local_step_reads_one_more_position_at_each_step_and_no_padding():
    step, sequences = LocalStep(1, 4, 2), torch.tensor([[1.0, -1, 1, 1], [1, -1, 1, -1]])
    state = padded = None
    for number in range(1, 5):
        prediction, state, _ = step(sequences, state)
        same, padded, _ = step(nn.functional.pad(sequences, (0, 3)), padded)
        assert torch.equal(*prediction) == (number < 3)
        torch.testing.assert_close(same, prediction)
