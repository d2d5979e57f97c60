"""Keeping limits on the averages of some outcomes, around any model and policy.

Each outcome is learned as the reward is. The policy is shown the reward less the outcomes at their
prices, and only the arms that the savings so far can pay for, as in bandits with knapsacks
(Badanidiyuru, Kleinberg and Slivkins 2013; Slivkins et al., arXiv:2211.07484).
"""

import copy
import threading
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from banditlab.agents import tuned
from banditlab.agents.kernels.compiling import kernel
from banditlab.agents.knowledge import Knowledge
from banditlab.errors import UsageError
from banditlab.knapsack import best_mix
from banditlab.outcomes import TOLERANCE

_BOOKING = threading.Lock()  # deciding books its cost, and must not wait for learning
_PRICE, INCOME, _LEAST, _LUMP, _SPREAD, _USUAL, _SPAN, _MOST = range(8)
"""The rows of a plan, which has a column for each outcome:

- the price at which the models' predictions would just spend the budget;
- what a decision adds to the savings, which is a little under the budget;
- what the cheapest play spends;
- the typical size of the amounts in which spending comes: 1 for a rare harm;
- the standard deviation of a round's spending;
- the savings, beyond the reserve, at which the price is as planned;
- the further savings that lower it by a factor e;
- the most that are kept.
"""


class BudgetConfig(NamedTuple):
    names: list[str]
    limits: np.ndarray


@dataclass
class Ledger:
    """Of the agent's own decisions. One is booked at its predicted outcomes until the real come."""

    savings: np.ndarray
    waiting: np.ndarray
    """For each arm, the decisions whose outcomes have yet to come."""
    booked: np.ndarray
    """Arms × outcomes: the sums of their predictions."""
    spent: np.ndarray
    settled: float = 0.0
    unsettled: float = 0.0
    """How many decisions wait in all. A service, whose decisions wait in its store, sets this."""

    def quote(self, plan: np.ndarray, costs: np.ndarray, allowed: np.ndarray) -> Any:
        """Rows × arms: what to take off each reward, and which arms can be paid for."""
        return _quote(plan, self.savings, self.unsettled, costs, allowed)

    def copy(self) -> Self:
        return type(self)(*map(copy.copy, vars(self).values()))

    def book(self, plan: np.ndarray, costs: np.ndarray, arm: int) -> None:
        with _BOOKING:
            self.unsettled += 1
            self.waiting[arm] += 1
            _book(plan, self.savings, self.unsettled, self.booked[arm], costs)

    def settle(self, plan: np.ndarray, arms: np.ndarray, outcomes: np.ndarray, own: bool) -> None:
        """Unless they are known to be its `own`, rounds count only if a decision awaits them."""
        with _BOOKING:
            books = self.savings, self.waiting, self.booked, self.spent
            count = _settle(plan, *books, self.unsettled, arms, outcomes, own)
            self.settled += count
            self.unsettled -= 0 if own else count


@dataclass
class Budget:
    config: BudgetConfig
    models: list[Knowledge]
    ledger: Ledger
    plan: np.ndarray
    until_plan: int = 0
    has_warned: bool = False

    @classmethod
    def build(cls, limits: dict[str, float], models: list[Knowledge], arms: int) -> Self:
        count, amounts = len(limits), np.array(list(limits.values()))
        ledger = Ledger(np.zeros(count), np.zeros(arms), np.zeros((arms, count)), np.zeros(count))
        plan = np.zeros((8, count))
        plan[INCOME] = amounts
        return cls(BudgetConfig(list(limits), amounts), models, ledger, plan)

    def in_order(self, outcomes: dict[str, Any]) -> np.ndarray:
        try:
            return np.array([outcomes[name] for name in self.config.names])
        except KeyError as error:
            raise UsageError(
                f"this agent has a budget for {error}, so each round needs that among its "
                f"outcomes; it was given {list(outcomes) or 'none'}"
            ) from None

    def replan(self, rewards: np.ndarray, costs: np.ndarray, rounds: int) -> list[str]:
        """From predictions for some recent contexts: rows × arms, and outcomes × rows × arms.

        It returns any caution for the user.
        """
        least = costs.min(axis=2, keepdims=True)
        slack = (self.config.limits - least.mean(axis=(1, 2))).clip(0)
        income = self.config.limits - tuned.BUDGET_MARGIN * slack
        shares, prices = best_mix(rewards, costs, income, np.ones(rewards.shape, bool), 1e-4)
        spans = np.ptp(costs, axis=2).mean(axis=1)
        least_worth = tuned.LEAST_PRICE * np.ptp(rewards, axis=1).mean()
        prices = np.maximum(prices, least_worth / np.where(spans > 0, spans, np.inf))
        plays, _, squares = self.moments()
        squares = (costs - least) ** 2 + (squares / plays.clip(1))[:, None]
        spread = np.sqrt((shares * squares).sum(axis=2).mean(axis=1))
        lump = np.maximum(spread**2 / np.maximum(slack, spread / 20).clip(1e-300), slack)
        unit = np.maximum(lump, tuned.SAVINGS_GROWTH * spread * rounds**0.5)
        most = np.maximum(tuned.MOST_SAVINGS * unit, 1.5 * (costs.max(axis=(1, 2)) - income))
        savings = tuned.USUAL_SAVINGS * unit, tuned.PRICE_SPAN * unit, most
        self.plan = np.array([prices, income, least.mean(axis=(1, 2)), lump, spread, *savings])
        self.until_plan = min(int(tuned.PLAN_GROWTH * rounds) + 1, tuned.LONGEST_PLAN)
        cautions = [] if self.has_warned else self.impossible()
        self.has_warned |= bool(cautions)
        return cautions

    def impossible(self) -> list[str]:
        """A message for each budget that the cheapest play passes, or that has long been passed."""
        (names, limits), count = self.config, self.ledger.settled
        if count < tuned.FEWEST_TO_GIVE_UP:
            return []
        (plays, means, squares), spent = self.moments(), self.ledger.spent / count
        luck = tuned.SURE_EXCESS * np.sqrt(squares.sum(axis=1) / plays.sum(axis=1).clip(1) / count)
        least = np.minimum(self.plan[_LEAST], means.min(axis=1, where=plays > 0, initial=np.inf))
        found = []
        for name, limit, cheapest, own, margin in zip(
            names, limits, least, spent, luck, strict=True
        ):
            if min(cheapest, own) - margin > limit + 1e-9 * abs(limit):
                found.append(
                    f"no arm can keep the budget of {limit:g} for {name!r}: the cheapest play "
                    f"spends about {cheapest:.3g}, so the agent plays that"
                )
            elif count > tuned.LONG_PASSED and own - margin > limit + TOLERANCE * abs(limit):
                found.append(
                    f"the budget of {limit:g} for {name!r} is not being kept: it has spent "
                    f"{own:.3g}. Check that cheap arms are allowed, and that outcomes come in time"
                )
        return found

    def spending(self) -> dict[str, dict[str, float]]:
        (names, limits), spent = self.config, self.ledger.spent / (self.ledger.settled or np.nan)
        columns = np.array([limits, spent, self.plan[_PRICE], self.plan[_LEAST]]).T.tolist()
        keys = "budget", "spent", "price", "cheapest"
        return {x: dict(zip(keys, y, strict=True)) for x, y in zip(names, columns, strict=True)}

    def moments(self) -> np.ndarray:
        """The plays, means and sums of squared deviations, each outcomes × arms."""
        return np.stack([x.snapshot().rewards.moments for x in self.models], axis=1)


