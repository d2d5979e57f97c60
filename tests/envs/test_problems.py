import gymnasium
import numpy as np
import pandas as pd
import pytest

from banditlab import Drift, TableEnv
from banditlab.envs import mnist

FRAME = pd.DataFrame(
    {"x": [1, 2, 4, 8], "a": [0.5, 1, 2, 3], "b": [9, 8, 7, 6], "y": [10, 2, 2, 10]}
)


def rounds(env, count, action=1):
    """Each round's context, reward and means."""
    context, _ = env.reset(seed=0)
    for _ in range(count):
        next_context, reward, _, _, info = env.step(action)
        yield context, reward, info["expected_rewards"].tolist()
        context = next_context


def test_a_label_pays_one_for_the_right_class():
    env = TableEnv(FRAME, label="y", order="file")
    assert env.arm_names == ["2", "10"]
    assert [(x[0], reward) for x, reward, _ in rounds(env, 5)] == [
        *[(1, 1), (2, 0), (4, 0), (8, 1)],
        (1, 1),
    ]


def test_reward_columns_are_arms_and_not_features():
    env = TableEnv(FRAME, rewards=["b", "a"], order="file")
    assert env.feature_names == ["x", "y"]
    assert [means for *_, means in rounds(env, 2)] == [[9, 0.5], [8, 1]]


def test_a_payoff_table_may_hold_lotteries():
    payoffs = {10: {"pass": 0, "eat": 5}, 2: {"eat": [5, -35], "pass": 0}}
    env = TableEnv(FRAME, label="y", payoffs=payoffs)
    assert env.arm_names == ["pass", "eat"]
    seen = {(x[0] in (1, 8), reward, means[1]) for x, reward, means in rounds(env, 100)}
    assert seen == {(True, 5, 5), (False, 5, -15), (False, -35, -15)}


def test_shuffled_rows_each_come_once_a_pass():
    shown = [x[0] for x, *_ in rounds(TableEnv(FRAME, label="y", order="shuffled"), 40)]
    passes = np.reshape(shown, (10, 4))
    assert (np.sort(passes) == [1, 2, 4, 8]).all() and len(np.unique(passes, axis=0)) > 1


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("Shuttle", (58_000, 9, 7)),
        ("Magic", (19_020, 10, 2)),
        ("Adult", (48_842, 108, 2)),
    ],
)
def test_the_suite_has_its_published_sizes(data_folder, name, shape):
    env = gymnasium.make(f"banditlab/{name}-v0").unwrapped
    assert (len(env.features), *env.observation_space.shape, env.action_space.n) == shape


def test_mnist_shows_the_training_images_in_their_shape(data_folder):
    env = gymnasium.make("banditlab/Mnist-v0", order="file").unwrapped
    assert env.observation_space == gymnasium.spaces.Box(0, 1, (1, 28, 28), np.float32)
    images, _, means = zip(*rounds(env, 5), strict=True)
    assert list(means) == np.eye(10)[[5, 0, 4, 1, 9]].tolist()  # as the file begins
    assert np.max(images) == 1 and np.sum(images[0]) * 255 == pytest.approx(27_525)
    assert np.flatnonzero(images[0][0].any(axis=1))[[0, -1]].tolist() == [5, 24]
    assert sum(array.nbytes for array in env.features.arrays()) == 60_000 * 28 * 28


def test_the_fingerprint_of_mnist_follows_its_pixels_and_digits(monkeypatch):
    def fingerprint(pixel, digit):
        data = mnist._Images(np.full((2, 784), pixel, np.uint8)), np.array([0, digit])
        monkeypatch.setattr(mnist, "_training_set", lambda: data)
        return mnist.MnistEnv().data_fingerprint()

    assert len({fingerprint(*data) for data in [(0, 1), (0, 1), (1, 1), (0, 2)]}) == 3


def test_the_wheel():
    env = gymnasium.make("banditlab/Wheel-v0", delta=0.5).unwrapped
    assert env.expected_rewards(np.array([0.3, 0.3])) == [1.2, 1, 1, 1, 1]
    assert env.expected_rewards(np.array([-0.6, 0.1])) == [1.2, 1, 50, 1, 1]
    prizes = np.mean([np.equal(means, 50) for *_, means in rounds(env, 4000)], axis=0)
    assert prizes == pytest.approx([0, *[0.75 / 4] * 4], abs=0.02)


def test_abrupt_drift_swaps_the_arms():
    env = Drift(TableEnv(FRAME, rewards=["a", "b"], order="file"), at=2)
    for _ in range(2):  # a seeded reset starts the count again
        played = [(reward, means) for _, reward, means in rounds(env, 3)]
        assert played == [(9, [0.5, 9]), (8, [1, 8]), (2, [7, 2])]


def test_gradual_drift_blends_them():
    frame = pd.DataFrame({"x": [0, 1], "a": [0, 0], "b": [1, 1]})
    played = list(rounds(Drift(TableEnv(frame, rewards=["a", "b"]), at=10, over=1999), 2100))
    assert [played[index][2] for index in (9, 509, 2009)] == [[0, 1], [0.25, 0.75], [1, 0]]
    assert np.mean([reward for _, reward, _ in played[10:1010]]) == pytest.approx(0.75, abs=0.04)


def test_parity_pays_for_the_count_of_ones_and_reports_difficulty():
    env = gymnasium.make("banditlab/Parity-v0", elements=6, fewest=2, most=5)
    context, difficulties = env.reset(seed=0)[0], []
    for _ in range(2000):
        following, reward, _, _, info = env.step(1)
        assert reward == list(context).count(1) % 2
        assert info["difficulty"] == 6 - list(context).count(0)
        context = following
        difficulties.append(info["difficulty"])
    assert np.bincount(difficulties) / 2000 == pytest.approx([0, 0, *[0.25] * 4], abs=0.04)


@pytest.mark.parametrize("seed", range(3))
def test_a_marble_depends_on_every_switch_below_it_and_on_none_above(seed):
    env = gymnasium.make("banditlab/Marbles-v0", lanes=3, levels=5).unwrapped
    (context, _), heights = env.reset(seed=seed), set()
    for _ in range(60):
        height, lane = divmod(context[:18].argmax(), 3)
        flipped = context * np.where(np.eye(23)[18:], -1, 1)
        ends = np.array([env.expected_rewards(x).argmax() for x in (context, *flipped)])
        assert (ends[1:] != ends[0]).tolist() == [level < height for level in range(5)]
        assert height or ends[0] == lane
        context, reward, _, _, info = env.step(ends[0])
        assert reward == 1 == info["expected_rewards"].sum() and info["difficulty"] == height
        heights.add(height)
    assert heights == set(range(6))
