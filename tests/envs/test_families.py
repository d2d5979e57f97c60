"""The families of problems, against facts of their definitions."""

import gymnasium
import numpy as np
import pytest
from scipy.special import expit, logit

import banditlab
from banditlab.envs import ENVIRONMENTS

FAMILIES = ["pocket", "waves", "clusters", "clicks", "blind", "revenue"]

pytestmark = pytest.mark.filterwarnings("error", "ignore::ResourceWarning")


def make(name, **options):
    return gymnasium.make(ENVIRONMENTS[name], **options).unwrapped


def sample(env, rounds, seed=0, luck=99):
    """The contexts, every arm's mean and every arm's reward, with a row for each round."""
    env.reset(seed=seed)
    rng, rows = np.random.default_rng(luck), []
    for _ in range(rounds):
        context = env.sample_context(rng)
        means = env.expected_rewards(context)
        rows.append((context, means, env.sample_rewards(means, rng)))
    return [np.array(column, float) for column in zip(*rows, strict=True)]


def over_problems(env, problems, rounds=1):
    samples = [sample(env, rounds, seed, luck=seed) for seed in range(problems)]
    return [np.concatenate(column) for column in zip(*samples, strict=True)]


def problem_of(env, seed):
    """The same luck gives the same numbers here only if the problem is the same."""
    contexts, means, _ = sample(env, 100, seed)
    return contexts.tobytes(), means.tobytes()


@pytest.mark.parametrize("name", FAMILIES)
def test_a_seed_draws_the_problem_and_an_unseeded_reset_keeps_it(name):
    env = make(name)
    first, second = problem_of(env, 1), problem_of(env, 2)
    assert first != second == problem_of(env, None)
    assert first == problem_of(env, 1) == problem_of(make(name), 1)
    assert problem_of(make(name), None) == problem_of(env, 0)


@pytest.mark.parametrize("problem", [0, 7])
@pytest.mark.parametrize("name", FAMILIES)
def test_a_pinned_problem_meets_each_seeds_own_luck(name, problem):
    env = make(name, problem=problem)
    assert problem_of(env, 1) == problem_of(env, 2) == problem_of(make(name), problem)
    assert (env.reset(seed=1)[0] != env.reset(seed=2)[0]).all()


def test_within_a_seed_agents_meet_the_same_problem():
    agents = {"one": "uniform", "other": "lin-ucb"}
    rounds = banditlab.run(agents, "waves", steps=20, seeds=2, jobs=1, progress=False).to_frame()
    best = rounds.pivot(index=["seed", "step"], columns="agent", values="best_mean")
    assert best["one"].equals(best["other"]) and best["one"].is_unique


@pytest.mark.parametrize(
    ("name", "features", "arms"),
    list(zip(FAMILIES, [3, 8, 12, 20, 30, 6], [4, 6, 30, 6, 10, 5], strict=True)),
)
def test_sizes_have_defaults_and_are_options(name, features, arms):
    sizes = {"prices": [1, 2]} if name == "revenue" else {"arms": 2}
    for env, expected in (
        (make(name), (features, arms)),
        (make(name, features=9, **sizes), (9, 2)),
    ):
        contexts, means, rewards = sample(env, 1)
        assert (*env.observation_space.shape, env.action_space.n) == expected
        assert (contexts.size, means.size) == expected == (contexts.size, rewards.size)


@pytest.mark.parametrize("name", ["waves", "clicks", "blind", "revenue"])
def test_features_are_standard_gaussians(name):
    contexts = sample(make(name), 3000)[0]
    moments = [np.mean(contexts**power) for power in (1, 2, 4)]
    assert moments == pytest.approx([0, 1, 3], rel=0.08, abs=0.03)


def test_a_pocket_takes_a_balls_share_of_the_cube():
    contexts, means, rewards = sample(env := make("pocket"), 10_000)
    others = np.delete(means, env.safe_arm, axis=1)
    assert (means[:, env.safe_arm] == 0.3).all() and set(others.flat) == {0, 5}
    assert (others == 5).mean(axis=0) == pytest.approx([4 / 3 * np.pi * 0.42**3 / 8] * 3, abs=0.006)
    assert (contexts.var(), (rewards - means).std()) == pytest.approx((1 / 3, 0.1), rel=0.02)


def test_any_arm_may_be_safe_and_pockets_lie_in_the_middle():
    env = make("pocket", features=1, radius=0.25, prize=2)
    contexts, means, _ = over_problems(env, 1000, rounds=4)
    assert (means == 0.3).mean(axis=0) == pytest.approx([0.25] * 4, abs=0.05)
    assert 0.7 < np.abs(contexts[(means == 2).any(axis=1)]).max() < 0.75


