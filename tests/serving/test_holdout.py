"""Units that keep an arm, the holdout, budgets, and what the page says of them."""

import base64
import re

import numpy as np
import pytest

import banditlab
from banditlab import Service
from banditlab.serving.page import render_status

ARMS = ["none", "coupon", "email"]


def arms_of(service, units, **arguments):
    return [x.arm for x in service.decide_many([{}] * len(units), units=units, **arguments)]


def test_a_unit_keeps_its_arm_on_every_server_while_that_is_available(store, clock):
    with Service(store, ARMS, "uniform", sticky=1000) as first, Service(store) as second:
        given = arms_of(first, range(60))
        assert len(set(given)) == 3 and len(set(arms_of(first, ["twice"] * 20))) == 1
        clock.now += 900
        assert given == arms_of(second, range(60)) == arms_of(first, range(60), record=False)
        moved = arms_of(second, range(60), available=ARMS[:2])
        assert all(x == y or x == "email" != y for x, y in zip(given, moved, strict=True))
        assert arms_of(first, range(60)) == moved
        clock.now += 1001
        assert arms_of(first, range(60)) != moved


def test_estimates_allow_for_units_that_keep_an_arm(file, clock):
    rng, units = np.random.default_rng(0), list(range(60)) * 20
    with Service(file, ARMS, "uniform", sticky=True) as service:
        made, tastes = service.decide_many([{}] * 1200, units=units), rng.normal(size=60)
        service.reward_many([x.id for x in made], tastes[units])
        clock.close_windows(service)
        log = service.log()
    found = banditlab.evaluate(log, [], estimator="snips").summary().set_index("policy")
    assert np.allclose(log.propensities, 1 / 3)
    assert np.ptp(found.loc["always email", ["low", "high"]]) > 1  # by rows it would be 0.3


def test_the_holdout_is_a_stable_share_of_units_that_gets_the_control(store):
    others = {"available": ["coupon", "none"], "record": False}
    with Service(store, ARMS, "uniform", holdout=0.2, control="none") as service:
        found = [np.array(arms_of(service, range(1000), **others)) for _ in range(14)]
        is_held = (np.array(found) == "none").all(axis=0)
        assert 0.16 < is_held.mean() < 0.24
        chances = {x.arm: x.propensity for x in service.decide_many([{}] * 50, **others)}
        assert chances == pytest.approx({"none": 0.6, "coupon": 0.4})
    with Service(store, holdout=0.5) as service:
        assert set(arms_of(service, np.flatnonzero(is_held).tolist())) == {"none"}


def text_of(page):
    drawn = [base64.b64decode(x).decode() for x in re.findall(r"svg\+xml;base64,([^\"]+)", page)]
    return " ".join([page, *drawn])


def test_the_page_leads_with_the_lift_over_the_holdout_once_it_can_tell(file, clock):
    rng = np.random.default_rng(0)
    with Service(file, ["none", "割引"], "thompson", holdout=0.2, control="none") as service:
        for rows in (30, 200, 3000):
            assert "too early to tell" in render_status(service) or rows > 200
            made = service.decide_many([{}] * rows, units=rng.integers(2000, size=rows).tolist())
            paid = [rng.random() < (0.1 if x.arm == "none" else 0.3) for x in made]
            service.reward_many([x.id for x in made], paid)
            clock.now += 169 * 60
            service.flush()
        lift, page = service.status()["lift_over_holdout"], text_of(render_status(service))
    assert 0.05 < lift["low"] < 0.19 < lift["high"] < 0.35
    assert re.search(
        r"It earns \d\d\.?\d? more per 100 decisions, or \d+% more, than the holdout", page
    )
    assert re.search(r"Decisions in each (5|10|15) minutes", page) and ">割引</text>" in page


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"holdout": 1}, "holdout"),
        ({"holdout": 0.1, "control": "nothing"}, "unknown arm"),
        ({"control": "none"}, "give its share"),
        ({"sticky": -1}, "sticky"),
        ({"budget": {"cost": 1}, "agent": "ucb1"}, "takes no budget"),
    ],
)
def test_settings_that_make_no_sense_leave_no_file(file, settings, words):
    with pytest.raises(ValueError, match=words):
        Service(file, ARMS, **settings)
    assert not file.exists()


