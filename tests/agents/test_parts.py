import numpy as np
import pytest

from banditlab.agents.exploration.choices import best_arm
from banditlab.agents.learning.replay import Replay
from banditlab.agents.learning.rewards import RewardMoments
from banditlab.agents.learning.scaler import FeatureScaler
from banditlab.agents.models.linear import LinearModel


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_a_long_run_on_collinear_unscaled_features_agrees_with_a_batch_solve(rng):
    base = rng.normal(size=(30_000, 2)) * [1, 1000]
    features = np.column_stack([base, base.sum(axis=1), base[:, 0]]).astype(np.float32)
    rewards = base @ [2, 0.01] + 5 + rng.normal(size=len(base))
    online, refitted = LinearModel(4, 1, ridge=1.0), LinearModel(4, 1, ridge=1.0)
    for row, reward in zip(features, rewards, strict=True):
        online.observe(row[None], 0, reward)
    refitted.refit([(features, np.zeros(len(base), int), rewards)], origin=0.0)
    design = np.column_stack([features, np.ones(len(base))])
    covariance = np.linalg.inv(design.T @ design + np.diag(online.penalty))
    mean = design[:50] @ covariance @ design.T @ rewards
    deviation = np.sqrt(np.einsum("ij,jk,ik->i", design[:50], covariance, design[:50]))
    for model in (online, refitted):
        ours = model.moments(features[:50])[..., 0]
        np.testing.assert_allclose(ours, [mean, deviation], rtol=1e-2, atol=1e-3)


def test_prioritised_minibatches_favour_errors_and_stay_unbiased(rng):
    replay = Replay(1, arms=1, capacity=100)
    for index in range(130):
        replay.add(np.zeros(1), 0, index, squared_error=1e4 if index == 120 else 1, leverage=0)
    assert sorted(replay.rounds.rewards) == list(range(30, 130))
    batches = [replay.sample(64, 0.5, rng) for _ in range(2000)]
    assert np.mean([replay.rounds.rewards[slots] == 120 for slots, _ in batches]) > 0.2
    estimates = [replay.rounds.rewards[slots] @ weights for slots, weights in batches]
    assert np.mean(estimates) == pytest.approx(79.5, rel=0.01)


def test_the_reward_scale_does_not_shrink_when_an_arm_is_abandoned():
    moments = RewardMoments.empty(2)
    for arm, reward in [(1, 5), (1, -35), *[(0, 0)] * 1000]:
        moments.add(arm, reward)
    assert moments.under_uniform_play() == pytest.approx((-7.5, np.std([5, -35, 0, 0])))


def test_scaling_ignores_units_and_tames_outliers(rng):
    flags, sparse = rng.random(500) < 0.3, (rng.random(500) < 0.05) * rng.random(500)
    rows = np.column_stack([flags, rng.normal(size=500), sparse]).astype(np.float32)
    rows[0, 1:] = 1e20

    def scaled(rows):
        scaler = FeatureScaler.identity(3)
        scaler.fit(rows, settle=False)
        return scaler(rows)

    np.testing.assert_allclose(scaled(rows), scaled(rows * 1000 + 77), atol=1e-4)
    assert (scaled(rows)[:, 0] == flags).all()
    assert scaled(rows)[1:, 1].std() == pytest.approx(1, abs=0.1)
    assert scaled(rows).max() < 12


def test_ties_break_at_random_and_nan_never_wins(rng):
    assert {best_arm(np.array([1.0, 0.0, 1.0]), None, rng) for _ in range(40)} == {0, 2}
    with pytest.raises(FloatingPointError):
        best_arm(np.array([1.0, np.nan]), None, rng)
