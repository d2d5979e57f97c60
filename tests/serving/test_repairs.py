"""Putting a service right. Each repair ends in the agent that the right store would have given."""

import shutil
import sqlite3
import stat
import subprocess
import sys
import zlib
from contextlib import closing
from datetime import UTC, datetime

import numpy as np
import pytest
from logs import campaign, read
from servers import eventually, learned_rewards

import banditlab
from banditlab import Service
from banditlab.errors import UsageError
from banditlab.serving.service import status_of
from banditlab.store import agents

ARMS = ["coupon", "email"]


def fill(service, clock, numbers, pays=lambda is_right: 1.0 * is_right, unit=None):
    """The young want a coupon. Arms take turns, so that two stores can hold the same rows."""
    for n in numbers:
        age, arm = 20 + n * 7 % 41, ARMS[n % 2]
        service.decide({"age": age}, id=n, available=[arm], unit=unit)
        service.reward(n, pays((age < 40) == (arm == "coupon")))
        clock.now += 1
    clock.close_windows(service)


def chances(service):
    """Of the right arm, at each age."""
    ages, policy = np.arange(20, 61, 3), status_of(service).policy
    quote = policy.chances([{"age": x} for x in ages.tolist()], ARMS, np.ones((14, 2), bool), 0)
    return quote.chances[range(14), 1 * (ages >= 40)]


@pytest.mark.parametrize("repair", ["correct", "void", "erase"])
def test_a_repaired_service_plays_as_one_that_never_had_the_mistake(repair, store, clock, tmp_path):
    mistaken = range(150, 400)
    with Service(store, ARMS, "bbb-thompson") as service:
        fill(service, clock, range(150))
        began = clock.now
        fill(service, clock, mistaken, pays=lambda is_right: 9.0 * (not is_right), unit="bot")
        assert chances(service).mean() < 0.3
        if repair == "correct":
            for n in mistaken:
                service.correct(n, (20 + n * 7 % 41 < 40) == (n % 2 == 0))
        elif repair == "void":
            assert service.void(datetime.fromtimestamp(began, UTC), clock.now) == 250
        else:
            assert service.erase(unit="bot") == 250
        service.flush()
        found = learned_rewards(service), service.log().rewards.tolist(), service.status()
        repaired = chances(service)
    with Service(tmp_path / "clean.db", ARMS, "bbb-thompson") as clean:
        fill(clean, clock, range(400 if repair == "correct" else 150))
        assert found[:2] == (learned_rewards(clean), clean.log().rewards.tolist())
        assert all(
            found[2][x] == clean.status()[x] for x in ("decisions", "learned", "mean_reward")
        )
        assert repaired.mean() > chances(clean).mean() - 0.03 > 0.85


def test_a_huge_reward_leaves_no_trace_once_it_is_corrected(store, clock):
    with Service(store, ARMS, "lin-ts") as service:
        fill(service, clock, range(30))
        before = service.status()
        service.reward(3, 1e25)
        service.flush()
        assert [x["id"] for x in service.status()["extreme_rewards"]] == ["3"]
        service.correct(3, 1)
        assert service.reward(3, 1e25) == "repeated"
        service.flush()
        assert service.status() == before | {"late": 1, "repeated": 1}


def test_voiding_undoes_trial_calls_whether_or_not_their_windows_have_closed(file, clock):
    with Service(file, ARMS, "bbb-thompson") as service:
        fill(service, clock, range(100))
        began = clock.now
        for n in range(1100):
            service.decide({"age": 20 + n % 41})
            if n == 900:
                clock.close_windows(service)
        assert service.void(began, clock.now) == 1100
        clock.close_windows(service)
        assert chances(service).mean() > 0.85 and len(service.log()) == 100
        assert {"decisions": 100, "voided": 1100, "open": 0}.items() <= service.status().items()


SECRETS = "who-4417", "visit-of-4417", "Lillehammer", "order-9921"


def traces(folder):
    """Through copies, since to open the store's own files would drop SQLite's locks."""
    shutil.rmtree(copy := folder.with_name(f"{folder.name}-copy"), ignore_errors=True)
    subprocess.run([sys.executable, "-c", COPY, folder, copy], check=True)
    held = b"".join(path.read_bytes() for path in copy.iterdir())
    with closing(sqlite3.connect(copy / "offers.db")) as connection:
        for (data,) in connection.execute("SELECT data FROM banditlab_agents WHERE data NOT NULL"):
            held += zlib.decompress(data)
    return [secret for secret in SECRETS if secret.encode() in held]


COPY = "import shutil, sys; shutil.copytree(*sys.argv[1:])"