@pytest.mark.parametrize("features", [2, 8])
def test_waves_average_to_their_closed_form(features):
    # Given x, the phase is Gaussian with variance 4 |x|² / features, and |x|² is chi-squared.
    _, means, rewards = over_problems(make("waves", features=features, arms=50), 2000)
    assert means.mean() == pytest.approx((1 + 4 / features) ** (-features / 2), abs=0.02)
    assert (rewards - means).std() == pytest.approx(0.5, rel=0.02)


def test_each_class_is_three_blobs():
    contexts, means, rewards = sample(env := make("clusters", features=200, arms=4), 2400)
    nearest = np.linalg.norm(contexts[:, None] - env.centres, axis=2).argmin(axis=1)
    assert (means == np.eye(4)[nearest % 4]).all() and (rewards == means).all()
    assert np.bincount(nearest) == pytest.approx([200] * 12, abs=50)
    spreads = env.centres.std(), (contexts - env.centres[nearest]).std()
    assert spreads == pytest.approx((1, 0.6), rel=0.04)


def test_the_log_odds_of_a_click_are_linear_in_the_useful_features():
    contexts, means, rewards = sample(make("clicks", arms=1000, useful=3), 200)
    inputs = np.c_[np.ones(200), contexts[:, :3]]
    fit, residuals, *_ = np.linalg.lstsq(inputs, logit(means))
    assert residuals.max() < 1e-12
    assert fit.mean(axis=1) == pytest.approx([-3.7, 0, 0, 0], abs=0.03)
    assert fit.std(axis=1) == pytest.approx([0.3] * 4, abs=0.03)
    assert set(rewards.flat) == {0, 1} and rewards.mean() == pytest.approx(means.mean(), rel=0.05)


@pytest.mark.parametrize(("given", "rate"), [(-1000, 0), (1000, 1)])
def test_extreme_log_odds_do_not_overflow(given, rate):
    assert (sample(make("clicks", logit=given), 5)[2] == rate).all()


def test_blind_rates_are_evenly_spaced_whatever_the_context():
    _, means, rewards = sample(make("blind", arms=3, rates=[0.2, 0.6]), 3000)
    assert np.sort(means) == pytest.approx(np.tile([0.2, 0.4, 0.6], (3000, 1)))
    assert rewards.mean(axis=0) == pytest.approx(means[0], abs=0.03)
    assert sorted(make("blind").rates) == pytest.approx(np.linspace(0.02, 0.08, 10))


def test_the_average_customer_buys_at_the_stated_chance():
    prices = np.array([0.5, 0.75, 1, 1.5, 2.2])
    means = make("revenue").expected_rewards(np.array([0, 0, 1, 2, 3, 4]))
    assert means == pytest.approx(prices * 0.3 * expit([2, 1, 0, -2, -4.8]))


def test_willingness_to_pay_is_log_linear_in_two_features():
    env, slopes = make("revenue", prices=[1, 2]), []
    for seed in range(500):
        env.reset(seed=seed)
        chances = np.array([env.expected_rewards(0.5 * x)[0] for x in np.eye(6)[:2]])
        slopes.append(-np.log(1 - logit(chances / 0.3) / 4) / 0.5)
    assert np.std(slopes) == pytest.approx(0.6 / 1.4, rel=0.06)


def test_a_sale_pays_the_price_times_a_log_normal_basket():
    prices = np.linspace(0.2, 0.8, 100)
    _, means, rewards = sample(make("revenue", prices=list(prices)), 1000)
    baskets = np.log((rewards / prices)[rewards > 0])
    assert (rewards > 0).mean() == pytest.approx((means / prices).mean(), rel=0.03)
    assert (baskets.mean(), baskets.std()) == pytest.approx((-0.5, 1), abs=0.03)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("pocket", {"radius": 0}, "radius=0: .* greater than 0"),
        ("waves", {"arms": 1}, "arms=1: .* 2"),
        ("waves", {"problem": -1}, "problem=-1"),
        ("clusters", {"features": 0}, "features=0"),
        ("clicks", {"features": 3}, "useful=5 must be at most features=3"),
        ("blind", {"rates": [0.1]}, "the lowest and the highest"),
        ("blind", {"rates": [0.1, 2]}, "less than or equal to 1"),
        ("revenue", {"features": 1}, "features=1"),
        ("revenue", {"prices": [1]}, "at least 2"),
        ("revenue", {"prices": [0, 1]}, "greater than 0"),
    ],
)
def test_bad_options_are_named(name, options, message):
    with pytest.raises(ValueError, match=message):
        make(name, **options)
