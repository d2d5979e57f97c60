"""What holds for every built-in environment."""

from functools import cache

import gymnasium
import numpy as np
import pandas as pd
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence

import banditlab
from banditlab.data.datasets import suite
from banditlab.envs import ENVIRONMENTS

# What other tests leave to the garbage collector is no fault of an environment.
pytestmark = pytest.mark.filterwarnings("error", "ignore::ResourceWarning")
read_whole = suite.classification_table


@cache
def read_once(*arguments, **options):
    return read_whole(*arguments, **options).sample(2000, random_state=0, ignore_index=True)


# A log knows the reward of one arm alone. It is tested in offline/.
@pytest.fixture(params=[name for name in ENVIRONMENTS if name != "log"])
def arguments(request, monkeypatch):
    monkeypatch.setattr(suite, "classification_table", read_once)
    options = {}
    table = pd.DataFrame({"x": [0.5, 1, None], "c": ["a", "b", "a"], "y": ["u", "v", "v"]})
    if request.param in ("shuttle", "covertype", "adult", "magic", "uci", "mnist"):
        request.getfixturevalue("data_folder")
    if request.param == "uci":
        options = {"dataset": 159}
    if request.param == "table":
        options = {"data": table, "label": "y", "payoffs": {"u": [0, [5, -35]], "v": [0, 5]}}
    if request.param == "routing":
        options = {"data": table.assign(quality_a=0.5, quality_b=[0, 1, 1], cost_a=1, cost_b=9)}
    if request.param == "grouped":
        frame = pd.DataFrame({"g": [1, 1, 2, 2, 2], "x": [3, 3, 4, 4, 4], "a": [0.5, 1, 2, 4, 1]})
        options = {"data": frame.assign(reward=[1, 0, 2, 0, 1]), "group": "g"}
    return {"id": ENVIRONMENTS[request.param], **options}


def test_check_env_has_no_complaint(arguments):
    check_env(gymnasium.make(**arguments, render_mode=None).unwrapped)


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_it_vectorises(arguments, mode):
    envs = gymnasium.make_vec(**arguments, num_envs=2, vectorization_mode=mode)
    envs.reset(seed=0)
    for _ in range(3):
        contexts, rewards, terminated, truncated, info = envs.step(np.array([0, 1]))
        assert contexts in envs.observation_space and rewards.shape == (2,)
        assert not (terminated | truncated).any()
        assert info["expected_rewards"].shape == (2, envs.single_action_space.n)
    envs.close()


def test_contexts_are_new_arrays_in_the_observation_space(arguments):
    env = gymnasium.make(**arguments).unwrapped
    contexts = [env.reset(seed=0)[0], *(env.step(0)[0] for _ in range(200))]
    assert all(context in env.observation_space for context in contexts)
    first, *later = (x["arms"] if isinstance(x, dict) else x for x in contexts)
    assert not any(np.shares_memory(first, context) for context in later)


def test_luck_does_not_depend_on_actions(arguments):
    steady, restless = gymnasium.make(**arguments), gymnasium.make(**arguments)
    steady.reset(seed=3), restless.reset(seed=3)
    for round_ in range(200):
        context, reward, *_ = steady.step(1)
        other_context, other_reward, *_ = restless.step(round_ % 2)
        assert data_equivalence(context, other_context, exact=True)
        assert round_ % 2 == 0 or reward == other_reward


def test_rewards_average_to_their_expectation(arguments):
    env = gymnasium.make(**arguments)
    env.reset(seed=0)
    steps = [env.step(1) for _ in range(2000)]
    gaps = np.array([reward - info["expected_rewards"][1] for _, reward, _, _, info in steps])
    assert abs(gaps.mean()) <= 4 * gaps.std() / np.sqrt(len(gaps))


def test_an_action_out_of_range_is_refused(arguments):
    env = gymnasium.make(**arguments).unwrapped
    env.reset(seed=0)
    for action in (-1, 99, 0.5, None, "1"):
        with pytest.raises(ValueError, match="action"):
            env.step(action)


def test_masks_are_as_gymnasium_takes_them_in_a_vector_too():
    class Shelf(banditlab.BanditEnv):
        def __init__(self, offered):
            super().__init__(banditlab.ArmFeatures(None, gymnasium.spaces.Box(0, 1, (1,)), 3), 3)
            self.offered = offered

        def sample_context(self, rng):
            return {"arms": np.zeros((self.offered, 1), np.float32)}

        def expected_rewards(self, context):
            return context["arms"][:, 0]

    vector = gymnasium.vector.SyncVectorEnv([lambda: Shelf(1), lambda: Shelf(3)])
    masks = vector.reset(seed=0)[1]["action_mask"]
    assert masks.tolist() == [[1, 0, 0], [1, 1, 1]]
    assert vector.single_action_space.sample(mask=masks[0]) == 0


def test_a_log_is_not_stepped_before_a_reset():
    table = pd.DataFrame({"x": range(40), "arm": ["a", "b"] * 20, "won": [0, 0, 1, 1] * 10})
    env = banditlab.LogEnv(banditlab.read_log(table, action="arm", reward="won", propensity=0.5))
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(0)