@pytest.mark.parametrize("how", ["unit", "ids", "retention", "command"])
def test_no_byte_of_what_was_erased_is_left(how, file, clock, command):
    with Service(file, ARMS, "lin-ts") as service:
        for n in range(600):
            if is_theirs := n % 50 == 0:
                made = service.decide({"city": SECRETS[2]}, f"{SECRETS[1]}-{n}", unit=SECRETS[0])
                service.reward(made.id, 1, event=SECRETS[3])
            clock.now += 5000 * (not is_theirs)
            service.reward(service.decide({"city": "AB"[n % 2]}, unit=n).id, 1)
            clock.now -= 5000 * (not is_theirs)
        clock.now += 5000
        clock.close_windows(service)
    with Service(file) as service:
        assert traces(file.parent) == list(SECRETS)
        if how == "unit":
            assert service.erase(unit=SECRETS[0]) == 12
        elif how == "ids":
            assert service.erase(ids=[f"{SECRETS[1]}-{n}" for n in range(600)]) == 12
        elif how == "command":
            assert "Erased 12" in command("erase", str(file), "--unit", SECRETS[0]).out
        else:
            Service(file, retention=4000).close()
            eventually(lambda: service.status()["erased"] == 24)
            service.flush()
        assert traces(file.parent) == []
        service.flush()
        assert len(learned_rewards(service)) == (588 if how == "retention" else 600)
    assert traces(file.parent) == []


def test_a_checkpoint_from_before_an_erasure_is_not_written(store, clock):
    with Service(store, ARMS, "lin-ts") as service:
        fill(service, clock, range(10), unit="gone")
        status = status_of(service)
        service.erase(unit="gone")
        agents.write(
            database := status.background.database, "snapshot", b"old", status.policy.revision
        )
        assert agents.read(database, "snapshot") is None


def test_a_new_agent_keeps_the_arms_the_window_and_the_rewards_to_come(store, clock, command):
    with Service(store, [*ARMS, "call"], "uniform", reward_window=50) as service:
        service.retire_arm("call")
        fill(service, clock, range(200))
        pending = service.decide({"age": 30})
        with Service(store) as follower:
            command("replace-agent", store, "bbb-thompson")
            follower.flush()
            assert chances(follower).mean() > 0.85 and follower.arms == ARMS
            assert service.reward(pending.id, 7) == "accepted"
            clock.now += 51
            service.flush()
            assert len(learned_rewards(service)) == 201 and learned_rewards(service)[-1] == 7
            follower.roll_back()
            follower.flush()
            assert (chances(follower) == 0.5).all() and follower.status()["agent"] == "uniform"
        with pytest.raises(UsageError, match="nothing to roll back"):
            service.roll_back()
        with pytest.raises(UsageError, match="every stored reward must be from 0 to 1"):
            service.replace_agent("beta-ts")


def test_a_trained_agent_is_matched_by_its_arms_names(file, clock):
    agent = banditlab.fit("bbb-thompson", read(campaign(1500)), progress=False)
    with Service(file, ["post", *agent.arm_names[::-1]], "uniform") as service:
        fill(service, clock, range(20))
        service.replace_agent(agent)
        service.flush()
        young = {"age": 22, "city": "Oslo"}
        assert (
            sum(service.decide(young, available=agent.arm_names).arm == "coupon" for _ in range(20))
            > 14
        )
        assert len(learned_rewards(service)) == 1520


def test_an_agent_that_was_fitted_on_the_store_does_not_learn_it_twice(file, clock):
    with Service(file, ARMS, "uniform") as service:
        fill(service, clock, range(60))
        agent = banditlab.fit("lin-ts", service.log(), progress=False)
        service.replace_agent(agent)
        service.flush()
        assert len(learned_rewards(service)) == 60
        other = campaign(50).replace("call", "email")
        with pytest.raises(UsageError, match="learn the store twice"):
            service.replace_agent(banditlab.fit(agent, read(other), progress=False))


def test_a_backup_of_a_live_store_is_whole_and_restores(store, clock, command, request, tmp_path):
    with Service(store, ARMS, "lin-ts") as service:
        fill(service, clock, range(300), unit="all")
        command("backup", store, "backup.db")
        assert "never overwritten" in command("backup", store, "backup.db", status=2).err
    assert stat.S_IMODE((tmp_path / "backup.db").stat().st_mode) == 0o600
    is_url = "://" in store
    restored = request.getfixturevalue("postgres").new_database() if is_url else "restored.db"
    command("backup", "backup.db", restored)
    with Service(restored) as service:
        assert service.status()["is_learner"] and service.reward(0, 1) == "repeated"
        fill(service, clock, [300])
        assert len(learned_rewards(service)) == 301 == len(service.log())
