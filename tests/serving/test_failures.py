"""Kills, a full disk and a lost database. BANDITLAB_KILLS=50 makes the first test longer."""

import itertools
import os
import random
import threading
import time
from contextlib import ExitStack, contextmanager, suppress

import httpx
import pytest
import sqlalchemy as sa
from servers import Command, client_for, eventually, in_thread, learned_rewards

from banditlab import Service
from banditlab.serving.service import status_of

KILLS = int(os.environ.get("BANDITLAB_KILLS", 2))
FLAGS = "--arm", "a", "--arm", "b", "--reward-window", 0.3
QUICK = "--agent", "lin-ts"


class Load:
    """Each decision's reward is a number of its own, so it can be found in the agent's memory."""

    def __init__(self):
        self.numbers, self.made, self.rewarded = itertools.count(1), {}, []

    @contextmanager
    def on(self, *urls):
        ended = threading.Event()
        threads = [threading.Thread(target=self._send, args=(url, ended)) for url in urls * 2]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            ended.set()
            for thread in threads:
                thread.join()

    def _send(self, url, ended):
        with client_for(url) as client, suppress(httpx.TransportError):
            while not ended.is_set():
                number = next(self.numbers)
                context = {"age": number % 50, "week": f"w{number // 500}"}
                made = client.post("/decide", json={"context": context, "id": number})
                self.made[number] = tuple(made.raise_for_status().json().values())
                reply = client.post("/reward", json={"id": number, "reward": number})
                self.rewarded += [number] * (reply.json()["outcome"] == "accepted")

    def check(self, store):
        time.sleep(0.3)
        with Service(store) as service:
            service.flush()
            learned, status = learned_rewards(service), service.status()
            assert all(service.decide({}, id=x) == made for x, made in self.made.items())
        paid = [reward for reward in learned if reward]
        assert len(learned) == status["decisions"] >= len(self.made) > 20
        assert len(paid) == len(set(paid)) == len(learned) - status["missing"]
        assert self.rewarded and set(self.rewarded) <= set(paid)


def test_kills_lose_nothing_and_nothing_is_learned_twice(store):
    load, luck = Load(), random.Random(0)
    for kill in range(KILLS):
        with Command(store, *FLAGS, *QUICK * (KILLS < 5)) as server, load.on(server.url):
            # Some live until about when a checkpoint is written.
            time.sleep(luck.uniform(4.9, 5.5) if kill % 5 == 4 else luck.uniform(0.3, 0.6))
            server.process.kill()
    load.check(store)


def test_when_the_learner_is_killed_the_other_server_learns(postgres):
    store, load = postgres.new_database(), Load()
    with ExitStack() as stack:
        servers = [
            stack.enter_context(x) for x in [Command(store, *FLAGS, *QUICK) for _ in range(2)]
        ]

        def status(server):
            return server.client.get("/status").json()

        follower, learner = sorted(servers, key=lambda server: status(server)["is_learner"])
        assert status(learner)["is_learner"] and not status(follower)["is_learner"]
        with load.on(learner.url, follower.url):
            eventually(lambda: status(follower)["learned"] > 20)
            learner.process.kill()
            made = len(load.made)
            eventually(lambda: status(follower)["learned"] > made + 20)
    load.check(store)


@contextmanager
def full_disk(service, request):
    """SQLite gives the same error for a limit on its pages."""
    engine = status_of(service).background.database._engine

    def limit(connection, *_):
        connection.execute("PRAGMA max_page_count = 1")

    sa.event.listen(engine, "checkout", limit)
    yield
    sa.event.remove(engine, "checkout", limit)
    engine.dispose()


@contextmanager
def moved_file(service, request):
    folder = request.getfixturevalue("tmp_path") / "store"
    folder.rename(elsewhere := folder.with_name("elsewhere"))
    yield
    elsewhere.rename(folder)


@contextmanager
def crashed_database(service, request):
    request.getfixturevalue("postgres").crash()
    try:
        yield
    finally:
        request.getfixturevalue("postgres").start()


def test_a_write_that_is_held_up_fails_and_does_not_wait_for_ever(store, monkeypatch):
    monkeypatch.setattr("banditlab.store.database._WAIT", 1)
    with Service(store, ["a", "b"], "uniform") as service:
        made = service.decide({})
        with status_of(service).background.database.writing() as held:
            held.exec_driver_sql("UPDATE banditlab_decisions SET arm = arm")
            with pytest.raises(OSError, match=r"busy|lock timeout"):
                service.reward(made.id, 1)
        assert service.reward(made.id, 1) == "accepted"


@pytest.mark.parametrize("mishap", [full_disk, moved_file, crashed_database])
def test_a_store_that_fails_gets_503_and_recovers(mishap, request, tmp_path, clock):
    store = tmp_path / "store" / "offers.db"
    if mishap is crashed_database:
        store = request.getfixturevalue("postgres").new_database().replace("@", ":hush@")
    with Service(store, ["a", "b"], "lin-ts") as service, in_thread(service) as client:

        def decide():
            return client.post("/decide", json={"context": {"note": "x" * 900_000}})

        service.reward(decide().json()["id"], 1)
        clock.close_windows(service)
        with mishap(service, request):
            refused = decide()
            assert refused.status_code == 503 and "hush" not in refused.text
            assert mishap is full_disk or client.get("/health").status_code == 503
            assert client.get("/metrics").status_code == 200
        eventually(lambda: client.get("/health").status_code == 200)
        service.reward(decide().json()["id"], 2)
        clock.close_windows(service)
        assert learned_rewards(service) == [1, 2]
