"""How the network agents behave on problems that matter to their design."""

import tracemalloc

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from quick import QUICK
from torch import nn

import banditlab
from banditlab.agents.features.wide import WideConfig
from banditlab.agents.models.networks.autograd import AutogradNetwork
from banditlab.agents.models.networks.fused import FusedBayes, FusedNetwork
from banditlab.harness.play.loop import play
from banditlab.nn import BayesLinear

BOX, ARMS = spaces.Box(-np.inf, np.inf, (2,)), spaces.Discrete(2)


def make(name="bbb-thompson", env=None, seed=0, **options):
    given = (env.observation_space, env.action_space) if env else (BOX, ARMS)
    return banditlab.make_agent(name, *given, seed=seed, **options)


class Xor(banditlab.BanditEnv):
    def __init__(self):
        super().__init__(BOX, arms=2)

    def sample_context(self, rng):
        return rng.normal(size=2).astype(np.float32)

    def expected_rewards(self, context):
        return [context[0] * context[1] > 0, context[0] * context[1] <= 0]


@pytest.mark.parametrize("seed", [100])
def test_mushroom_regret_is_far_below_the_papers(seed):
    env = gymnasium.make("banditlab/Mushroom-v0")
    assert play(make(env=env, seed=seed), env, 10_000, seed)["regret"].sum() < 1400  # theirs: 3,900


@pytest.mark.parametrize("seed", range(100, 102))
def test_it_eats_again_after_a_poisoned_start(seed):
    env = gymnasium.make("banditlab/Mushroom-v0").unwrapped
    agent, rng = make(env=env, seed=seed, **QUICK["bbb-thompson"]), np.random.default_rng(seed)
    for row in rng.choice(np.flatnonzero(~env.edible), 12):
        agent.update(env.features[row], 1, -35)
    for row in rng.choice(len(env.edible), 1000):
        agent.update(env.features[row], 0, 0)
    regret = play(agent, env, 4000, seed)["regret"]
    assert regret[3000:].mean() < 0.5  # never eating costs 2.59 a round


@pytest.mark.parametrize(
    ("name", "bar"), [("Shuttle", 160), ("Magic", 590), ("Covertype", 1150), ("Adult", 570)]
)
def test_the_defaults_hold_up_on_raw_tables(data_folder, name, bar):
    env = gymnasium.make(f"banditlab/{name}-v0")
    assert play(make(env=env, seed=100), env, 3000, 100)["regret"].sum() < bar


@pytest.mark.parametrize("name", ["neural-linear", "bootstrap", "dropout", "bbb-thompson"])
def test_networks_learn_what_no_line_can(name):
    assert play(make(name), Xor(), 1000, 0)["regret"][600:].mean() < 0.15


@pytest.mark.parametrize("name", ["bbb-thompson", "lin-ts", "neural-linear"])
def test_late_feedback_is_learned_from(name):
    env = gymnasium.make("banditlab/Mushroom-v0")
    agent = make(name, env, **QUICK.get(name, {}))
    assert play(agent, env, 2500, 0, delay=100)["regret"][1800:].mean() < 0.5


@pytest.mark.parametrize("name", ["bbb-thompson", "lin-ts"])
def test_a_short_memory_recovers_from_a_swap(name):
    env = banditlab.Drift(gymnasium.make("banditlab/Mushroom-v0"), at=2000)
    agent = make(name, env, memory=1500, guards=["forced_exploration"], **QUICK.get(name, {}))
    regret = play(agent, env, 6000, 0)["regret"]
    assert regret[2000:2100].mean() > 2.5 and regret[5000:].mean() < 0.8


class RarePrize(banditlab.BanditEnv):
    """Arm 0 pays 1. Arm 1 pays 20 for one context in five, and otherwise nothing."""

    def __init__(self):
        super().__init__(BOX, arms=2)

    def sample_context(self, rng):
        return rng.random(2, np.float32)

    def expected_rewards(self, context):
        return [1, 20 * (context[0] > 0.8)]