def spend(service, clock, turns, costs):
    """Outcomes are learned 200 decisions late."""
    spent = []
    for _ in range(turns):
        made = service.decide_many([{"x": at % 2} for at in range(200)])
        spent += (own := [costs[x.arm] for x in made])
        paid = [at % 2 * (x.arm == "coupon") for at, x in enumerate(made)]
        service.reward_many([x.id for x in made], paid, outcomes=[{"cost": x} for x in own])
        clock.close_windows(service)
    return spent


def test_a_service_keeps_a_budget_through_a_restart(store, clock):
    costs = {"none": 0, "coupon": 8, "email": 1}
    with Service(store, ARMS, budget={"cost": 2}) as service:
        spent = spend(service, clock, 3, costs)
    with Service(store) as service:
        spent += spend(service, clock, 4, costs)
        status, log = service.status(), service.log()
    assert 1.7 < np.mean(spent) <= 2.04 and log.rewards[-600:].mean() > 0.2
    assert status["spending"]["cost"]["spent"] == pytest.approx(np.mean(spent))
    assert log.outcomes["cost"].tolist() == spent


@pytest.mark.filterwarnings("ignore:no arm can keep")
def test_the_page_names_a_budget_that_cannot_be_kept_or_is_never_reported(file, clock):
    with Service(file, ARMS, "lin-ts", budget={"cost": 2, "harm": 1}) as service:
        spend(service, clock, 3, {"none": 5, "coupon": 8, "email": 6})
        page = render_status(service)
    assert "No arm can keep the budget of 2" in page and "No reward has come with" in page


def test_propensities_stay_exact_for_kept_arms_that_come_and_go(file):
    """For a policy to be valued rightly, each arm's inverse propensities must average to 1."""
    rng, units = np.random.default_rng(0), list(range(1500)) * 4
    offers = [["none", *(x for x in ARMS[1:] if rng.random() < 0.7)] for _ in units]
    with Service(file, ARMS, "uniform", sticky=True, holdout=0.2, control="coupon") as service:
        made = service.decide_many([{}] * 6000, units=units, available=offers)
    weights = [(x.arm == "none") / x.propensity for x in made[-1500:]]
    assert np.mean(weights) == pytest.approx(1, abs=0.07)


def test_a_held_out_unit_goes_back_to_the_control(file):
    with Service(file, ARMS, "uniform", sticky=True, holdout=0.999999, control="none") as service:
        offers = [ARMS, ["coupon"], ARMS]
        assert arms_of(service, ["u"] * 3, available=offers) == ["none", "coupon", "none"]


def test_the_page_names_a_unit_that_swamps_the_rest(file, clock):
    with Service(file, ARMS, "uniform") as service:
        for units in (range(300), ["bot"] * 30):
            assert service.status()["heavy_unit"] is None and not service.status()["left_out"]
            arms_of(service, units)
            clock.close_windows(service)
        assert "<code>bot</code> has 9%" in render_status(service)


def test_a_new_budget_starts_without_debt_and_is_rolled_back_with_its_agent(store, clock):
    costs = {"none": 0, "coupon": 8, "email": 1}
    with Service(store, ARMS, "lin-ts") as service:
        assert np.mean(spend(service, clock, 4, costs)) > 4
    with Service(store, budget={"cost": 2}) as service:
        service.flush()
        assert 1.5 < np.mean(spend(service, clock, 2, costs)) <= 2.04
        service.replace_agent("lin-ucb,budget={cost=1}")
        service.roll_back()
        service.flush()
        assert service.status()["spending"]["cost"]["budget"] == 2
