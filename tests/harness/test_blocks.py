"""Rounds that an agent learns together are played as one block, with the same results."""

import gymnasium
import numpy as np
import pandas as pd
import pytest
from quick import QUICK

import banditlab
from banditlab.harness.play import loop


def played(name, env, steps=700):
    spaces = env.observation_space, env.action_space
    return loop.play(
        banditlab.make_agent(name, *spaces, seed=0, **QUICK.get(name, {})), env, steps, 0
    )


@pytest.mark.parametrize("name", ["auto", "bbb-thompson", "eps-greedy", "lin-ucb", "lin-ts"])
@pytest.mark.parametrize("env", ["Mushroom", "Ruin", "Shuffle"])
def test_blocks_give_the_rounds_of_a_plain_loop(name, env, monkeypatch):
    options = {"Ruin": {"chance": 0.02}, "Shuffle": {"at": 300}}.get(env, {})
    env = gymnasium.make(f"banditlab/{env}-v0", disable_env_checker=True, **options)
    blocks, play_block = [], loop._play_block
    monkeypatch.setattr(loop, "_play_block", lambda *x: blocks.append(x[2]) or play_block(*x))
    in_blocks, count = played(name, env), sum(blocks)
    pd.testing.assert_frame_equal(played(name, gymnasium.Wrapper(env)), in_blocks, check_exact=True)
    assert sum(blocks) == count > 100


class Faulty(banditlab.BanditEnv):
    def __init__(self, at, means, rewards):
        super().__init__(gymnasium.spaces.Box(0, 1, (1,)), arms=2)
        self.round, self.at, self.means, self.rewards = 0, at, means, rewards

    def sample_context(self, rng):
        self.round += 1
        return rng.random(1, np.float32)

    def expected_rewards(self, context):
        return self.means if self.round == self.at else [0, 1]

    def sample_rewards(self, expected, rng):
        return self.rewards if self.round == self.at else expected


@pytest.mark.parametrize("at", [5, 650])
@pytest.mark.parametrize(
    ("means", "rewards", "message"),
    [
        ([-np.inf, 1], [0, 1], "round {} expected_rewards"),
        ([0, np.nan], [0, 1], "round {} expected_rewards"),
        ([0, 1], [np.nan] * 2, "round {} the reward was nan"),
        ([0, 1], [1e200] * 2, "reward must be"),
        ([0, 1, 2], [0, 1], "must give 2 values"),
    ],
)
def test_a_bad_round_is_named_inside_a_block_too(at, means, rewards, message):
    with pytest.raises(ValueError, match=message.format(at)):
        played("lin-ts", Faulty(at, means, rewards))
