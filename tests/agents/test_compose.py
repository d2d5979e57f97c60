"""A user's own model under the built-in policies, and new parts beside the built-in ones."""

import pickle
from dataclasses import dataclass
from pathlib import Path

import gymnasium
import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures
from sklearn.tree import DecisionTreeRegressor

import banditlab
from banditlab.agents.policies.policy import Policy
from banditlab.agents.policies.registry import POLICIES
from banditlab.harness.play import loop

LANGEVIN = Path(__file__).parents[2] / "agents" / "langevin.py"
SPACES = spaces.Box(-9, 9, (2,)), spaces.Discrete(2)
CONTEXTS = np.random.default_rng(0).normal(size=(400, 2))
BEST, ARMS = CONTEXTS.argmax(axis=1), np.arange(400) % 2


class Means(banditlab.RewardModel):
    """It has no `reset` and no `sample`, and changes in place."""

    def __init__(self):
        self.totals, self.counts = np.zeros(2), np.ones(2)

    def update(self, observations):
        np.add.at(self.totals, observations.arms, observations.weights * observations.rewards)
        np.add.at(self.counts, observations.arms, observations.weights)

    def posterior(self):
        return self

    def mean(self, x):
        return np.tile(self.totals / self.counts, (len(x), 1))

    def std(self, x):
        return np.tile(self.counts**-0.5, (len(x), 1))


def compose(model, policy="thompson", **options):
    return banditlab.compose(*SPACES, model=model, policy=policy, seed=0, **options)


def play(agent, rounds=250):
    actions = []
    for context, best in zip(CONTEXTS[:rounds], BEST, strict=False):
        actions.append(agent.act(context))
        agent.update(context, actions[-1], 500 - 40.0 * (actions[-1] != best))
    return np.array(actions)


@pytest.mark.parametrize(
    "policy", [*POLICIES, lambda p, _: np.exp(9 * (p.mean - 500) / p.reward_scale)]
)
def test_a_regressor_learns_under_each_policy(policy):
    agent = compose(DecisionTreeRegressor(max_depth=4), policy)
    assert (play(agent) == BEST[:250])[150:].mean() > 0.75
    masks = np.array([[True, True], [False, True]] * 100)
    made = agent.decide(CONTEXTS[:200] / 20, masks, floor=0)
    assert made.actions[1::2].all() and made.probabilities.sum(axis=1) == pytest.approx(1)
    share = np.mean([agent.act(context) for context in CONTEXTS[:200:2] / 20])
    assert share == pytest.approx(made.probabilities[::2, 1].mean(), abs=0.12)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "model",
    [
        HistGradientBoostingRegressor(max_iter=15, learning_rate=0.3),
        KNeighborsRegressor(),
        PoissonRegressor(alpha=0.01),
        make_pipeline(PolynomialFeatures(), Ridge()),
    ],
    ids=lambda model: type(model).__name__,
)
def test_any_regressor_takes_a_weighted_batch(model):
    agent, rewards = compose(model, "square-cb"), -1.0 * (ARMS != BEST)
    both = np.tile(CONTEXTS, (2, 1)), np.tile(ARMS, 2), np.append(rewards, -1 - rewards)
    agent.update_batch(*both, weights=np.repeat([20, 1], 400))
    assert (agent.predict(CONTEXTS)[0].argmax(axis=1) == BEST).mean() > 0.85
    assert not hasattr(model, "n_features_in_")


def test_the_bootstrap_is_unsure_where_there_are_few_rounds():
    agent = compose(Ridge(), "ucb", members=20)
    agent.update_batch(CONTEXTS[:, :1] * [1, 1], np.arange(400) < 30, CONTEXTS[:, 1])
    many, few = agent.predict([[0, 0]])[1][0]
    assert many == pytest.approx(370**-0.5, rel=0.4) and few == pytest.approx(30**-0.5, rel=0.4)


def test_a_reward_model_gets_the_guards_and_its_own_units_back():
    agent = compose(model := Means(), "eps-greedy", epsilon=0)
    rewards = 100 + 10 * ARMS + CONTEXTS[:, 0]
    agent.update_batch(CONTEXTS, ARMS, np.append(rewards[:-1], 1e9))
    assert agent.predict(CONTEXTS[:1])[0][0] == pytest.approx([100, 110], abs=0.4)
    assert agent.act(CONTEXTS[0]) == 1 and not model.totals.any()
    assert agent.sample(CONTEXTS[:1], 500).std(axis=0) == pytest.approx(5.1 / 200**0.5, rel=0.2)


def test_saving_says_what_it_keeps_and_runs_no_code(tmp_path):
    agent = compose(Ridge(), "square-cb", gamma_scale=3)
    assert agent.add_arm() == 2
    agent.update_batch(CONTEXTS, np.arange(400) % 3, CONTEXTS[:, 0])
    with pytest.warns(UserWarning, match="not its model"):
        agent.save(tmp_path / "a")
    with pytest.raises(ValueError, match="pass the same model="):
        banditlab.load_agent(tmp_path / "a")
    for twin in (
        banditlab.load_agent(tmp_path / "a", model=Ridge()),
        pickle.loads(pickle.dumps(agent)),
    ):
        np.testing.assert_allclose(
            twin.decide(CONTEXTS).probabilities, agent.decide(CONTEXTS).probabilities, atol=0.01
        )


