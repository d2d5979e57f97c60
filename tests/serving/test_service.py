"""The rules by which decisions are made, rewarded and learned from."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from servers import eventually, learned_rewards

import banditlab
from banditlab import Service
from banditlab.agents import AGENTS
from banditlab.errors import UsageError

ARMS = ["coupon", "email"]


def test_rewards_add_up_and_late_ones_count_and_a_retry_counts_once(store, clock):
    with Service(store, ARMS, "lin-ts", default_reward=-1) as service:
        paid, _, late = (service.decide({"age": age}).id for age in (20, 30, 40))
        sent = [(1,), (30, "order"), (1,), (99, "order"), (30,), (30, "again"), (-30, "refund")]
        outcomes = [service.reward(paid, *x)[0] for x in sent]
        assert "".join(outcomes) == "aarrraa"
        service.flush()
        assert (learned_rewards(service), len(service.log())) == ([], 0)
        clock.close_windows(service)
        assert learned_rewards(service) == [-1, -1, 31]
        assert [service.reward(x, 7) for x in (late, late, paid)] == ["late", "repeated", "late"]
        assert service.log().rewards.tolist() == [38, -1, 7]
        service.flush()
        assert learned_rewards(service) == [-1, 7, 38]
        counts = {"decisions": 3, "open": 0, "learned": 3, "missing": 2, "late": 2, "repeated": 4}
        assert (counts | {"mean_reward": 44 / 3}).items() <= service.status().items()
        with pytest.raises(LookupError, match="no decision has the id 'other'"):
            service.reward("other", 1)


@pytest.mark.parametrize("is_late", [False, True])
def test_clickbait_loses_to_an_arm_whose_purchases_follow(file, clock, is_late):
    rng, purchases = np.random.default_rng(100), []
    with Service(file, ARMS, "bbb-thompson", floor=0.5) as service:
        for number in range(400):
            made = service.decide({})
            if rng.random() < (0.6 if made.arm == "coupon" else 0.3):
                service.reward(made.id, 1)
                purchases += [made.id] * (made.arm == "email")
            if number % 100 == 99:
                clock.now += 601 * is_late
                service.flush()
                while purchases:
                    service.reward(purchases.pop(), 5)
                clock.close_windows(service)
        assert sum(service.decide({}, record=False).arm == "email" for _ in range(200)) > 125
        values = banditlab.evaluate(service.log(), [], estimator="snips").summary()
    assert values.set_index("policy")["value"]["always email"] > 1.3


def test_a_late_reward_is_learned_without_a_flush(file, clock):
    with Service(file, ARMS, "lin-ts") as service:
        made = service.decide({})
        clock.close_windows(service)
        service.reward(made.id, 3)
        eventually(lambda: learned_rewards(service) == [3])


def test_a_trial_call_is_not_stored(file, clock):
    with Service(file, ARMS, "lin-ts") as service:
        made = service.decide({"age": 1}, record=False)
        clock.close_windows(service)
        assert made.arm in ARMS and service.status()["decisions"] == 0
        with pytest.raises(LookupError):
            service.reward(made.id, 1)


def test_a_clock_that_jumps_ahead_and_back_leaves_no_window_open(store, clock):
    with Service(store, ARMS, "lin-ts") as service:
        clock.now += 1e7
        made = service.decide({})
        clock.now -= 1e7
        service.flush()
        service.reward(made.id, 1)  # late, if the learner saw the jump midway
        clock.close_windows(service)
        assert learned_rewards(service) == [1]


def test_the_same_id_gets_the_same_answer(store):
    with Service(store, ARMS, "uniform") as service, ThreadPoolExecutor(8) as pool:
        made = list(pool.map(lambda n: service.decide({}, id=n // 8), range(160)))
        assert len(set(made)) == 20 == service.status()["decisions"]
        service.retire_arm(made[0].arm)
    with Service(store) as service:
        assert service.decide({"other": 1}, id="0", available=[made[0].arm]) == made[0]


def test_a_restart_learns_nothing_twice_and_skips_nothing(store, clock, monkeypatch):
    Service(store, ARMS, "lin-ts").close()
    for start in range(0, 40, 10):
        with Service(store) as service:
            for number in range(start, start + 10):
                service.reward(service.decide({f"field {number // 4}": number}).id, number)
                if number % 10 == 6:
                    clock.close_windows(service)
            assert learned_rewards(service) == list(range(start + 7))
            if start == 10:  # as if each later one were killed
                monkeypatch.setattr("banditlab.serving.saving.Saver.save", lambda *_: None)
    clock.now += 601
    assert banditlab.read_log(store).rewards.tolist() == list(range(40))


def test_a_second_server_follows_and_then_takes_over(store, clock):
    with Service(store, ARMS) as first, Service(store) as second:
        assert [x.status()["is_learner"] for x in (first, second)] == [True, False]
        for arm in ARMS * 20:  # in turn, so that neither is owed forced plays
            made = second.decide({"age": 1}, available=[arm])
            first.reward(made.id, made.arm == "email")
        clock.close_windows(second)
        assert sum(second.decide({"age": 1}).arm == "email" for _ in range(20)) >= 15
        first.add_arm("call")
        assert second.decide({}, available=["call"])[1:] == ("call", 1)
        first.close()
        eventually(lambda: second.status()["is_learner"])
        clock.close_windows(second)
        assert len(learned_rewards(second)) == 61


def test_arms_come_and_go_and_the_log_knows_which_were_allowed(file, clock):
    with Service(file, ARMS, floor=0.3) as service:
        for number in range(400):
            if number == 100:
                service.add_arm("call")
            if number == 300:
                service.retire_arm("email")
            made = service.decide({}, available=ARMS if number % 7 == 0 else None)
            service.reward(made.id, ["coupon", "email", "call"].index(made.arm))
            if number % 20 == 0:
                clock.close_windows(service)
        clock.close_windows(service)
        log = service.log()
        service.retire_arm("call")
        with pytest.raises(UsageError, match="last arm"):
            service.retire_arm("coupon")
    played = np.take(log.arm_names, log.actions)
    assert set(played[::7]) == set(ARMS) and "email" not in played[300:]
    assert (played[200:] == "call").mean() > 0.6 and log.propensities.min() >= 0.1 - 1e-9
    values = banditlab.evaluate(log, [], estimator="snips").summary().set_index("policy")["value"]
    assert values["always coupon"] == 0 and values["always call"] > 1.3
    with Service(file, [*ARMS, "post"]) as service:
        assert service.arms == ["coupon", "post"]


def test_propensities_are_how_often_arms_are_chosen(file, clock):
    with Service(file, [*ARMS, "call"], floor=0.1) as service:
        for number in range(30):
            service.reward(service.decide({"age": number}).id, number % 2)
        clock.close_windows(service)
        made = pd.DataFrame(service.decide({"age": 7}) for _ in range(600)).groupby("arm")
    chances = made["propensity"].first()
    assert chances.sum() == pytest.approx(1) and (made["propensity"].nunique() == 1).all()
    assert (abs(made.size() - 600 * chances) < 4 * np.sqrt(600 * chances)).all()


def test_the_store_is_a_log_whatever_the_names(store, clock, command):
    arms = ["NA", "a|b", "A|B", "1", "1.0", "x y"]
    with Service(store, arms, "uniform", text="note") as service:
        for n in range(120):
            context = {"action": n % 3, "Reward": f"{n % 30}kg", "time": {"id": f"u{n}"}}
            context |= {"age": n % 9 or "unknown", "v": [1.5] * (n % 3), "note": f"word {n}"}
            service.reward(service.decide(context | {"tags": ["a", "b"][: n % 3]}).id, n % 2)
        clock.close_windows(service)
        assert (log := service.log()).arm_names == sorted(arms)
    assert {"action", "Reward=1kg", "age", "v[1]", "tags has b", "log length of note"} <= set(
        log.encoder.feature_names
    )
    assert "time.id (an id or free text)" in log.describe()
    assert "always a|b" in command("evaluate", store, "--agent", "lin-ts").out
    command("fit", store, "--agent", "lin-ts", "--out", "fitted.agent")
    with Service("next.db", agent="fitted.agent") as service:
        assert service.decide(context).arm in service.arms == sorted(arms)


def test_the_lift_interval_holds_the_truth_and_a_change_is_reported(file, clock):
    rng = np.random.default_rng(0)
    with Service(file, ARMS, "bbb-thompson", floor=0.2) as service:
        for number in range(1600):
            made = service.decide({"age": rng.normal()})
            service.reward(
                made.id, rng.random() < (0.9 if made.arm == ARMS[number > 1200] else 0.1)
            )
            if number % 50 == 0:
                clock.close_windows(service)
            if number == 1200:
                before, swapped_at = service.status(), clock.now
        change, *_ = service.status()["changes"]
    assert 0.15 < before["lift"]["low"] < 0.31 < before["lift"]["high"] and not before["changes"]
    assert 0 <= pd.Timestamp(change["time"]).timestamp() - swapped_at < 3 * 601


@pytest.mark.parametrize("name", sorted(set(AGENTS) - {"bbb-paper"}))
def test_every_agent_serves(name, file, clock):
    with Service(file, ARMS, name) as service:
        for number in range(8):
            service.reward(service.decide({"age": number, "city": "ab"[number % 2]}).id, number % 2)
            if number == 4:
                service.add_arm("call")
                clock.close_windows(service)
        clock.close_windows(service)
        with Service(file) as follower:
            follower.flush()
            assert follower.status()["learned"] == 8 and 0 < follower.decide({}).propensity <= 1


def test_a_reward_that_the_agent_would_refuse_is_not_stored(file):
    with Service(file, ARMS, "beta-ts") as service:
        made = service.decide({})
        with pytest.raises(UsageError, match="reward must be from 0 to 1"):
            service.reward(made.id, 2)
        assert service.reward(made.id, 1) == "accepted"
        with pytest.raises(UsageError, match="total reward must be from 0 to 1"):
            service.reward(made.id, 0.5)
    with pytest.raises(UsageError, match="default_reward must be from 0 to 1"):
        Service(file, default_reward=-1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "a new one needs its arms"),
        ({"arms": "ab"}, "arms must be a list"),
        ({"arms": ["a", "b "]}, "space"),
        ({"arms": ["a"]}, "from 2 to"),
        ({"arms": ["a", "b", "a"]}, "'a' more than once"),
        ({"arms": ARMS, "agent": "mine.py:Mine"}, "built in"),
        ({"arms": ARMS, "agent": "auto,widht=1"}, "did you mean 'width'"),
        ({"arms": ARMS, "reward_window": 0}, "reward_window"),
        ({"arms": ARMS, "floor": 0}, "floor"),
        ({"arms": ARMS, "retention": 60}, "erased before"),
        ({"arms": ARMS, "retention": float("nan")}, "retention"),
        ({"arms": ARMS, "default_reward": float("nan")}, "default_reward"),
    ],
)
def test_bad_arguments_leave_no_file(file, arguments, message):
    with pytest.raises(UsageError, match=message):
        Service(file, **arguments)
    assert not list(file.parent.iterdir())


def test_a_store_remembers_its_settings_and_refuses_another_agent(file, clock):
    with Service(file, ARMS, "lin-ts", reward_window=5, default_reward=3) as service:
        service.decide({})
    clock.now += 6
    with pytest.raises(UsageError, match=r"which is 'lin-ts'.*replace_agent"):
        Service(file, agent="auto")
    with pytest.raises(UsageError, match="another service's store"):
        Service(file, ["red", "blue"])
    with Service(file, default_reward=4) as service:
        service.decide({})
        clock.now += 6
        assert service.log().rewards.tolist() == [3, 4]
    with pytest.raises(UsageError, match="has been closed"):
        service.decide({})
    with closing(sqlite3.connect(file)) as connection, connection:
        connection.execute("UPDATE banditlab_settings SET format_version = 3")
    with pytest.raises(UsageError, match="has format 3"):
        Service(file)


def test_another_kind_of_file_is_left_as_it_was(file):
    file.write_text("age,city\n" * 100)
    with pytest.raises(OSError, match="not a database"):
        Service(file, ARMS)
    assert file.read_text() == "age,city\n" * 100
