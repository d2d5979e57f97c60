"""Candidates in the request, the top k, and batches."""

import numpy as np
import pandas as pd
import pytest
from servers import in_thread, learned_rewards

import banditlab
from banditlab import Service
from banditlab.serving.page import render_status

TOPICS = ["arts", "sport", "cars", "food"]


def offer(rng, number):
    """Every item is new."""
    items = {f"{number}-{x}": {"topic": x, "age": rng.random()} for x in rng.permutation(TOPICS)}
    return {"likes": rng.choice(TOPICS)}, items


def teach(service, clock, rounds):
    rng = np.random.default_rng(0)
    for number in range(rounds):
        context, items = offer(rng, number)
        made = service.decide(context, candidates=items, top=2)
        for arm in made.arms:
            if items[arm]["topic"] == context["likes"]:
                service.reward(made.id, 1, arm=arm)
        if number % 50 == 49:
            clock.close_windows(service)


def test_it_learns_to_rank_new_items_and_its_store_is_a_log(store, clock):
    rng = np.random.default_rng(1)
    with Service(store, candidates=True, floor=0.2) as service:
        teach(service, clock, 250)
        assert len(learned_rewards(service)) == 500
        assert "Each item that was shown" in render_status(service)
    with Service(store) as service:
        offers = [offer(rng, -1) for _ in range(60)]
        firsts = [service.decide(x, candidates=y, record=False).arm[3:] for x, y in offers]
        assert np.mean([x["likes"] == y for (x, _), y in zip(offers, firsts, strict=True)]) > 0.7
    found = banditlab.evaluate(log := banditlab.read_log(store), "lin-ts", progress=False).summary()
    values = found.set_index("policy")[["low", "value", "high"]]
    assert values.loc["lin-ts", "value"] > 0.8 and len(log) == 500
    assert values.loc["uniform", "low"] < 0.25 < values.loc["uniform", "high"] < 0.5
    assert banditlab.fit("lin-ts", log).encoder is not None


@pytest.mark.parametrize("has_candidates", [True, False])
@pytest.mark.parametrize("holdout", [0, 0.3])
def test_each_propensity_is_how_often_that_arm_takes_that_place(
    file, clock, has_candidates, holdout
):
    items = {x: {"topic": x} for x in TOPICS} if has_candidates else None
    settings = {"candidates": has_candidates, "holdout": holdout, "floor": 0.1}
    settings |= {"control": "food"} if holdout else {}
    with Service(file, None if items else TOPICS, "lin-ts", **settings) as service:
        rng = np.random.default_rng(0)
        for made in service.decide_many([{}] * 60, candidates=items):
            service.reward(made.id, rng.normal(made.arm == "arts", 2))
        clock.close_windows(service)
        made = service.decide_many([{}] * 2000, units=range(2000), candidates=items, top=3)
    assert all(len(set(x.arms)) == 3 for x in made)
    for place in range(3):
        rows = pd.DataFrame([(x.arms[place], x.propensities[place]) for x in made])
        weights = (1 / rows[1]).groupby(rows[0])  # each arm's sum estimates the number of rows
        errors = np.sqrt(weights.agg(lambda x: (x**2 - x).sum()))
        assert len(errors) == 4 and (abs(weights.sum() - 2000) < 3.5 * errors).all()


def test_a_ranking_is_repeated_rewarded_corrected_and_erased_as_a_whole(store, clock):
    items = {x: {"topic": x} for x in TOPICS}
    with Service(store, agent="lin-ts", candidates=True) as service:
        made = service.decide({}, "one", unit="u", candidates=items, top=3)
        assert service.decide({}, "one", candidates={"other": {}}, top=1) == made
        assert service.decide({}, "two", candidates={"only": {}}, top=3)[1:] == (["only"], [1])
        sent = [service.reward("one", 2, arm=arm) for arm in made.arms[1:] * 2]
        assert sent == ["accepted"] * 2 + ["repeated"] * 2
        for arm, words in [(None, "say which"), ("other", "did not show")]:
            with pytest.raises(ValueError, match=words):
                service.reward("one", 1, arm=arm)
        clock.close_windows(service)
        service.correct("one", 5, arm=made.arms[2])
        service.flush()
        assert learned_rewards(service) == [0, 0, 2, 5]
        service.erase(ids=["one"])
        service.flush()
        assert learned_rewards(service) == [0] == service.log().rewards.tolist()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({}, "send candidates"),
        ({"candidates": {}}, "from 1 to"),
        ({"candidates": ["a"]}, "ids their features"),
        ({"candidates": {"a": 3}}, "must be an object"),
        ({"candidates": {"a": {"x": np.inf}}}, "finite"),
        ({"candidates": {1: {}, "1": {}}}, "twice"),
        ({"candidates": {"a": {}}, "top": 0}, "top"),
    ],
)
def test_bad_candidates_are_refused_and_nothing_is_stored(file, arguments, words):
    with Service(file, agent="lin-ts", candidates=True) as service:
        with pytest.raises(ValueError, match=words):
            service.decide({}, **arguments)
        assert service.status()["decisions"] == 0


def test_a_batch_is_stored_whole_or_not_at_all(store, clock):
    with Service(store, ["a", "b"], "lin-ts") as service:
        first = service.decide({}, id=2)
        rows = pd.DataFrame({"age": [20, 30, None, 50]})
        made = service.decide_many(rows, [1, 2, 3, 1], [["a"], ["b"], ["b"], ["b"]])
        assert made == [("1", "a", 1), first, ("3", "b", 1), ("1", "a", 1)]
        with pytest.raises(ValueError, match="row 1 of the batch"):
            service.decide_many([{}, {"age": np.inf}])
        with pytest.raises(ValueError, match="no decision has the id '9'"):
            service.reward_many([1, 9], [7, 7])
        assert service.reward_many([1, 3, 3], [4, 5, 5]) == ["accepted", "accepted", "repeated"]
        assert service.decide_many([]) == service.reward_many([], []) == []
        clock.close_windows(service)
        assert learned_rewards(service) == [0, 4, 5]


def test_rankings_and_batches_have_routes(file, clock):
    asked = {"candidates": {x: {"topic": x} for x in TOPICS}, "top": 2}
    with Service(file, agent="lin-ts", candidates=True) as service, in_thread(service) as client:
        one = client.post("/decide", json={"context": {}, **asked}).json()
        many = client.post("/decide_many", json={"contexts": [{}, {}], **asked}).json()["decisions"]
        assert all(len(x["arms"]) == len(x["propensities"]) == 2 for x in [one, *many])
        client.post("/reward", json={"id": one["id"], "reward": 1, "arm": one["arms"][1]})
        body = {"ids": [x["id"] for x in many], "arms": [x["arm"] for x in many], "rewards": [2, 3]}
        assert client.post("/reward_many", json=body).json()["results"][1]["outcome"] == "accepted"
        assert client.post("/reward_many", json=body | {"rewards": [2]}).status_code == 422
        clock.close_windows(service)
        assert learned_rewards(service) == [0, 0, 0, 1, 2, 3]
