"""Kills, a full disk and a lost database. BANDITLAB_KILLS=50 makes the first two tests longer."""

import itertools
import os
import random
import signal
import sys
import threading
import time
from collections import deque
from contextlib import contextmanager, suppress

import httpx
import pytest
import sqlalchemy as sa
import warm
from servers import Command, client_for, eventually, in_thread, learned_rewards, version_1_store

from banditlab import Service
from banditlab.serving.service import status_of

KILLS = int(os.environ.get("BANDITLAB_KILLS", 2))
FLAGS = "--arm", "a", "--arm", "b", "--reward-window", 0.3
QUICK = "--agent", "lin-ts"


class Load:
    """Each decision earns a number of its own, so it can be found in the agent's memory.

    That comes in two rewards, each of which is sent until it is acknowledged, and then once more.
    Some are late, and some decisions are corrected or erased, so the store is often learned again.
    """

    def __init__(self):
        self.numbers, self.made, self.erased, self.unsent = itertools.count(1), {}, set(), deque()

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
                self.unsent += self._sequel(number)
                while len(self.unsent) > 60:
                    request = self.unsent.popleft()
                    try:
                        client.post(request[0], json=request[1]).raise_for_status()
                    except httpx.HTTPError:
                        self.unsent.append(request)
                        raise

    def _sequel(self, number):
        if number % 40 == 0:
            self.erased.add(number)
            return [("/erase", {"ids": [number]})]
        if number % 40 == 20:
            return [("/correct", {"id": number, "reward": number})]
        parts = {"reward": number - 0.25}, {"reward": 0.25, "event": "last"}
        return [("/reward", {"id": number} | part) for part in parts * 2]

    def check(self, store):
        time.sleep(0.3)
        with Service(store) as service:
            for route, body in self.unsent:
                getattr(service, route[1:])(**body)
            service.flush()
            learned, status, log = learned_rewards(service), service.status(), service.log()
            kept = {x: made for x, made in self.made.items() if x not in self.erased}
            assert all(service.decide({}, id=x) == made for x, made in kept.items())
        assert learned == sorted(log.rewards) and len(learned) == status["decisions"]
        assert [x for x in learned if x] == sorted(kept)
        assert len(kept) > 20 and status["erased"] == len(self.erased)


def test_kills_lose_nothing_and_nothing_is_learned_twice(store):
    load, luck = Load(), random.Random(0)
    for kill in range(KILLS):
        with Command(store, *FLAGS, *QUICK * (KILLS < 5)) as server, load.on(server.url):
            # Some live until about when a checkpoint is written.
            time.sleep(luck.uniform(4.9, 5.5) if kill % 5 == 4 else luck.uniform(0.3, 0.9))
            server.process.kill()
    load.check(store)


def test_kills_leave_each_batch_of_rankings_and_of_rewards_whole_or_absent(store):
    items, made, rewarded = {x: {"kind": x} for x in "abcd"}, {}, []
    numbers, luck = itertools.count(1), random.Random(0)

    def send(client):
        with suppress(httpx.TransportError):
            while True:
                ids = [next(numbers) for _ in range(7)]
                body = {"contexts": [{}] * 7, "ids": ids, "candidates": items, "top": 3}
                batch = (
                    client.post("/decide_many", json=body).raise_for_status().json()["decisions"]
                )
                made.update({x["id"]: (x["id"], x["arms"], x["propensities"]) for x in batch})
                body = {"ids": ids, "rewards": ids, "arms": [x["arms"][2] for x in batch]}
                client.post("/reward_many", json=body).raise_for_status()
                rewarded.extend(ids)

    for _ in range(KILLS):
        with Command(store, "--candidates", *FLAGS[-2:], *QUICK) as server:
            (thread := threading.Thread(target=send, args=[server.client])).start()
            time.sleep(luck.uniform(0.5, 1.2))
            server.process.kill()
            thread.join()
    time.sleep(0.3)
    with Service(store) as service:
        service.flush()
        learned = learned_rewards(service)
        assert learned == sorted(service.log().rewards)
        assert service.decide_many([{}] * len(made), [*made], candidates=items, top=3) == [
            *made.values()
        ]
    paid = [x for x in learned if x]
    assert len(learned) % 21 == len(paid) % 7 == 0 and len(paid) == len(set(paid))
    assert rewarded and set(rewarded) <= set(paid)


UPGRADE = """
import os, sys, sqlalchemy, banditlab
left = int(sys.argv[2])
def count(connection, cursor, statement, *_):
    global left
    if not statement.lstrip().startswith(("SELECT", "PRAGMA", "select", "show")):
        left -= 1
        left or os._exit(9)
sqlalchemy.event.listen(sqlalchemy.Engine, "after_cursor_execute", count)
banditlab.Service(sys.argv[1]).close()
"""


def test_kills_during_an_upgrade_lose_nothing(store):
    """After each of its statements in turn, or with few kills after some of them."""
    made = version_1_store(store)
    for statements in range(3, 60, 1 if KILLS > 5 else 8):
        with warm.Popen([sys.executable, "-c", UPGRADE, store, statements]) as process:
            if not process.wait():
                break
    assert statements > 15
    with Service(store) as service:
        service.flush()
        assert [list(service.decide({}, id=id)) for id, *_ in made] == made
        assert (
            learned_rewards(service) == sorted(service.log().rewards) and len(service.log()) == 60
        )


@pytest.mark.parametrize("mishap", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
def test_another_server_takes_over_from_a_learner_that_has_stopped(store, mishap, monkeypatch):
    monkeypatch.setattr("banditlab.store.lease.SECONDS", 3.0)
    with Command(store, *FLAGS, *QUICK) as first, Service(store) as second:
        assert first.client.get("/status").json()["is_learner"]
        assert not second.status()["is_learner"]
        with status_of(second).background.database.writing_alone():  # so it holds no lock
            os.kill(first.process.pid, mishap)
        second.reward(second.decide({}).id, 5)
        time.sleep(0.3)
        second.flush()
        assert second.status()["is_learner"] and learned_rewards(second) == [5]


def test_a_learner_in_a_long_step_keeps_its_place(file, monkeypatch):
    monkeypatch.setattr("banditlab.store.lease.SECONDS", 1.0)
    with Service(file, ["a", "b"], "uniform") as first, Service(file) as second:
        finished = threading.Event()
        monkeypatch.setattr("banditlab.serving.learner.Learner.step", lambda *_: finished.wait(9))
        time.sleep(2.5)
        found = [x.status()["is_learner"] for x in (first, second)]
        finished.set()
    assert found == [True, False]


def test_two_servers_under_load_lose_nothing_when_the_learner_is_killed(postgres):
    store, load = postgres.new_database(), Load()
    with (
        Command(store, *FLAGS, *QUICK) as learner,
        Command(store) as follower,
        load.on(learner.url, follower.url),
    ):
        eventually(lambda: follower.client.get("/status").json()["learned"] > 100)
        learner.process.kill()
        made = len(load.made)
        eventually(lambda: len(load.made) > made + 50)
    load.check(store)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_neither_uses_the_service_nor_harms_it(store, clock):
    with Service(store, ["a", "b"], "lin-ts") as service:
        if not (child := os.fork()):
            try:
                service.decide({})
            except ValueError as error:
                service.close()
                os._exit("fork" not in str(error))
            os._exit(1)
        assert os.waitpid(child, 0)[1] == 0
        service.reward(service.decide({}).id, 1)
        clock.close_windows(service)
        assert learned_rewards(service) == [1]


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
    monkeypatch.setattr("banditlab.store.database.WAIT", 1)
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