@pytest.mark.parametrize("name", ["bbb-thompson", "lin-ucb", "lin-ts", "neural-linear"])
def test_an_arm_that_started_with_nothing_but_blanks_is_found(name):
    agent = make(name, **QUICK.get(name, {}))
    agent.update_batch(np.random.default_rng(0).random((8, 2)) * 0.8, [0, 1] * 4, [1, 0] * 4)
    assert play(agent, RarePrize(), 2500, 0)["regret"][2000:].mean() < 1  # without it, 3.8


def test_a_regression_too_large_is_refused():
    with pytest.raises(ValueError, match="too large"):
        banditlab.make_agent("lin-ts", spaces.Box(0, 1, (4000,)), spaces.Discrete(50))
    with pytest.raises(ValueError, match="up to 1,000 arms"):
        banditlab.make_agent("bbb-thompson", BOX, spaces.Discrete(10**9))


def test_draws_vary_while_unsure_and_settle_with_evidence():
    agent, rng, context = make(), np.random.default_rng(0), np.ones(2)

    def teach(rounds):
        for arm in [0, 1] * rounds:
            agent.update(context, arm, 0.3 * arm + rng.normal())
        return np.mean([agent.act(context) for _ in range(300)]), agent.predict([context])[1].mean()

    early, early_std = teach(4)
    late, late_std = teach(1000)
    assert 0.02 < early < 0.98 < late
    assert late_std < early_std / 4


@pytest.mark.parametrize("linear", [True, False])
def test_uncertainty_grows_away_from_the_data(linear):
    agent = make(linear=linear, likelihood="gaussian")  # a rate near 0 or 1 has no room to vary
    play(agent, Xor(), 1000, 0)
    (played, unplayed), far = agent.predict([[0.5, 0.5], [30, -30]])[1]
    assert min(unplayed, *far) > 2 * played


def test_sigma_is_learned():
    """Weights on a feature that is always 0 keep the prior's deviation; the others go below it."""
    agent, rng = make(hidden=[], linear=False), np.random.default_rng(0)
    for _ in range(1500):
        agent.update([x := rng.normal(), 0], rng.integers(2), x + rng.normal())
    model, options = agent._knowledge.acting.model, agent.options
    used, unused, _ = model.trainer.network.weights.variance.reshape(3, 2)
    noise = options.temperature * model.noise.mean()
    assert unused == pytest.approx(noise / (2 * options.anchor), rel=0.01)
    assert used == pytest.approx(noise / 750, rel=0.3)  # as in a regression on so many rounds


def small_net(inputs, outputs):
    return nn.Sequential(nn.Linear(inputs, 32), nn.ReLU(), nn.Dropout(0.01), nn.Linear(32, outputs))


def bayesian_net(inputs, outputs):
    return nn.Sequential(BayesLinear(inputs, 32), nn.ReLU(), BayesLinear(32, outputs))


@pytest.mark.parametrize(
    ("name", "network"),
    [("bbb-thompson", small_net), ("bbb-thompson", bayesian_net), ("eps-greedy", small_net)],
)
def test_a_users_network_learns_by_autograd(name, network):
    before = torch.get_rng_state()
    agent = make(name, network=network, updates=0.6, learning_rate=0.03)
    assert isinstance(agent._knowledge.acting.model.trainer.network, AutogradNetwork)
    assert play(agent, Xor(), 350, 0)["regret"][250:].mean() < 0.2
    assert torch.equal(torch.get_rng_state(), before)


def test_a_users_module_is_copied_and_checked():
    module = small_net(2, 2)
    before = module[0].weight.clone()
    play(make("greedy", network=module), Xor(), 20, 0)
    assert torch.equal(module[0].weight, before)
    for wrong in (small_net(3, 2), small_net(2, 5)):
        with pytest.raises(ValueError, match="rows × 2 to rows × 2"):
            make(network=wrong)


