"""What a newcomer gets wrong, and what they are then told."""

import warnings
from functools import partial

import gymnasium
import numpy as np
import pandas as pd
import pytest

import banditlab

run = partial(banditlab.run, steps=20, seeds=2, jobs=1, progress=False)


class Coin(banditlab.BanditEnv):
    def __init__(self):
        super().__init__(gymnasium.spaces.Box(0, 1, (1,)), arms=2)

    def sample_context(self, rng):
        return rng.random(1, np.float32)

    def expected_rewards(self, context):
        return [0.5, context[0]]


def test_an_environment_that_ignores_its_seed_is_warned_of():
    class Unseeded(Coin):
        def sample_context(self, rng):
            return super().sample_context(np.random.default_rng())

    with pytest.warns(UserWarning, match="same seed gave different contexts"):
        run("uniform", Unseeded)
    with warnings.catch_warnings(action="error"):
        run("uniform", [Coin, "mushroom,drift_at=19"])


def test_a_drift_that_is_never_reached_is_warned_of():
    with pytest.warns(UserWarning, match="20 rounds never reach"):
        run("uniform", "mushroom,drift_at=20")


@pytest.mark.parametrize("rewards", [1.0, [1.0], [1.0, 2.0, 3.0]])
def test_noise_must_cover_every_arm(rewards):
    class Noisy(Coin):
        def sample_rewards(self, expected, rng):
            return rewards

    with pytest.raises(ValueError, match=r"sample_rewards.* must give 2 values"):
        run("uniform", Noisy)


def test_a_missing_constructor_is_named():
    class Bare:
        def act(self, context): ...

        def update(self, context, action, reward): ...

    with pytest.raises(ValueError, match="__init__ is called with the observation space"):
        run(Bare)


def test_a_bare_frame_a_missing_column_and_a_spec_for_a_name():
    frame = pd.DataFrame({"age": [1.5, 2.5, 4], "spend": [3.5, 1, 2], "plan": list("aba")})
    with pytest.raises(ValueError, match="wrap it as TableEnv"):
        run("uniform", frame)
    env = banditlab.TableEnv(frame, label="plan")
    with pytest.raises(ValueError, match=r"need one column 'spend', and have \['age'\]"):
        env.encoder.transform({"age": 3})
    with pytest.raises(ValueError, match="options as keywords"):
        banditlab.make_agent("lin-ucb,width=2", env.observation_space, env.action_space)


def test_printed_results_show_the_regret_and_plots_start_at_zero():
    results = run("uniform", steps=200)
    assert f"{results.summary()['regret_mean'].item():,.0f}" in str(results)
    assert results.plot().get_ylim()[0] == 0