def test_it_works_with_fit_evaluate_and_the_harness():
    def trees(observation_space, action_space, seed):
        given = observation_space, action_space
        return banditlab.compose(
            *given, model=DecisionTreeRegressor(max_depth=4), policy="square-cb", seed=seed
        )

    table = pd.DataFrame(CONTEXTS, columns=["a", "b"]).assign(arm=ARMS, won=1.0 * (ARMS == BEST))
    log = banditlab.read_log(table, action="arm", reward="won", propensity=0.5)
    assert banditlab.fit(trees, log, progress=False).choose({"a": -2, "b": 2}) == "1"
    assert banditlab.evaluate(log, trees, folds=2, progress=False).summary()["value"][0] > 0.8
    banditlab.check_agent(trees)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (Ridge, {}, r"instance, as in Ridge\(\)"),
        (LogisticRegression(), {}, "classifier"),
        ("trees", {}, "fit and predict"),
        (Ridge(alpha=-1), {}, "alpha"),
        (Ridge(), {"policy": "squarecb"}, "did you mean 'square-cb'"),
        (Ridge(), {"policy": "eps-greedy", "epsilon": 2}, "epsilon=2"),
        (Ridge(), {"policy": "ucb", "epsilon": 0.1}, "unknown option 'epsilon'"),
    ],
)
def test_mistakes_are_named(model, options, message):
    with pytest.raises(ValueError, match=message):
        compose(model, **options)


def test_a_posterior_of_the_wrong_shape_is_named():
    class Flat(Means):
        def mean(self, x):
            return self.totals

    with pytest.raises(ValueError, match=r"mean must give shape \(1, 2\)"):
        play(compose(Flat()))


def test_the_langevin_example_is_short_and_learns_clicks():
    assert len(LANGEVIN.read_text().splitlines()) < 40
    results = banditlab.run(
        f"{LANGEVIN}:agent", "clicks", steps=4000, seeds=1, first_seed=100, jobs=1
    )
    assert results.summary()["regret_scaled"].item() < 65


def test_a_new_policy_needs_only_its_registry(monkeypatch, tmp_path):
    @dataclass(frozen=True)
    class Last(Policy):
        def probabilities(self, posterior, allowed):
            return np.eye(posterior.arms)[[-1] * len(allowed)]

    monkeypatch.setitem(POLICIES, "last", Last)
    agent = banditlab.make_agent("lin-ts", *SPACES, exploration="last", guards=[])
    agent.update_batch(CONTEXTS, ARMS, 1.0 - ARMS)
    agent.save(tmp_path / "a")
    assert banditlab.load_agent(tmp_path / "a").act(CONTEXTS[0]) == 1


@pytest.mark.parametrize("kind", ["pipeline", "search", "boosting"])
def test_a_model_that_prepares_its_features_gets_their_raw_values(kind):
    codes = [3, 10, 11, 40, 41, 200]
    model = make_pipeline(OneHotEncoder(categories=[codes]), Ridge(0.1))
    if kind == "search":
        model = TransformedTargetRegressor(make_pipeline(OneHotEncoder(), Ridge(0.1)))
    if kind == "boosting":
        model = HistGradientBoostingRegressor(
            categorical_features=[0], max_iter=9, min_samples_leaf=2
        )
    given = spaces.Box(0, 200, (1,)), spaces.Discrete(2)
    agent, rng = (
        banditlab.compose(*given, model=model, policy="eps-greedy", seed=0),
        np.random.default_rng(0),
    )
    kinds, arms = rng.integers(6, size=240), rng.integers(2, size=240)
    agent.update_batch(np.take(codes, kinds)[:, None], arms, 1.0 * (kinds % 2 == arms))
    assert (
        agent.predict(np.array([*codes, 7])[:, None])[0].argmax(axis=1)[:6].tolist() == [0, 1] * 3
    )


class LearningOn(banditlab.RewardModel):
    resets = 0

    def reset(self, features, arms, rng):
        LearningOn.resets, self.arms, self.rounds = LearningOn.resets + 1, arms, 0

    def update(self, observations):
        self.rounds += len(observations.arms)

    def refit(self, observations):
        self.rounds = len(observations.arms)

    def posterior(self):
        return self

    def mean(self, x):
        return np.zeros((len(x), self.arms))

    std = mean

    def diagnostics(self):
        return {"known": self.rounds}


def test_a_model_may_learn_on_and_its_diagnostics_are_kept():
    env = gymnasium.make("banditlab/Linear-v0")
    agent = banditlab.compose(env.observation_space, env.action_space, model=LearningOn(), seed=0)
    rounds = loop.play(agent, env, 300, 0)
    assert LearningOn.resets == 1 and 295 < rounds["known"].iloc[-1] < 300
