"""One agent, several threads; and a batch that is interrupted."""

import copy
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from gymnasium import spaces

from banditlab import load_agent, make_agent
from banditlab.agents.learning.replay import Replay

CONTEXTS = np.random.default_rng(0).normal(size=(240, 3))
ARMS = np.arange(240) % 3
REWARDS = CONTEXTS[range(240), ARMS]
AGENTS = {
    "fused": ("bbb-thompson", {}),
    "torch": ("bbb-thompson", {"fused": False, "hidden": [4], "updates": 0.3}),
    "ponder": ("ponder-thompson", {"units": 8}),
    "linear": ("lin-ts", {}),
}


@pytest.fixture(params=AGENTS)
def build(request):
    name, options = AGENTS[request.param]
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield lambda: make_agent(name, spaces.Box(-9, 9, (3,)), spaces.Discrete(3), seed=0, **options)
    sys.setswitchinterval(before)


def in_threads(work):
    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(work, range(4)))


def test_acting_and_updating_from_four_threads_loses_no_round(build):
    agent = build()

    def work(thread):
        for index in range(thread, 240, 4):
            agent.update(CONTEXTS[index], agent.act(CONTEXTS[index]), REWARDS[index])

    in_threads(work)
    assert sorted(agent._learner.replay.held.rewards) == sorted(REWARDS)
    assert agent._rounds == agent._learner.moments.counts.sum() == 240


def test_predictions_from_four_threads_equal_a_lone_call(build):
    agent = build()
    agent.update_batch(CONTEXTS[:40], ARMS[:40], REWARDS[:40])
    agents, alone = [agent, agent, agent, copy.deepcopy(agent)], agent.predict(CONTEXTS)
    for found in in_threads(lambda thread: agents[thread].predict(CONTEXTS)):
        np.testing.assert_array_equal(found, alone)


def test_saving_during_updates_gives_the_agent_as_it_was_after_some_round(build, tmp_path):
    agent, snapshots = build(), []
    learning = threading.Thread(target=agent.update_batch, args=(CONTEXTS, ARMS, REWARDS))
    learning.start()
    while learning.is_alive() or not snapshots:
        agent.save(tmp_path / "a")
        snapshots += [load_agent(tmp_path / "a"), copy.deepcopy(agent)]
    for snapshot in snapshots[:: len(snapshots) // 4 | 1]:
        rest = slice(snapshot._rounds, None)
        snapshot.update_batch(CONTEXTS[rest], ARMS[rest], REWARDS[rest])
        np.testing.assert_array_equal(snapshot.predict(CONTEXTS[:2]), agent.predict(CONTEXTS[:2]))


def test_an_interrupted_batch_stops_between_rounds_and_says_where(build, monkeypatch):
    agent, unbroken, add = build(), build(), Replay.add

    def add_and_interrupt(replay, *round_):
        if replay.added == 17:
            signal.raise_signal(signal.SIGINT)
        add(replay, *round_)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt, match="first 18 of 40"):
        patch.setattr(Replay, "add", add_and_interrupt)
        agent.update_batch(CONTEXTS[:40], ARMS[:40], REWARDS[:40])
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler
    agent.update_batch(CONTEXTS[18:40], ARMS[18:40], REWARDS[18:40])
    unbroken.update_batch(CONTEXTS[:40], ARMS[:40], REWARDS[:40])
    np.testing.assert_array_equal(agent.predict(CONTEXTS[:2]), unbroken.predict(CONTEXTS[:2]))


@pytest.mark.parametrize("progress", [False, True])
def test_a_batch_shows_progress_on_request(progress, capsys):
    agent = make_agent("uniform", spaces.Box(-9, 9, (3,)), spaces.Discrete(3))
    agent.update_batch(CONTEXTS, ARMS, REWARDS, progress=progress)
    assert ("240/240" in capsys.readouterr().err) == progress
