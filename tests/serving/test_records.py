"""Contexts that have no schema."""

import json
from types import SimpleNamespace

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
from banditlab.offline.decisions import NewRows
from banditlab.serving.service import status_of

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
    Service(file, agent=path).close()
    banditlab.fit("bbb-thompson", read(campaign(1500)[::-1].assign(age=1)), progress=False).save(
        path
    )
    for other in (path, path.with_name("fittde.agent")):
        with pytest.raises(UsageError, match="replace_agent"):
            Service(file, agent=other)


def test_a_request_is_read_as_the_training_file_was(file, clock):
    rng = np.random.default_rng(0)
    spend, arms = rng.choice([20, 1400], 400) + rng.random(400), rng.choice(ARMS, 400)
    table = pd.DataFrame({"spend": [f"${x:,.2f}" for x in spend], "action": arms})
    table.assign(reward=(spend > 100) == (arms == "yes")).to_csv(
        path := file.with_name("a.csv"), index=False
    )
    agent = banditlab.fit("bbb-thompson", banditlab.read_log(path, propensity=0.5), progress=False)
    with Service(file, agent=agent) as service:
        for arm, large in zip(ARMS, (20, 1400), strict=True):
            for context in ({"spend": f"${large:,.2f}"}, {"Spend": large}):
                assert sum(service.decide(context).arm == arm for _ in range(10)) > 7
        service.decide({"spend": "a lot"})
        clock.close_windows(service)
        assert (service.status()["unreadable"], service.status()["features"]) == ({"spend": 1}, 1)


@pytest.mark.parametrize("first", [[0, 0, 0], [1, 2, 3], ["test", "n/a?", [1]]])
def test_a_fields_first_values_fix_nothing(first, file, clock, little_training):
    with Service(file, ARMS) as service:
        for value in first:
            service.decide({"income": value})
        clock.close_windows(service)
        assert play(service, clock, lambda yes, n: {"income": 2e6 + 3e6 * yes + n}, 200) > 0.8


@pytest.mark.parametrize(
    "odd",
    [
        {"ids": list(range(4100))},
        {f"k{n}": 1 for n in range(990)},
        {"ids": list(map(str, range(4100)))},
    ],
    ids=["numbers", "keys", "text"],
)
def test_rare_fields_cost_little_in_the_agent_and_in_the_log(odd, file, clock):
    with Service(file, ARMS, "thompson") as service:
        for _ in range(3):
            service.decide(odd)
        clock.close_windows(service)
        play(service, clock, SIGNS["category"], 100)
        assert service.status()["features"] <= 16 >= len(service.log().encoder.feature_names)
        assert "city=Oslo" in status_of(service).policy.encoders[0].feature_names


def test_an_agent_from_arrays_reads_a_list(file):
    agent = banditlab.make_agent("lin-ts", spaces.Box(-9, 9, (2,)), spaces.Discrete(2))
    x, arms = np.random.default_rng(0).normal(size=(200, 2)), np.arange(200) % 2
    agent.update_batch(x, arms, arms * x[:, 1])
    with Service(file, ARMS, agent, floor=1e-6) as service:
        assert [service.decide({"features": [0, y]}).arm for y in (-2, 2)] == ARMS
    assert access.rounds_learned(agent) == 200


def test_features_stay_few_when_every_value_or_name_is_new(file, clock):
    with Service(file, ARMS, "uniform") as service:
        for n in range(1500):
            service.decide({"id": f"r{n}", f"key {n}": 1, "user": f"u{n % 300}"})
        clock.close_windows(service)
        assert service.status()["features"] == 51
        assert service.status()["left_out"]["id"] == "an id or free text"


def random_record(rng, kinds):
    cells = {
        "number": lambda: round(rng.normal(), 3),
        "whole": lambda: int(rng.integers(100)),
        "time": lambda: 1.8e9 + 60 * rng.random(),
        "money": lambda: f"${rng.random() * 5000:,.2f}",
        "code": lambda: f"0{rng.integers(5)}50",
        "level": lambda: str(rng.choice(["Oslo", "oslo ", "Quito", "NA", "é"])),
        "truth": lambda: bool(rng.integers(2)),
        "tags": lambda: rng.choice(list("abc"), rng.integers(3)).tolist(),
        "vector": lambda: rng.normal(size=rng.integers(2, 4)).round(2).tolist(),
        "object": lambda: {"a": int(rng.integers(9)), "b": {"c": str(rng.choice(["x", "y"]))}},
        "gap": lambda: None,
    }
    record = {}
    for name, (kind, presence, noise) in kinds.items():
        if rng.random() < presence:
            own = rng.choice(list(cells)) if rng.random() < noise else list(cells)[kind]
            record[name.upper() if rng.random() < 0.1 else name] = cells[own]()
    return record


@pytest.mark.parametrize("seed", range(12))
def test_any_record_encodes_alike_by_every_path(seed, file, clock):
    """Odd seeds put cells of the wrong kind in, which only a service takes."""
    rng = np.random.default_rng(seed)
    kinds = {x: (rng.integers(10), rng.choice([1, 0.8, 0.3]), seed % 2 / 20) for x in "pqrstu"}
    records = [random_record(rng, kinds) for _ in range(120)]
    with Service(file, ARMS, "uniform") as service:
        for record in records:
            service.decide(record)
        clock.close_windows(service)
        log, encoder = service.log(), status_of(service).policy.encoders[0]
    assert encoder.columns and set(encoder.columns) == set(log.encoder.columns)
    features = log.encoder.transform_requests(records)
    np.testing.assert_array_equal(log.contexts, features)
    if seed % 2:
        return
    alone = np.vstack([log.encoder.transform(record) for record in records])
    own = [{"action": ARMS[n % 2], "reward": n % 3} for n in range(120)]
    lines = (json.dumps(record | more) for record, more in zip(records, own, strict=True))
    (path := file.with_name("log.jsonl")).write_text("\n".join(lines))
    from_file = banditlab.read_log(path, propensity=0.5)
    assert from_file.encoder.feature_names == log.encoder.feature_names
    frame = pd.DataFrame([{x.lower(): y for x, y in record.items()} for record in records])
    as_decide = NewRows(SimpleNamespace(encoder=log.encoder, arm_names=ARMS), path, {})
    others = log.encoder.transform(frame), as_decide.contexts(np.arange(120))
    for found in (alone, log.encoder.transform(records), from_file.contexts, *others):
        np.testing.assert_array_equal(found, features)


def test_values_from_pandas_and_numpy_are_taken(file, clock):
    gaps = {"b": np.nan, "c": pd.NA, "e": pd.Timestamp(0)}
    with Service(file, ARMS, "lin-ts") as service:
        for n in range(1, 5):
            row = pd.Series(gaps | {"a": np.int64(n), "d": np.full(2, n)})
            service.reward(service.decide(row, available=np.array(ARMS)).id, np.True_)
        clock.close_windows(service)
        assert service.status()["features"] == 3


def test_a_store_with_more_features_than_a_log_takes_is_still_a_log(file, clock, monkeypatch):
    monkeypatch.setattr("banditlab.data.typing.inference.MOST_FEATURES", 40)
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
