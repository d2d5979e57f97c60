"""Contexts that have no schema."""

import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces
from logs import campaign, read
from servers import learned_rewards

import banditlab
from banditlab import Service
from banditlab.agents import access
from banditlab.errors import UsageError
from banditlab.serving.vocabulary import MOST_LEVELS, Sightings, Vocabulary

ARMS = ["no", "yes"]
SIGNS = {
    "number": lambda yes, n: {"income": 50_000 + 9000 * yes + n % 100},
    "timestamp": lambda yes, n: {"at": 1.8e9 + 20 * yes + n % 5},
    "category": lambda yes, n: {"city": "Quito" if yes else "Oslo"},
    "nested": lambda yes, n: {"user": {"plan": {"paid": yes}}},
    "list": lambda yes, n: {"tags": ["x", "ski"] if yes else ["x"]},
    "objects": lambda yes, n: {"cart": [{"kind": "ski" if yes else "sun"}]},
    "vector": lambda yes, n: {"embedding": [n % 3, 0.3 * yes]},
    "absence": lambda yes, n: {} if yes else {"height": n % 5},
    "text": lambda yes, n: {"note": f"Order {n}, {'URGENT' if yes else 'later'} please"},
}


def play(service, clock, context, rounds, arms=ARMS):
    """The share of the last 50 in which it took the arm that the context calls for."""
    rng, right = np.random.default_rng(0), []
    for number in range(rounds):
        made = service.decide(context(yes := bool(rng.integers(2)), number))
        right.append(made.arm == arms[yes])
        service.reward(made.id, right[-1])
        if number % 25 == 24:
            clock.close_windows(service)
    return np.mean(right[-50:])


@pytest.mark.parametrize("kind", SIGNS)
def test_what_first_appears_late_is_learned_from(kind, file, clock, little_training):
    with Service(file, ARMS, text="note") as service:
        play(service, clock, lambda yes, n: {"age": n % 60, "city": "Oslo"}, 50)
        assert play(service, clock, SIGNS[kind], 250) > 0.8
        assert len(learned_rewards(service)) == 300


def test_a_saved_agent_keeps_what_it_knew_and_learns_a_new_field(file, clock):
    agent = banditlab.fit("bbb-thompson", read(campaign(1500)), progress=False)
    agent.save(path := file.with_name("fitted.agent"))

    def share(context, arm):
        return np.mean([service.decide(context).arm == arm for _ in range(20)])

    with Service(file, agent=path) as service:
        assert service.arms == agent.arm_names and service.decide({}).arm in service.arms
        assert share({"age": 22, "city": "Oslo"}, "coupon") > 0.7
        assert service.decide({"age": "unknown", "city": ["Oslo"]}).arm in service.arms
        for _ in range(3):
            service.decide({"age": 60, "city": "Quito", "new": 1})
        clock.close_windows(service)
        assert service.status()["features"] > len(agent.encoder.feature_names)
        assert share({"age": 22, "city": "Oslo"}, "coupon") > 0.5
        assert play(service, clock, SIGNS["nested"], 400, ["call", "email"]) > 0.7
        assert len(learned_rewards(service)) == 1500 + 45 + 400
    banditlab.fit("lin-ts", read(campaign(100)), progress=False).save(path)
    with pytest.raises(UsageError, match="bbb-thompson, trained on 1,500 rounds"):
        Service(file, agent=path)
    path.unlink()
    Service(file, agent=path).close()


def test_an_agent_from_arrays_reads_a_list(file):
    agent = banditlab.make_agent("lin-ts", spaces.Box(-9, 9, (2,)), spaces.Discrete(2))
    x, arms = np.random.default_rng(0).normal(size=(200, 2)), np.arange(200) % 2
    agent.update_batch(x, arms, arms * x[:, 1])
    with Service(file, ARMS, agent, floor=1e-6) as service:
        assert [service.decide({"features": [0, y]}).arm for y in (-2, 2)] == ARMS
    assert access.rounds_learned(agent) == 200


def test_features_stay_few_when_every_value_or_name_is_new():
    sightings, known = Sightings(), Vocabulary(None, ())
    for start in range(0, 30_000, 1000):
        records = [
            {"id": f"r{n}", f"key {n}": 1, "user": f"u{n % 700}"}
            for n in range(start, start + 1000)
        ]
        known = sightings.extended(known, records)
    assert known.width == 20 + MOST_LEVELS and len(sightings._values) < 60_000
    users = np.array([known.encode({"user": f"u{n}"}, 200) for n in range(700)])
    assert (users.sum(axis=1) == 1).all() and users.sum(axis=0).max() < 20


def test_values_from_pandas_and_numpy_are_taken(file, clock):
    row = pd.Series(
        {"a": np.int64(1), "b": np.nan, "c": pd.NA, "d": np.ones(2), "e": pd.Timestamp(0)}
    )
    with Service(file, ARMS, "lin-ts") as service:
        for _ in range(4):
            service.reward(service.decide(row, available=np.array(ARMS)).id, np.True_)
        clock.close_windows(service)
        assert service.status()["features"] == 4


def test_a_store_with_more_features_than_a_log_takes_is_still_a_log(file, clock, monkeypatch):
    monkeypatch.setattr("banditlab.offline.stores.MOST_FEATURES", 40)
    with Service(file, ARMS, "uniform") as service:
        for number in range(4):
            service.decide({"a": [number] * 30} | ({"b": [number] * 20} if number else {}))
        clock.now += 601
        assert len(service.log().encoder.feature_names) == 40


@pytest.mark.parametrize("name", ["lin-ts-paper", "lin-ucb-paper"])
def test_huge_numbers_still_get_a_decision(name, file, clock):
    with Service(file, ARMS, name) as service:
        for value in (0.1, 0.5, 0.9, 1.7e9, 1.7e12, 1e30, 1e30, 0.5):
            for _ in range(4):
                service.reward(service.decide({"x": value, "y": value}).id, 1)
            clock.close_windows(service)
        assert service.status()["learned"] == 32
