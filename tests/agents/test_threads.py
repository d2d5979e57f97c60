"""One agent, several threads; and a batch that is interrupted."""

import copy
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from gymnasium import spaces
from threadpoolctl import threadpool_info, threadpool_limits
from torch import nn

from banditlab import load_agent, make_agent
from banditlab.agents.learner import Learner
from banditlab.agents.models.likelihoods import Likelihood
from banditlab.threads import one_thread

SPACES = spaces.Box(-9, 9, (3,)), spaces.Discrete(3)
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
    yield lambda: make_agent(name, *SPACES, seed=0, **options)
    sys.setswitchinterval(before)


def teach(agent, first):
    for index in range(first, 100):
        agent.update(CONTEXTS[index], ARMS[index], REWARDS[index])


def in_threads(work):
    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(work, range(4)))


def test_acting_and_updating_from_four_threads_loses_no_round(build):
    agent = build()

    def work(thread):
        for index in range(thread, 120, 4):
            agent.update(CONTEXTS[index], agent.act(CONTEXTS[index]), REWARDS[index])

    in_threads(work)
    assert sorted(agent._knowledge.memory.history().rewards) == sorted(REWARDS[:120])
    assert (
        agent._rounds
        == agent._knowledge.acting.rewards.plays.sum() + agent._knowledge.waiting
        == 120
    )


def test_predictions_from_four_threads_equal_a_lone_call(build):
    agent = build()
    agent.update_batch(CONTEXTS[:40], ARMS[:40], REWARDS[:40])
    agents, alone = [agent, agent, agent, copy.deepcopy(agent)], agent.predict(CONTEXTS)
    for found in in_threads(lambda thread: agents[thread].predict(CONTEXTS)):
        np.testing.assert_array_equal(found, alone)


def test_saving_during_updates_gives_the_agent_as_it_was_after_some_round(build, tmp_path):
    agent, snapshots = build(), []
    learning = threading.Thread(target=teach, args=(agent, 0))
    learning.start()
    while learning.is_alive() or not snapshots:
        agent.save(tmp_path / "a")
        snapshots += [load_agent(tmp_path / "a"), copy.deepcopy(agent)]
    for snapshot in snapshots[:: len(snapshots) // 4 | 1]:
        teach(snapshot, snapshot._rounds)
        np.testing.assert_array_equal(snapshot.predict(CONTEXTS[:2]), agent.predict(CONTEXTS[:2]))


@pytest.mark.parametrize(("rows", "learned"), [(40, 40), (2400, 0)])
def test_an_interrupted_batch_is_learned_whole_or_not_at_all(rows, learned, monkeypatch):
    agent, unbroken = (
        make_agent("bbb-thompson", *SPACES, seed=0, hidden=[4], radial=False) for _ in range(2)
    )
    batch, refit = (
        [np.concatenate([x] * 10)[:rows] for x in (CONTEXTS, ARMS, REWARDS)],
        Learner._refit,
    )

    def refit_and_interrupt(*arguments):
        monkeypatch.undo()
        signal.raise_signal(signal.SIGINT)
        refit(*arguments)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    monkeypatch.setattr(Learner, "_refit", refit_and_interrupt)
    with pytest.raises(KeyboardInterrupt, match=f"first {learned} of {rows}"):
        agent.update_batch(*batch)
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler
    agent.update_batch(*(column[learned:] for column in batch))
    unbroken.update_batch(*batch)
    np.testing.assert_array_equal(agent.predict(CONTEXTS[:2]), unbroken.predict(CONTEXTS[:2]))


def test_reading_does_not_wait_for_a_refit(build, monkeypatch):
    agent, refit, answers = build(), Learner._refit, []
    teach(agent, 80)
    before = agent.predict(CONTEXTS[:2])

    def read():
        agent.act(CONTEXTS[0]), agent.decide(CONTEXTS[:2]), agent.rank(CONTEXTS[0], 2)
        answers.append(agent.predict(CONTEXTS[:2]))

    def refit_beside_a_reader(*arguments):
        refit(*arguments)
        (reader := threading.Thread(target=read, daemon=True)).start()
        reader.join(30)
        assert not reader.is_alive()

    monkeypatch.setattr(Learner, "_refit", refit_beside_a_reader)
    agent.update_batch(CONTEXTS[:20], ARMS[:20], REWARDS[:20])
    np.testing.assert_array_equal(answers[-1], before)


def test_another_threads_torch_draws_are_left_alone():
    def network(inputs, outputs):
        drawn.extend(in_threads(lambda thread: thread or torch.rand(1).item())[:1])
        return nn.Sequential(nn.Linear(inputs, outputs), nn.Dropout(0.1))

    drawn, expected = [], torch.rand(2, generator=torch.Generator().manual_seed(1)).tolist()
    torch.manual_seed(1)
    teach(make_agent("bbb-thompson", *SPACES, seed=0, network=network), 90)
    assert [*drawn, torch.rand(1).item()] == expected


@pytest.mark.parametrize("options", [{}, {"fused": False, "hidden": [4]}])
def test_a_users_loop_works_on_one_thread_and_leaves_the_settings_alone(options, monkeypatch):
    def counts():
        return {torch.get_num_threads(), *(pool["num_threads"] for pool in threadpool_info())}

    def watched(method):
        return lambda *arguments: during.update(counts()) or method(*arguments)

    agent, during = make_agent("bbb-thompson", *SPACES, seed=0, **options), set()
    monkeypatch.setattr(Learner, "update", watched(Learner.update))
    monkeypatch.setattr(Likelihood, "moments", watched(Likelihood.moments))
    with threadpool_limits(2):
        torch.set_num_threads(2)
        teach(agent, 97), agent.update_batch(CONTEXTS[:9], ARMS[:9], REWARDS[:9])
        agent.act(CONTEXTS[0]), agent.predict(CONTEXTS[:2])
        after = counts()
    torch.set_num_threads(1)
    assert (during, after) == ({1}, {2})


def test_overlapping_calls_put_the_thread_counts_back():
    def counts():
        return {torch.get_num_threads(), *(pool["num_threads"] for pool in threadpool_info())}

    first, second = one_thread(), one_thread()
    with threadpool_limits(2), ThreadPoolExecutor(1) as other:
        torch.set_num_threads(2)
        first.__enter__()
        other.submit(second.__enter__).result()
        during = counts()
        first.__exit__(None, None, None)
        other.submit(second.__exit__, None, None, None).result()
        after = counts()
    torch.set_num_threads(1)
    assert (during, after) == ({1}, {2})


@pytest.mark.parametrize("progress", [False, True])
def test_a_batch_shows_progress_on_request(progress, capsys):
    agent = make_agent("lin-ts", *SPACES)
    agent.update_batch(CONTEXTS, ARMS, REWARDS, progress=progress)
    assert ("240/240" in capsys.readouterr().err) == progress