@kernel
def _reserve(plan: np.ndarray, unsettled: float, k: int) -> float:
    """For the next round's bad luck, and for that of the rounds whose outcomes have yet to come."""
    return plan[_LUMP, k] + tuned.RESERVE_DEVIATIONS * plan[_SPREAD, k] * np.sqrt(unsettled)


@kernel
def _quote(
    plan: np.ndarray,
    savings: np.ndarray,
    unsettled: float,
    costs: np.ndarray,
    allowed: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Prices rise as the savings fall. If no arm can be paid for, the one that comes nearest is."""
    charges, shortfalls = np.zeros(allowed.shape), np.zeros(allowed.shape)
    for k in range(len(savings)):
        room = savings[k] - _reserve(plan, unsettled, k)
        rise = (plan[_USUAL, k] - room) / max(plan[_SPAN, k], 1e-300)
        price = plan[_PRICE, k] * np.exp(min(rise, 5.0))
        unit = max(abs(plan[INCOME, k]), plan[_SPREAD, k], 1e-30)
        for row, arm in np.ndindex(allowed.shape):
            cost, cautious = costs[k, 0, row, arm], costs[k, 1, row, arm]
            if not np.isnan(cost):  # one that was never played may be tried
                charges[row, arm] += price * (cautious - plan[_LEAST, k])
                shortfalls[row, arm] += max(cost - plan[INCOME, k] - room, 0.0) / unit
    affordable = np.zeros(allowed.shape, np.bool_)
    for row in range(len(allowed)):
        least = np.inf
        for arm in range(allowed.shape[1]):
            if allowed[row, arm] and not np.isnan(costs[0, 0, row, arm]):
                least = min(least, shortfalls[row, arm])
        for arm in range(allowed.shape[1]):
            affordable[row, arm] = allowed[row, arm] and shortfalls[row, arm] <= least
    return charges, affordable


@kernel
def _add(plan: np.ndarray, savings: np.ndarray, unsettled: float, k: int, amount: float) -> None:
    """Savings beyond a limit lapse, so that a quiet spell is not followed by a spree."""
    savings[k] = min(savings[k] + amount, _reserve(plan, unsettled, k) + plan[_MOST, k])


@kernel
def _book(
    plan: np.ndarray, savings: np.ndarray, unsettled: float, booked: np.ndarray, costs: np.ndarray
) -> None:
    for k in range(len(savings)):
        cost = plan[INCOME, k] if np.isnan(costs[k]) else costs[k]
        booked[k] += cost
        _add(plan, savings, unsettled, k, plan[INCOME, k] - cost)


@kernel
def _settle(
    plan: np.ndarray,
    savings: np.ndarray,
    waiting: np.ndarray,
    booked: np.ndarray,
    spent: np.ndarray,
    unsettled: float,
    arms: np.ndarray,
    outcomes: np.ndarray,
    own: bool,
) -> int:
    """A round is not matched with its own decision, but with the mean of those on its arm."""
    count = 0
    for at, arm in enumerate(arms):
        if own or waiting[arm]:
            for k in range(len(savings)):
                predicted = booked[arm, k] / waiting[arm] if waiting[arm] else 0.0
                booked[arm, k] -= predicted
                spent[k] += outcomes[at, k]
                income = predicted if waiting[arm] else plan[INCOME, k]
                _add(plan, savings, unsettled, k, income - outcomes[at, k])
            waiting[arm], count = max(waiting[arm] - 1, 0), count + 1
    return count