def test_the_default_networks_are_fused_unless_on_another_device():
    assert type(make()._knowledge.acting.model.trainer.network) is FusedBayes
    assert type(make("greedy")._knowledge.acting.model.trainer.network) is FusedNetwork
    assert isinstance(make(device="cpu:0")._knowledge.acting.model.trainer.network, AutogradNetwork)


@pytest.mark.parametrize(
    ("name", "options"), [("bbb-paper", {}), ("greedy", {"protocol": "paper"})]
)
def test_the_papers_protocol(name, options):
    env = gymnasium.make("banditlab/Mushroom-v0")
    agent = make(name, env, **options)
    play(agent, env, 10, 0)
    network = agent._knowledge.acting.model.trainer.network.inner
    steps = network.weights.steps
    play(agent, env, 3, 1)
    assert network.weights.steps - steps == 3 * 64
    assert network.sizes.tolist() == [119, 100, 100, 1]
    assert (agent.options.memory, agent.options.batch_size) == (4096, 64)


def test_memory_is_bounded_in_act_and_in_update():
    agent, env = make(memory=200, **QUICK["bbb-thompson"]), Xor()
    play(agent, env, 100, 0)
    tracemalloc.start()
    play(agent, env, 300, 0)
    before = tracemalloc.get_traced_memory()[0]
    play(agent, env, 600, 0)
    kept = tracemalloc.get_traced_memory()[0] - before
    tracemalloc.stop()
    assert kept < 20_000  # 600 rounds would be 40 kB


@pytest.mark.parametrize(
    "options", [{}, {"protocol": "paper", "updates": 2, "min_updates": 2}, {"action_input": True}]
)
def test_a_diverged_network_says_so_and_play_goes_on(options):
    agent = make("greedy", learning_rate=1e30, **options)
    with pytest.warns(RuntimeWarning, match="learning_rate"):
        play(agent, Xor(), 100, 0)
    assert np.abs(agent.predict(np.eye(2))).max() < 3


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("bbb-thomson", {}, "did you mean 'bbb-thompson'"),
        ("eps-greedy", {"epsilom": 0.1}, "did you mean 'epsilon'"),
        ("greedy", {"epsilon": 2}, "epsilon=2"),
        ("greedy", {"ridge": 0}, "ridge=0"),
        ("bbb-thompson", {"learning_rate": np.nan}, "learning_rate=nan"),
        ("bbb-thompson", {"hidden": [10, 0]}, "hidden"),
        ("bbb-thompson", {"anchor": 0}, "anchor"),
        ("bbb-thompson", {"device": "abacus"}, "device='abacus'"),
        ("bbb-thompson", {"seed": -1}, "seed"),
        ("lin-ts", {"guards": ["outlier"]}, "did you mean 'outliers'"),
        ("lin-ts", {"exploration": "squarecb"}, "did you mean 'square-cb'"),
        ("lin-ts", {"robust": False}, "unknown option"),
    ],
)
def test_bad_options_are_refused(name, options, message):
    with pytest.raises(ValueError, match=message):
        make(name, **options)


def test_sizes_in_place_of_spaces_get_the_call_that_works():
    with pytest.raises(ValueError, match=r"spaces.Box.*spaces.Discrete\(2\)"):
        banditlab.make_agent("bbb-thompson", 1, 2)


def test_rounding_does_not_place_the_radial_units():
    """With fewer rows than units, it would make results depend on the processor."""
    rows = np.random.default_rng(0).normal(size=(20, 5)).astype(np.float32)
    inputs = WideConfig(5, 0.5, radial=True, sized_for=2).build()
    one, other = (inputs.fitted(x, np.random.default_rng(0)) for x in (rows, rows * 1.000001))
    np.testing.assert_allclose(one.centres, other.centres, atol=1e-4)
